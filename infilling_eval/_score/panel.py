"""A run's judges, wherever they are: on this machine or on a cluster."""

import contextlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

from fim._base.errors import FimError
from fim._base.progress import start_stage
from infilling_eval._judges.verdict import COMPILE_ERROR, Verdict
from infilling_eval._plus.suite import Suite
from infilling_eval._records import Problem
from infilling_eval._score.jobs import Job
from infilling_eval._score.judges import Judges
from infilling_eval._score.machine import Machine
from infilling_eval._score.options import Options

if TYPE_CHECKING:
    from infilling_eval._score.cache import Cache

_UNBUILDABLE = "their own reference does not compile here, perhaps for want of a library or of a newer toolchain"


class Panel(Protocol):
    left_out: dict[str, list[str]]  # task ids, by what the judges lack
    details: dict[str, Any]  # the confinement and the toolchains
    python: str  # the version that runs the samples

    @property
    def has_other_processors(self) -> bool:
        """Whether a worker has joined with a processor that `machine` does not name."""

    def machine(self) -> Machine: ...

    def verdicts(self, jobs: Iterable[Job], count: int) -> Iterator[tuple[Job, Verdict]]:
        """As they are reached. There are `count` jobs."""


def start_panel(
    problems: Collection[Problem], options: Options, suite: Suite | None, stack: contextlib.ExitStack
) -> Panel:
    """It has passed the self-check. `stack` ends it."""
    if not options.scheduler:
        return Judges(problems, options, suite, stack)
    from infilling_eval._score.cluster import ClusterJudges

    return ClusterJudges(problems, options, suite, stack)


def open_cache(options: Options, panel: Panel) -> "Cache | None":
    """The cache of this panel's verdicts, if one is asked for. Only then is sqlite3 needed, which some builds lack."""
    if not options.cache:
        return None
    from infilling_eval._score.cache import Cache

    return Cache(options.cache, panel.machine())


def kept_tasks(task_ids: Iterable[str], left_out: dict[str, list[str]]) -> list[str]:
    """Those that are not left out. It raises FimError if there are none."""
    absent = {task_id for members in left_out.values() for task_id in members}
    kept = [task_id for task_id in task_ids if task_id not in absent]
    if not kept:
        raise FimError(f"None of the tasks can be scored here, since {'; or '.join(left_out)}.")
    return kept


def leave_out_unbuildable(panel: Panel, suspects: Collection[Problem]) -> None:
    """Where a task's reference has a compile error, the toolchain or the task is at fault, and no sample."""
    by_program = defaultdict(list)
    for problem in suspects:
        if problem.canonical_solution is not None:
            by_program[problem.language, problem.program(problem.canonical_solution)].append(problem)
    if not by_program:
        return
    alike = {first.task_id: [first, *others] for first, *others in by_program.values()}
    jobs = [Job(first, first.canonical_solution or "", must_build=True) for first, *_ in alike.values()]
    advance = start_stage("references", len(jobs))
    unbuildable = set()
    for job, verdict in panel.verdicts(jobs, len(jobs)):
        if verdict.cause == COMPILE_ERROR:
            unbuildable.update(alike[job.problem.task_id])
        advance()
    for problem in suspects:
        if problem in unbuildable:
            panel.left_out.setdefault(_UNBUILDABLE, []).append(problem.task_id)
