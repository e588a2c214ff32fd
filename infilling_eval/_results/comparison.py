"""Comparing two runs of one benchmark, task by task."""

from typing import TypedDict

from infilling_eval._records import cluster_of
from infilling_eval._results.runs import Run
from infilling_eval._score.metrics import Interval, difference_interval, mean

_SETTINGS_THAT_MOVE_SCORES = ("timeout", "postprocess", "memory", "isolation")


class Comparison(TypedDict):
    base: str
    run: str
    tasks: int  # that both have
    difference: float | None  # in pass@1, the run's less the base's
    interval: Interval | None
    gained: list[str]  # tasks that only the run ever passes
    lost: list[str]  # tasks that only the base ever passes


def compare(base: Run, run: Run) -> Comparison:
    changes = []
    clusters = []
    gained = []
    lost = []
    for task_id, problem in base.benchmark.problems.items():
        if task_id not in base.variants or task_id not in run.variants:
            continue
        before = base.pass_rate(task_id)
        after = run.pass_rate(task_id)
        changes.append(after - before)
        clusters.append(cluster_of(problem))
        if before == 0 and after > 0:
            gained.append(task_id)
        if before > 0 and after == 0:
            lost.append(task_id)
    return Comparison(
        base=base.name,
        run=run.name,
        tasks=len(changes),
        difference=mean(changes) if changes else None,
        interval=difference_interval(changes, clusters) if changes else None,
        gained=gained,
        lost=lost,
    )


def unlike_settings(base: Run, run: Run) -> list[str]:
    """The settings that the two were scored with different values of, where both recorded theirs."""
    base_settings = base.summary.get("settings")
    run_settings = run.summary.get("settings")
    if not base_settings or not run_settings:
        return []
    return [name for name in _SETTINGS_THAT_MOVE_SCORES if base_settings.get(name) != run_settings.get(name)]
