"""Samples as they are run: post-processed, and with the key of their program."""

import marshal
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO, NamedTuple

from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.protocols import Protocol
from infilling_eval._judges.python import Rules
from infilling_eval._judges.toolchain import passes_unbuilt
from infilling_eval._judges.verdict import COMPILE_ERROR, Verdict
from infilling_eval._postprocess import apply
from infilling_eval._records import Problem, calls_check
from infilling_eval._score.samples import Samples, naming_a_full_disk

# --- Samples as they are run: post-processed, and with the key of their program.


class Job(NamedTuple):
    problem: Problem
    completion: str
    key: bytes = b""  # of its program, in the journal
    must_build: bool = False  # even where its benchmark passes it for being the reference


def completion_to_run(given: str, problem: Problem, steps: tuple[str, ...], protocol: Protocol) -> str:
    completion = apply(steps, given, problem)
    if protocol.cuts_what_runs:
        return protocol.compare(completion, problem).scored
    return completion


def what_decides(problem: Problem, completion: str, rules: Rules, must_build: bool = False) -> str:
    """Samples for which this is the same share a verdict."""
    program = problem.program(completion)
    if calls_check(problem):
        return f"{rules.setup(problem, completion)}\n{program}"
    is_unbuilt = passes_unbuilt(problem, completion) and not must_build
    return repr((problem.language, program, problem.test, is_unbuilt))


class Jobs:
    """One for each sample, in their order. Each is made once, and kept in `spool` to be read again."""

    def __init__(self, samples: Samples, job_for: Callable[[Problem, str], Job], spool: IO[bytes]) -> None:
        self._problems = samples.benchmark.problems
        self._count = samples.counts.total()
        self._spool = spool
        with naming_a_full_disk():
            for record, problem in samples:
                job = job_for(problem, record["completion"])
                marshal.dump((problem.task_id, job.completion, job.key), spool)
            spool.flush()

    def __iter__(self) -> Iterator[Job]:
        self._spool.seek(0)
        for _ in range(self._count):
            task_id, completion, key = marshal.load(self._spool)
            yield Job(self._problems[task_id], completion, key)


# --- Tasks whose own reference fails. The task or the toolchain is then at fault, and no sample, so they are left out.

FAILING = "their own reference fails their tests"
_UNBUILDABLE = "their own reference does not compile here, perhaps for want of a library or of a newer toolchain"


def must_pass(problem: Problem, benchmark: Benchmark) -> bool:
    """A published task counts whatever its reference does, as in its published scores. One may come as our own record,
    and then has its benchmark's protocol.
    """
    return benchmark.is_own and not problem.protocol


def reference_jobs(problems: Iterable[Problem]) -> list[Job]:
    """For those that have a reference."""
    return [
        Job(problem, problem.canonical_solution, must_build=True)
        for problem in problems
        if problem.canonical_solution is not None
    ]


def broken_tasks(verdicts: Mapping[str, Verdict], benchmark: Benchmark) -> dict[str, list[str]]:
    """Task ids by the reason, from the verdicts of their references."""
    unbuildable, failing = [], []
    for task_id, verdict in verdicts.items():
        if verdict.cause == COMPILE_ERROR:
            unbuildable.append(task_id)
        elif not verdict.passed and must_pass(benchmark.problems[task_id], benchmark):
            failing.append(task_id)
    left_out = {}
    if unbuildable:
        left_out[_UNBUILDABLE] = unbuildable
    if failing:
        left_out[f"{FAILING} (that of {failing[0]} {verdicts[failing[0]].words()})"] = failing
    return left_out
