"""Making jobs of samples and of references, and leaving out the tasks whose own reference fails.

The task or the toolchain is at fault there, and no sample.
"""

import marshal
from collections.abc import Iterable, Iterator, Mapping
from typing import IO

from fim._base.errors import FimError
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.protocols import Protocol
from infilling_eval._judges.judge import Job, LeftOut
from infilling_eval._judges.python import Rules
from infilling_eval._judges.registry import judge_kind
from infilling_eval._judges.verdict import COMPILE_ERROR, Verdict
from infilling_eval._postprocess import apply
from infilling_eval._records import Problem
from infilling_eval._score.samples import naming_a_full_disk

_FAILING = "their own reference fails their tests"
_UNBUILDABLE = "their own reference does not compile here, perhaps for want of a library or of a newer toolchain"


class JobSpool:
    """Jobs in a temporary file, to be read several times without being held in memory."""

    def __init__(self, jobs: Iterable[Job], problems: Mapping[str, Problem], spool: IO[bytes]) -> None:
        self._problems = problems
        self._spool = spool
        self._count = 0
        with naming_a_full_disk():
            for job in jobs:
                marshal.dump((job.problem.task_id, job.completion, job.key), spool)
                self._count += 1
            spool.flush()

    def __iter__(self) -> Iterator[Job]:
        self._spool.seek(0)
        for _ in range(self._count):
            task_id, completion, key = marshal.load(self._spool)
            yield Job(self._problems[task_id], completion, key)


def completion_to_run(given: str, problem: Problem, steps: tuple[str, ...], protocol: Protocol) -> str:
    """Returns a completion after the post-processing steps, and after the protocol's cut if that applies."""
    completion = apply(steps, given, problem)
    if protocol.cuts_what_runs:
        return protocol.compare(completion, problem).scored
    return completion


def fingerprint(job: Job, rules: Rules) -> str:
    """Returns all of a job that decides its verdict. Jobs with one fingerprint are run once."""
    return judge_kind(job.problem).fingerprint(job, rules)


def must_pass(problem: Problem, benchmark: Benchmark) -> bool:
    """Returns whether a task is left out if its reference fails, as the user's own tasks are.

    A published task counts whatever its reference does, as in its published scores. One may come as our own record, and
    then has its benchmark's protocol.
    """
    return benchmark.is_own and not problem.protocol


def reference_jobs(problems: Iterable[Problem]) -> list[Job]:
    """Returns a job for the reference of each problem that has one."""
    return [
        Job(problem, problem.canonical_solution, must_build=True)
        for problem in problems
        if problem.canonical_solution is not None
    ]


def broken_tasks(verdicts: Mapping[str, Verdict], benchmark: Benchmark) -> LeftOut:
    """Returns the tasks to leave out, given the verdicts of their references by task id."""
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
        left_out[f"{_FAILING} (that of {failing[0]} {verdicts[failing[0]].words()})"] = failing
    return left_out


def kept_tasks(task_ids: Iterable[str], left_out: LeftOut) -> list[str]:
    """Returns the tasks that are not left out. Raises FimError if there are none."""
    absent = {task_id for members in left_out.values() for task_id in members}
    kept = [task_id for task_id in task_ids if task_id not in absent]
    if not kept:
        message = f"None of the tasks can be scored here, since {'; or '.join(left_out)}."
        if any(reason.startswith(_FAILING) for reason in left_out):
            message += " Correct `test` or `canonical_solution`, or remove a `canonical_solution` that is no answer."
        raise FimError(message)
    return kept
