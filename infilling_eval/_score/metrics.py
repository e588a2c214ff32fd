"""The scores: pass@k, the editor figures, and intervals that allow for many tasks from one function or file."""

import math
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

from fim._base.records import FEWEST_CLUSTERS, Record
from fim._base.text import with_lf
from infilling_eval._benchmarks.humanevalpack import function_number
from infilling_eval._benchmarks.protocols import EXACT_MATCH, PLAIN, Protocol
from infilling_eval._judges.verdict import PASSED
from infilling_eval._postprocess import apply
from infilling_eval._records import Problem, by_label, cluster_of, has_its_own_program

Z = 1.959963984540054  # 95%

Interval = tuple[float, float]
Values = Sequence[Fraction | float]  # one per task


# The editor figures tell knowing the answer from knowing when to stop.
FIRST_LINE_MATCH = "first_line_match"
CORRECT_PREFIX = "correct_prefix"
RUNS_ON = "runs_on"
QUIET = "quiet"
LABELS = {
    FIRST_LINE_MATCH: "First line match",
    CORRECT_PREFIX: "Correct prefix",
    RUNS_ON: "Runs past the end",
    QUIET: "Quiet on empty middles",
}
_MEANINGS = {
    FIRST_LINE_MATCH: "the first line is right, after post-processing",
    CORRECT_PREFIX: "the share of the reference that is right before the first mistake, after post-processing",
    RUNS_ON: "the model's answer goes past the reference, before any step cuts it; lower is better",
    QUIET: "the model's answer is empty where the reference is, before any step cuts it",
}
# These find the answer in a reply. Any other step cuts or fixes the answer, and so could hide that it rambles.
# The text of an EOS token is the model's own stop, so what follows it is no part of the answer.
_UNWRAPPING_STEPS = (
    *("strip-echo", "cut-at-marker", "strip-context", "trim-prefix-overlap"),
    *("strip-fences", "strip-prose", "strip-backticks"),
)


class Clusters(NamedTuple):
    """Groups of tasks that are not independent, since they come from one function, repository or file."""

    unit: str  # "function", "repository" or "file"
    by_task: dict[str, Hashable]

    def size(self) -> int:
        return len(set(self.by_task.values()))


class Estimate(NamedTuple):
    value: float
    interval: Interval | None


class Scores(NamedTuple):
    """The scores over a set of tasks."""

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
    """Counts samples into scores, in memory that grows with the tasks and not with the samples."""

    def __init__(self, problems: dict[str, Problem], protocol: Protocol) -> None:
        self.protocol = protocol
        self._problems = problems
        self._by_task: dict[str, _TaskTotals] = defaultdict(_TaskTotals)
        self._failures: Counter[str] = Counter()  # by cause
        self.passing = {EXACT_MATCH: 0, "otherwise": 0}  # samples

    def add_verdict(self, problem: Problem, completion: str, cause: str) -> None:
        """Counts a sample that ran."""
        has_reference = problem.canonical_solution is not None
        figures = self.protocol.compare(completion, problem).figures() if has_reference else {}
        self.add_figures(problem, figures)
        if cause == PASSED:
            self._by_task[problem.task_id].passed += 1
            self.passing[EXACT_MATCH if figures.get(EXACT_MATCH) else "otherwise"] += 1
        else:
            self._failures[cause] += 1

    def add_figures(self, problem: Problem, figures: Mapping[str, float]) -> None:
        """Counts a sample, with the figures of its comparison by text."""
        totals = self._by_task[problem.task_id]
        totals.samples += 1
        for name, value in figures.items():
            totals.sums[name] += value

    def add_editor_figures(self, problem: Problem, raw: str, processed: str, steps: Sequence[str]) -> None:
        """Adds a sample's editor figures. `processed` is `raw` after `steps`, and before the protocol's cut."""
        for name, value in _editor_figures(problem, raw, processed, steps).items():
            self._by_task[problem.task_id].sums[name] += value

    def add_editor_figures_of_row(self, problem: Problem, row: Record, steps: Sequence[str]) -> None:
        """Adds the editor figures of a row of results. If the protocol cut its text, the steps are applied again."""
        if problem.canonical_solution is None:
            return
        raw = row["completion"]
        is_cut = self.protocol.cuts_what_runs if problem.test else self.protocol is not PLAIN
        processed = apply(steps, raw, problem) if is_cut else str(row.get("scored_completion", raw))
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
        """Returns the scores for each value of each field in which the problems differ."""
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
        """Drops the tasks with an empty middle, unless that is all: a model that writes nothing matches them."""
        if self.protocol is not PLAIN:  # a published score has every task
            return problems
        return [
            problem for problem in problems if problem.test or (problem.canonical_solution or "").strip()
        ] or problems

    def _scores_of(self, problems: list[Problem], ks: Sequence[int], all_clusters: Clusters) -> Scores:
        """Returns the scores of some tasks, without any k that one of them has too few samples for."""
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


def pass_at_k(samples: int, correct: int, k: int) -> Fraction:
    """Returns the chance that k of a task's samples, drawn without replacement, include a right one."""
    return 1 - Fraction(math.comb(samples - correct, k), math.comb(samples, k))


def mean(values: Values) -> float:
    return float(sum(values) / len(values))


def clustered_variance(values: Values, clusters: Sequence[Hashable]) -> float | None:
    """Returns the variance of the mean, with the usual small-sample correction. None for a single cluster."""
    centre = mean(values)
    totals: dict[Hashable, float] = defaultdict(float)
    for value, cluster in zip(values, clusters, strict=True):
        totals[cluster] += float(value) - centre
    count = len(totals)
    if count < 2:
        return None
    return count / (count - 1) * math.fsum(total**2 for total in totals.values()) / len(values) ** 2


def score_interval(values: Values, clusters: Sequence[Hashable]) -> Interval | None:
    """Returns Wilson's interval at the sample size that the clustered variance implies. It stays within 0..1."""
    variance = clustered_variance(values, clusters)
    if variance is None:
        return None
    p = mean(values)
    size = p * (1 - p) / variance if variance > 1e-20 else len(set(clusters))
    centre = (p + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * math.sqrt(p * (1 - p) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return min(p, max(0.0, centre - half)), max(p, min(1.0, centre + half))


def clusters_of(problems: Collection[Problem]) -> Clusters:
    if all(has_its_own_program(problem) for problem in problems):
        return Clusters("function", {problem.task_id: _function_of(problem) for problem in problems})
    repositories = {problem.repo for problem in problems}
    if len(repositories) >= FEWEST_CLUSTERS and "" not in repositories:
        return Clusters("repository", {problem.task_id: problem.repo for problem in problems})
    return Clusters("file", {problem.task_id: _file_of(problem) for problem in problems})


def _function_of(problem: Problem) -> Hashable:
    """Returns a task's function. The translations of one function count as one."""
    number = function_number(problem.task_id)
    return cluster_of(problem) if number is None else number


def _file_of(problem: Problem) -> Hashable:
    """Returns a task's file. Without a path, the tasks that make up the same text share one."""
    if problem.path:
        return problem.repo, problem.path
    return problem.prompt + (problem.canonical_solution or "") + problem.suffix


def _editor_figures(problem: Problem, raw: str, processed: str, steps: Sequence[str]) -> dict[str, float]:
    """Returns one sample's editor figures. `processed` is `raw` after `steps`.

    A task with an empty middle has only `quiet`, and any other has the rest.
    """
    if problem.canonical_solution is None:
        return {}
    unwrapping = [step for step in steps if step in _UNWRAPPING_STEPS]
    answer = processed if len(unwrapping) == len(steps) else apply(unwrapping, raw, problem)
    wanted = _stripped(problem.canonical_solution)
    if not wanted:
        return {QUIET: not answer.strip()}
    is_running_on = runs_on(answer, wanted)
    given = _stripped(processed)
    shared = os.path.commonprefix([given[: len(wanted)], wanted])  # noqa: RUF071 (these are no paths)
    return {
        FIRST_LINE_MATCH: _first_line(given) == _first_line(wanted),
        CORRECT_PREFIX: len(shared) / len(wanted),
        RUNS_ON: is_running_on,
    }


def key_to(names: Sequence[str]) -> str:
    """Returns how to read these figures, for a reader who has only the report."""
    return " ".join(f"{LABELS[name]}: {_MEANINGS[name]}." for name in names)


def runs_on(completion: str, reference: str) -> bool:
    """Returns whether a completion has more lines than the reference, or the whole of it and more."""
    given, wanted = _stripped(completion), _stripped(reference)
    return given.count("\n") > wanted.count("\n") or (given.startswith(wanted) and given != wanted)


def _stripped(text: str) -> str:
    return with_lf(text).strip()


def _first_line(text: str) -> str:
    return text.partition("\n")[0].rstrip()


def commonest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
