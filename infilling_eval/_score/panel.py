"""A run's judges, wherever they are: on this machine or on a cluster."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

from fim._base.errors import FimError
from infilling_eval._judges.verdict import Verdict
from infilling_eval._plus.suite import Suite
from infilling_eval._records import Problem
from infilling_eval._score.jobs import Job
from infilling_eval._score.judges import Judges
from infilling_eval._score.machine import Machine
from infilling_eval._score.options import Options
from infilling_eval._score.references import FAILING

if TYPE_CHECKING:
    from infilling_eval._score.cache import Cache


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
        message = f"None of the tasks can be scored here, since {'; or '.join(left_out)}."
        if any(reason.startswith(FAILING) for reason in left_out):
            message += " Correct `test` or `canonical_solution`, or remove a `canonical_solution` that is no answer."
        raise FimError(message)
    return kept
