"""The passes over the inputs that come before any row is made, and the tasks that they lead to."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from fim._base.runner import Runner
from fim._corpus import groups, selection, siblings
from fim._corpus.job import Job
from fim._corpus.task import Task
from fim._inputs.sources import Unit
from fim._outputs.receipts import Receipt, Receipts

T = TypeVar("T")


class Findings(NamedTuple):
    """What those passes found. Where there were none, it is empty."""

    first_receipts: list[Receipt]  # of the pass that applied the filters, by unit
    counts: Counter[str]
    holdout: dict[str, Any] | None


def output_tasks(job: Job, units: Sequence[Unit], runner: Runner) -> list[Task]:
    """The tasks that each make a shard. Work that has a receipt is not done again."""
    settings, work = job.settings, job.work
    if job.needs_selection:
        run_missing(runner, "sift", job.sift, work.sifted, dict(enumerate(units)))
        if not work.selection.read(0):
            selection.select(settings, units, work)
    tasks = [Task(unit, split, number) for split in settings.splits for number, unit in enumerate(units)]
    if not settings.is_grouped:
        return tasks
    run_missing(runner, "stage", job.stage, work.staged, dict(enumerate(tasks)))
    plan = siblings.plan_tasks if settings.has_context else groups.plan_tasks
    return [task for split in settings.splits for task in plan(work.staged.folder, tasks, split, settings.shard_size)]


def findings(job: Job, unit_count: int) -> Findings:
    settings, work = job.settings, job.work
    sifted = work.sifted.read_all(unit_count) if settings.is_sifted else []
    selected = work.selection.read_all(1) if settings.is_sifted else []
    staged = work.staged.read_all(unit_count * len(settings.splits)) if settings.is_grouped else []
    counts: Counter[str] = Counter()
    for receipt in [*sifted, *selected, *staged]:
        counts.update(receipt["stats"])
    return Findings(sifted or staged, counts, selected[0]["holdout"] if settings.holdout else None)


def run_missing(
    runner: Runner, stage: str, function: Callable[[int, T], None], receipts: Receipts, work: dict[int, T]
) -> int:
    """Runs the items of `work` that have no receipt, and says how many they were."""
    missing = {index: item for index, item in work.items() if not receipts.read(index)}
    runner.run(stage, function, missing)
    return len(missing)
