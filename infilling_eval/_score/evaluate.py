"""A whole scoring run: check the samples, run each distinct program once, and write the results."""

import collections
import contextlib
import dataclasses
import os
import platform
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fim._base.errors import FimError
from fim._base.files import checksum, write_json
from fim._base.jsonl import write_records
from fim._base.records import Record
from fim._base.threads import in_threads
from fim._version import __version__
from infilling_eval._benchmarks.catalog import Benchmark, digest, find_benchmark
from infilling_eval._benchmarks.problems import Source
from infilling_eval._records import Problem, Report, Result
from infilling_eval._score import postprocess as steps
from infilling_eval._score.journal import Journal
from infilling_eval._score.judge import Judge
from infilling_eval._score.options import DEFAULT_KS, DEFAULT_MEMORY, DEFAULT_TIMEOUT, Options, check_options
from infilling_eval._score.pool import Pool
from infilling_eval._score.samples import Samples
from infilling_eval._score.tally import Tally
from infilling_eval._score.verdicts import PASSED

Progress = Callable[[str, int], Callable[[], None]]


def evaluate(
    samples: Source,
    benchmark: Source | None = None,
    *,
    k: int | Iterable[int] = DEFAULT_KS,
    workers: int | None = None,
    timeout: float | str = DEFAULT_TIMEOUT,
    memory: int | str = DEFAULT_MEMORY,
    partial: bool = False,
    postprocess: str | Iterable[str] = (),
    isolation: str = "strict",
    output: str | os.PathLike[str] | None = None,
) -> Report:
    """Run every sample against its task's tests.

    `samples` is a path, or an iterable of dicts with `task_id` and `completion`. `benchmark` is a name, the
    path of a problems file, or an iterable of problems; without it, the task ids name the benchmark. With
    `output`, the results and their summary are written there, and an interrupted call resumes.

    >>> evaluate([{"task_id": "test/0", "completion": "    return "}])["pass@1"]
    1.0
    """
    options = check_options(k, workers, timeout, memory, partial, postprocess, isolation)
    found = None if benchmark is None else find_benchmark(benchmark)
    results: list[Result] = []
    report = score(samples, found, options, None if output is None else Path(output), results.append)
    return dataclasses.replace(report, results=tuple(results))


def score(
    source: Source,
    benchmark: Benchmark | None,
    options: Options,
    output: Path | None,
    collect: Callable[[Result], None] | None = None,
    progress: Progress = lambda name, total: lambda: None,
) -> Report:
    with contextlib.ExitStack() as stack:
        samples = Samples(source, benchmark, stack.enter_context(tempfile.TemporaryFile()))
        _refuse_mismatches(samples, options, output)
        pool = Pool(options.isolation, options.memory, min(options.workers, samples.counts.total()))
        stack.callback(pool.close)
        is_file = output and (output.is_file() or not output.exists())
        limit = options.timeout or digest(samples.benchmark.problems.values())  # `auto` follows the references
        context = limit, options.isolation, pool.details, platform.python_version(), __version__
        journal = Journal(output.with_name(f".{output.name}.journal") if output and is_file else None, context)
        stack.push(lambda kind, *_: journal.close(keep=kind is not None))
        run = _Run(samples, options, pool, journal)
        run.execute(progress)
        records = run.records(collect)
        write_records(output, records) if output else collections.deque(records, 0)
        report = run.report()
        if output and is_file:
            write_json(summary_path(output), report.to_dict() | {"results_sha256": checksum(output)})
        return report


def summary_path(results: Path) -> Path:
    return results.with_name(re.sub(r"\.jsonl$", "", results.name) + ".summary.json")


def _refuse_mismatches(samples: Samples, options: Options, output: Path | None) -> None:
    benchmark = samples.benchmark
    if not options.partial:
        samples.require_every_task()
    if output and (output.is_dir() or (benchmark.file and output.resolve() == Path(benchmark.file).resolve())):
        raise FimError(f"The results file would be {output}, which is a folder or the problems. Choose another -o.")
    if "match-lines" in options.postprocess:
        for task in (task for task in samples.counts if benchmark.problems[task].canonical_solution is None):
            raise FimError(f"match-lines needs a canonical_solution, and task {task!r} has none. Use another step.")


class _Run:
    def __init__(self, samples: Samples, options: Options, pool: Pool, journal: Journal) -> None:
        self._samples = samples
        self._options = options
        self._pool = pool
        self._journal = journal
        self._tally = Tally(samples.benchmark.problems)
        self._judge = Judge(pool, options.timeout)

    def execute(self, progress: Progress) -> None:
        waiting = {key for *_, key in self._programs() if key not in self._journal.verdicts}
        step = progress("programs", len(waiting))

        def jobs() -> Iterator[tuple[bytes, Problem, str]]:
            for _, problem, completion, key in self._programs():
                if key in waiting:
                    waiting.remove(key)
                    yield key, problem, completion
                if not waiting:
                    return

        def judge(job: tuple[bytes, Problem, str], worker: int) -> tuple[bytes, str]:
            return job[0], self._judge.verdict(*job[1:], worker)

        for key, verdict in in_threads(judge, jobs(), self._pool.size):
            self._journal.add(key, verdict)
            step()

    def records(self, collect: Callable[[Result], None] | None) -> Iterator[Record]:
        for record, problem, completion, key in self._programs():
            result = self._journal.verdicts[key]
            self._tally.add(problem, completion, result)
            if collect:
                collect(Result(problem.task_id, record["completion"], result == PASSED, result))
            record.pop("scored_completion", None)  # from an earlier scoring of this file
            if self._options.postprocess:
                record["scored_completion"] = completion
            yield record | {"result": result, "passed": result == PASSED}

    def report(self) -> Report:
        options, benchmark = self._options, self._samples.benchmark
        scores = self._tally.scores(options.k)
        warnings = list(self._tally.hints(options.postprocess))
        task, fewest = self._samples.counts.most_common()[-1]
        most = max(self._samples.counts.values())
        if skipped := [k for k in options.k if k > fewest and (options.k != DEFAULT_KS or k <= most)]:
            warnings.append(f"pass@{skipped[0]} needs {skipped[0]} samples a task, and {task} has {fewest}.")
        return Report(
            benchmark=benchmark.name,
            benchmark_sha256=digest(benchmark.problems.values()),
            benchmark_tasks=len(benchmark.problems),
            partial=scores["tasks"] < len(benchmark.problems),
            settings={
                "problems": benchmark.file,
                "k": list(options.k),
                "timeout": options.timeout or "auto",
                "postprocess": list(options.postprocess),
                "isolation": options.isolation,
                **self._pool.details,
                "fim_version": __version__,
            },
            python=platform.python_version(),
            warnings=tuple(warnings),
            **scores,
        )

    def _programs(self) -> Iterator[tuple[Record, Problem, str, bytes]]:
        for record, problem in self._samples:
            completion = steps.apply(self._options.postprocess, record["completion"], problem)
            yield record, problem, completion, self._journal.key(problem.program(completion))
