"""The functions of OpenAI's human-eval-infilling harness, on our scorer. Import from here in its place."""

import atexit
import contextlib
import gzip
import itertools
import os
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError
from fim._base.jsonl import dump_record, read_records, write_records
from fim._base.options import check_options
from fim._base.validation import choose
from infilling_eval._benchmarks import problems
from infilling_eval._benchmarks.registry import find_benchmark
from infilling_eval._judges.judge import DEFAULT_TIMEOUT, Job
from infilling_eval._records import Problem, by_label, calls_check
from infilling_eval._sandbox.client import ISOLATIONS
from infilling_eval._score.config import DEFAULT_KS, NO_STEPS, ScoringConfig, seconds
from infilling_eval._score.evaluate import score
from infilling_eval._score.executor import LocalExecutor
from infilling_eval._score.metrics import pass_at_k

__all__ = [
    "check_correctness",
    "estimate_pass_at_k",
    "evaluate_functional_correctness",
    "read_problems",
    "stream_jsonl",
    "write_jsonl",
]

# One-worker executors that no call is using, by process and isolation. Callers run checks from many threads.
_idle: dict[tuple[int, str], list[LocalExecutor]] = {}


class _ReferenceConfig(ScoringConfig):
    is_reference_harness = True


def read_problems(benchmark_name: str) -> dict[str, dict[str, Any]]:
    """A benchmark's problems.

    Args:
        benchmark_name: A name such as "single-line", or the path of a problems file.

    Returns:
        Each problem as a dict, by task id.
    """
    benchmark = find_benchmark(benchmark_name)
    _require_check(benchmark.problems.values(), benchmark.file)
    return {task_id: problem.to_dict() for task_id, problem in benchmark.problems.items()}


def stream_jsonl(filename: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Read a JSON Lines file.

    Args:
        filename: The file, which may be compressed.

    Returns:
        Its records, one at a time.
    """
    return (record for _line, record in read_records(filename))


def write_jsonl(filename: str | os.PathLike[str], data: Iterable[dict[str, Any]], append: bool = False) -> None:
    """Write a JSON Lines file.

    Args:
        filename: The file; compressed if it ends in .gz.
        data: The records.
        append: Add to the file in place of replacing it.
    """
    path = Path(filename).expanduser()
    if not append:
        write_records(path, data)
    elif path.suffix.lower() == ".gz":
        with gzip.open(path, "ab") as compressed:
            compressed.writelines(map(dump_record, data))
    else:
        with path.open("ab") as file:
            file.writelines(map(dump_record, data))


def estimate_pass_at_k(num_samples: int | Iterable[int], num_correct: Iterable[int], k: int) -> npt.NDArray[np.float64]:
    """Each task's pass@k.

    Args:
        num_samples: How many samples each task has, or one number for all.
        num_correct: How many of each task's samples passed.
        k: How many samples are drawn.

    Returns:
        One value a task. As in the reference, it is 1 for a task with fewer than k wrong samples.
    """
    if isinstance(num_samples, Iterable):
        tasks = zip(num_samples, num_correct, strict=True)
    else:
        tasks = zip(itertools.repeat(num_samples), num_correct)
    estimates = []
    for samples, correct in tasks:
        if samples - correct < k:
            estimates.append(1.0)
        else:
            estimates.append(float(pass_at_k(int(samples), int(correct), k)))
    return np.array(estimates)


def check_correctness(
    problem: Mapping[str, Any],
    completion: str,
    timeout: float,
    completion_id: int | None = None,
    *,
    isolation: str = "strict",
) -> dict[str, Any]:
    """Run one completion against its tests. Several threads may call this at once.

    Args:
        problem: One value of `read_problems`.
        completion: The middle.
        timeout: The limit in seconds.
        completion_id: Handed back as it is, to match results that arrive out of order.
        isolation: "strict", which needs Linux; "gvisor", which also needs runsc; or "basic".

    Returns:
        A dict with `task_id`, `passed`, `result` and `completion_id`.

    Raises:
        FimError: An argument is wrong, or the sandbox does not work here.
    """
    if not isinstance(completion, str):
        raise FimError(f"The completion for {problem.get('task_id')} is {completion!r}; give a string.")
    [checked] = problems.read_problems([problem])
    _require_check([checked])
    limit = seconds(timeout)
    with _borrowed_executor(checked, choose("isolation", isolation, ISOLATIONS)) as executor:
        verdict = executor.verdict(Job(checked, completion, timeout=limit))
    return {
        "task_id": problem["task_id"],
        "passed": verdict.passed,
        "result": verdict.words(),
        "completion_id": completion_id,
    }


def evaluate_functional_correctness(
    benchmark_name: str,
    sample_file: str | os.PathLike[str],
    k: Sequence[int] = DEFAULT_KS,
    n_workers: int = 4,
    timeout: float = DEFAULT_TIMEOUT,
    *,
    isolation: str = "strict",
) -> dict[str, float]:
    """Score a samples file, and write `sample_file + "_results.jsonl"`.

    Args:
        benchmark_name: A name such as "single-line", or the path of a problems file.
        sample_file: JSON Lines with `task_id` and `completion`, for every task.
        k: Which pass@k to report.
        n_workers: How many samples run at once.
        timeout: The seconds for each sample.
        isolation: "strict", which needs Linux; "gvisor", which also needs runsc; or "basic".

    Returns:
        A dict such as {"pass@1": 0.3}.

    Raises:
        FimError: An argument or a sample is wrong, or the sandbox does not work here.
    """
    benchmark = find_benchmark(benchmark_name)
    _require_check(benchmark.problems.values(), benchmark.file)
    given = {"k": k, "workers": n_workers, "timeout": timeout, "isolation": isolation}
    options = _ReferenceConfig(
        **check_options(ScoringConfig, given), postprocess=(NO_STEPS,), reject_always_equal=False
    )
    report = score(sample_file, benchmark, options, output=Path(f"{sample_file}_results.jsonl"), collect=None)
    for warning in report.warnings:
        if not warning.startswith("pass@"):  # the reference leaves out such a k without a word
            warnings.warn(warning, stacklevel=2)
    return by_label(report.pass_at_k)


def _require_check(tasks: Collection[Problem], source: object = None) -> None:
    problems.require_tests(tasks, source)
    for problem in tasks:
        if not calls_check(problem):
            fault = "has tests by input and output" if problem.test_kind else f"is in {problem.language}"
            raise FimError(
                f"Task {problem.task_id!r} {fault}, and infilling_eval.compat runs only Python tests that define "
                "check(candidate). Score it with infilling_eval.evaluate or `fim-eval score`."
            )


@contextlib.contextmanager
def _borrowed_executor(problem: Problem, isolation: str) -> Iterator[LocalExecutor]:
    """Lends an idle executor, or a new one. Its judge can run any problem whose tests define `check`."""
    idle = _idle.setdefault((os.getpid(), isolation), [])
    try:
        executor = idle.pop()
    except IndexError:
        config = _ReferenceConfig(isolation=isolation, workers=1, reject_always_equal=False)
        executor = LocalExecutor([problem], config.judge_config(suite=None))
    try:
        yield executor
    except BaseException:  # its sample may still be running, so it cannot serve another
        executor.close()
        raise
    idle.append(executor)


@atexit.register
def _close_idle() -> None:
    for (owner, _isolation), executors in _idle.items():
        if owner == os.getpid():  # a forked process leaves its parent's alone
            while executors:
                executors.pop().close()
