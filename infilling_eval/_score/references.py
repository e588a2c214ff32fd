"""Tasks whose own reference fails. The task or the toolchain is then at fault, and no sample, so they are left out."""

from collections.abc import Iterable, Mapping

from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._judges.verdict import COMPILE_ERROR, Verdict
from infilling_eval._records import Problem
from infilling_eval._score.jobs import Job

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
