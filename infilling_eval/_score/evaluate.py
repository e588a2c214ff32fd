"""Scoring samples: the function behind `fim-eval`."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path

from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._judges.judge import DEFAULT_TIMEOUT
from infilling_eval._records import Report, Result, TextResult
from infilling_eval._score.options import DEFAULT_KS, DEFAULT_MEMORY, check_options
from infilling_eval._score.scoring import score


def evaluate(
    samples: Source,
    benchmark: Source | None = None,
    *,
    k: int | Iterable[int] | str = DEFAULT_KS,
    workers: int | None = None,
    timeout: float | str = DEFAULT_TIMEOUT,
    memory: int | str = DEFAULT_MEMORY,
    partial: bool = False,
    postprocess: str | Iterable[str] = (),
    isolation: str = "strict",
    output: str | os.PathLike[str] | None = None,
    problems: Source | None = None,
    keep_results: bool = True,
    protocol: str | None = None,
    tests: str = "base",
    cache: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    reject_always_equal: bool = True,
) -> Report:
    """Score samples by their tasks' tests, or without tests by their text. This is `fim-eval score`.

    >>> evaluate([{"task_id": "test/0", "completion": "    return "}])["pass@1"]
    1.0

    Args:
        samples: A path, an iterable of dicts with `task_id` and `completion`, or what `generate` returns.
            Samples from bigcode-evaluation-harness, lm-evaluation-harness, evalplus or a batch API serve as they are.
        benchmark: A name, the path of a problems file, or an iterable of problems. Without it or `problems`,
            the task ids name the benchmark.
        k: Which pass@k to report.
        workers: How many samples run at once. The default is one a core.
        timeout: The seconds for each sample, or "auto" to scale them from the reference solution's time.
        memory: The limit for each sample, in bytes or as a size such as "512MiB".
        partial: Accept samples that cover only some tasks.
        postprocess: The steps that mend each completion, in order, such as strip-fences or first-line. By default,
            the samples that `generate` got from a chat model or left to right get theirs, and "none" gives no step.
        isolation: "strict", which needs Linux; "gvisor", which also needs runsc; or "basic".
        output: A file for the results. Their summary is written beside it, and an interrupted call resumes.
        problems: Your own problems in place of `benchmark`, as a path or an iterable.
        keep_results: Hold each sample's verdict in `Report.results`. Without that, memory grows only with the
            number of distinct programs.
        protocol: How text is cut and compared: plain, santacoder, santacoder-qwen, cceval, qwen-lines, repoeval or
            devbench. The default is the benchmark's own, else plain.
        tests: "base", or "plus" to add the tests of HumanEval+ to a set that is cut from HumanEval.
        cache: A folder that keeps verdicts across runs. Several scorers can share it.
        scheduler: The address of a Dask cluster that runs the samples, one on each thread of its workers.
        reject_always_equal: Fail a Python answer that returns, or holds, a value that compares equal to everything.
            False gives the verdicts of the reference harness, which passes it.

    Returns:
        The scores.

    Raises:
        FimError: An option, a sample or a problem is wrong; every reference fails; `output` would replace an input or
            a file that is not results; the sandbox does not work here, has no disk space or is stopped from outside;
            or the cluster is lost, or its workers differ.
    """
    options = check_options(
        k=k,
        workers=workers,
        timeout=timeout,
        memory=memory,
        partial=partial,
        postprocess=postprocess,
        isolation=isolation,
        protocol=protocol,
        tests=tests,
        cache=cache,
        scheduler=scheduler,
        reject_always_equal=reject_always_equal,
    )
    results: list[Result | TextResult] = []
    report = score(
        samples,
        chosen_benchmark(benchmark, problems),
        options,
        output=None if output is None else Path(output),
        collect=results.append if keep_results else None,
    )
    return dataclasses.replace(report, results=tuple(results))
