"""Counting verdicts and text figures into scores, in memory that grows with the tasks and not with the samples."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fim._base.records import Record
from infilling_eval._judges.verdict import PASSED
from infilling_eval._protocols.protocol import EXACT_MATCH, Protocol
from infilling_eval._protocols.registry import PLAIN
from infilling_eval._records import Problem, by_label
from infilling_eval._score import postprocess
from infilling_eval._score.clusters import Clusters, clusters_of
from infilling_eval._score.editor_figures import LABELS, editor_figures
from infilling_eval._score.metrics import Interval, mean, pass_at_k, score_interval


def commonest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


class Estimate(NamedTuple):
    value: float
    interval: Interval | None


class Scores(NamedTuple):
    """Of some tasks."""

    tasks: int
    samples: int
    pass_at_k: dict[int, float]  # empty where nothing ran
    intervals: dict[int, Interval | None]
    figures: dict[str, float]  # the protocol's; empty where some task has no reference
    figure_intervals: dict[str, Interval | None]

    def to_dict(self) -> dict[str, Any]:
        intervals = by_label(self.intervals) | self.figure_intervals
        return {
            "tasks": self.tasks,
            "samples": self.samples,
            **by_label(self.pass_at_k),
            **self.figures,
            "intervals": {name: list(bounds) if bounds else None for name, bounds in intervals.items()},
        }


@dataclass(slots=True)
class _TaskTotals:
    samples: int = 0
    passed: int = 0
    sums: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by figure


class Tally:
    def __init__(self, problems: dict[str, Problem], protocol: Protocol) -> None:
        self.protocol = protocol
        self._problems = problems
        self._by_task: dict[str, _TaskTotals] = defaultdict(_TaskTotals)
        self._failures: Counter[str] = Counter()  # by cause

    def add_verdict(self, problem: Problem, completion: str, cause: str) -> None:
        """For a sample that ran."""
        has_reference = problem.canonical_solution is not None
        self.add_figures(problem, self.protocol.compare(completion, problem).figures() if has_reference else {})
        if cause == PASSED:
            self._by_task[problem.task_id].passed += 1
        else:
            self._failures[cause] += 1

    def add_figures(self, problem: Problem, figures: Mapping[str, float]) -> None:
        """For a sample that was scored by text."""
        totals = self._by_task[problem.task_id]
        totals.samples += 1
        for name, value in figures.items():
            totals.sums[name] += value

    def add_editor_figures(self, problem: Problem, raw: str, processed: str, steps: Sequence[str]) -> None:
        """`processed` is `raw` after `steps`, and not yet cut by the protocol."""
        for name, value in editor_figures(problem, raw, processed, steps).items():
            self._by_task[problem.task_id].sums[name] += value

    def add_editor_figures_of_row(self, problem: Problem, row: Record, steps: Sequence[str]) -> None:
        """For a row of results. Where the protocol has cut its scored text, the steps are taken again."""
        if problem.canonical_solution is None:
            return
        raw = row["completion"]
        is_cut = self.protocol.cuts_what_runs if problem.test else self.protocol is not PLAIN
        processed = postprocess.apply(steps, raw, problem) if is_cut else str(row.get("scored_completion", raw))
        self.add_editor_figures(problem, raw, processed, steps)

    def editor_scores(self) -> dict[str, Estimate]:
        """Returns each editor's figure that some task has, over the tasks that have it."""
        clusters = self.clusters().by_task
        scores = {}
        for name in LABELS:
            tasks = [task_id for task_id in clusters if self.has_figure(task_id, name)]
            if tasks:
                values = [self.figure_of(task_id, name) for task_id in tasks]
                scores[name] = Estimate(mean(values), score_interval(values, [clusters[task_id] for task_id in tasks]))
        return scores

    def causes(self) -> dict[str, int]:
        return commonest_first(self._failures)

    def clusters(self) -> Clusters:
        return clusters_of(self._scored_problems())

    def main_tasks(self) -> list[str]:
        """Returns the ids of the tasks that the main score is over."""
        return [problem.task_id for problem in self._without_empty_middles(self._scored_problems())]

    def has_figure(self, task_id: str, name: str) -> bool:
        return name in self._by_task[task_id].sums

    def figure_of(self, task_id: str, name: str) -> float:
        totals = self._by_task[task_id]
        if name == EXACT_MATCH and self.protocol.counts_any_sample:
            return float(totals.sums[name] > 0)
        return totals.sums[name] / totals.samples

    def scores(self, ks: Sequence[int]) -> Scores:
        return self._scores_of(self._scored_problems(), ks, self.clusters())

    def groups(self, ks: Sequence[int]) -> dict[str, dict[str, dict[str, Any]]]:
        """By each field in which the problems differ, the scores for each of its values."""
        clusters = self.clusters()
        fields = ["language", "kind", "repo"] if self.protocol.is_by_repository else ["language", "kind"]
        groups = {}
        for name in fields:
            members = defaultdict(list)
            for problem in self._scored_problems():
                members[getattr(problem, name) or "unknown"].append(problem)
            if len(members) > 1:
                groups[name] = {
                    value: self._scores_of(members[value], ks, clusters).to_dict() for value in sorted(members)
                }
        return groups

    def _scored_problems(self) -> list[Problem]:
        return [problem for problem in self._problems.values() if problem.task_id in self._by_task]

    def _without_empty_middles(self, problems: list[Problem]) -> list[Problem]:
        """A model that writes nothing matches them all, so they count only where there is nothing else."""
        if self.protocol is not PLAIN:  # a published score has every task
            return problems
        return [
            problem for problem in problems if problem.test or (problem.canonical_solution or "").strip()
        ] or problems

    def _scores_of(self, problems: list[Problem], ks: Sequence[int], all_clusters: Clusters) -> Scores:
        """A k that some task has too few samples for is left out."""
        covered = [self._by_task[problem.task_id] for problem in problems]
        problems = self._without_empty_middles(problems)
        tasks = [self._by_task[problem.task_id] for problem in problems]
        clusters = [all_clusters.by_task[problem.task_id] for problem in problems]
        fewest_samples = min(task.samples for task in tasks)
        chances = {k: [pass_at_k(task.samples, task.passed, k) for task in tasks] for k in ks if k <= fewest_samples}
        figures = {}
        if all(problem.canonical_solution is not None for problem in problems):
            for name in self.protocol.labels():
                figures[name] = [self.figure_of(problem.task_id, name) for problem in problems]
        return Scores(
            tasks=len(covered),
            samples=sum(task.samples for task in covered),
            pass_at_k={k: mean(values) for k, values in chances.items()},
            intervals={k: score_interval(values, clusters) for k, values in chances.items()},
            figures={name: math.fsum(values) / len(values) for name, values in figures.items()},
            figure_intervals={name: score_interval(values, clusters) for name, values in figures.items()},
        )
