"""The functions of OpenAI's human-eval-infilling harness, on our scorer. Import from here in its place."""

import atexit
import gzip
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError
from fim._base.jsonl import dump_record, read_records, write_records
from fim._base.values import byte_size, choose
from infilling_eval._benchmarks import problems
from infilling_eval._benchmarks.catalog import find_benchmark
from infilling_eval._score.evaluate import score
from infilling_eval._score.metrics import pass_at_k
from infilling_eval._score.options import DEFAULT_KS, DEFAULT_MEMORY, DEFAULT_TIMEOUT, check_options, seconds
from infilling_eval._score.pool import ISOLATIONS, Pool
from infilling_eval._score.verdicts import PASSED, word

__all__ = [
    "check_correctness",
    "estimate_pass_at_k",
    "evaluate_functional_correctness",
    "read_problems",
    "stream_jsonl",
    "write_jsonl",
]

# Warm sandboxes that no call is using, by process and isolation. Callers run many checks from many threads.
_idle: dict[tuple[int, str], list[Pool]] = {}


def read_problems(benchmark_name: str) -> dict[str, dict[str, Any]]:
    return {task_id: problem.to_dict() for task_id, problem in find_benchmark(benchmark_name).problems.items()}


def stream_jsonl(filename: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    return (record for _, record in read_records(filename))


def write_jsonl(filename: str | os.PathLike[str], data: Iterable[dict[str, Any]], append: bool = False) -> None:
    path = Path(filename).expanduser()
    if not append:
        write_records(path, data)
        return
    with gzip.open(path, "ab") if path.suffix.lower() == ".gz" else path.open("ab") as file:
        file.writelines(map(dump_record, data))


def estimate_pass_at_k(num_samples: int | Iterable[int], num_correct: Iterable[int], k: int) -> npt.NDArray[np.float64]:
    """Each task's pass@k. As in the reference, it is 1 for a task with fewer than k wrong samples."""
    if isinstance(num_samples, Iterable):
        pairs = zip(num_samples, num_correct, strict=True)
    else:
        pairs = zip(itertools.repeat(num_samples), num_correct)
    return np.array([1.0 if n - c < k else float(pass_at_k(int(n), int(c), k)) for n, c in pairs])


def check_correctness(
    problem: Mapping[str, Any],
    completion: str,
    timeout: float,
    completion_id: int | None = None,
    *,
    isolation: str = "strict",
) -> dict[str, Any]:
    if not isinstance(completion, str):
        raise FimError(f"The completion for {problem.get('task_id')} is {completion!r}; give a string.")
    source, limit = problems.read_problems([problem])[0].program(completion), seconds(timeout)
    isolation = choose("isolation", isolation, ISOLATIONS)
    idle = _idle.setdefault((os.getpid(), isolation), [])
    try:
        pool = idle.pop()
    except IndexError:
        pool = Pool(isolation, byte_size("memory", DEFAULT_MEMORY), 1)
    try:
        result = word(pool.run(source, limit), source)
    except BaseException:
        pool.close()
        raise
    idle.append(pool)
    return {"task_id": problem["task_id"], "passed": result == PASSED, "result": result, "completion_id": completion_id}


def evaluate_functional_correctness(
    benchmark_name: str,
    sample_file: str | os.PathLike[str],
    k: Sequence[int] = DEFAULT_KS,
    n_workers: int = 4,
    timeout: float = DEFAULT_TIMEOUT,
    *,
    isolation: str = "strict",
) -> dict[str, float]:
    """Writes `sample_file + "_results.jsonl"` and returns a dict such as {"pass@1": 0.3}."""
    options = check_options(k, n_workers, timeout, DEFAULT_MEMORY, False, (), isolation)
    report = score(sample_file, find_benchmark(benchmark_name), options, Path(f"{sample_file}_results.jsonl"))
    return {f"pass@{count}": value for count, value in report.pass_at_k.items()}


@atexit.register
def _close_idle() -> None:
    for (process, _), pools in _idle.items():
        while pools and process == os.getpid():
            pools.pop().close()
