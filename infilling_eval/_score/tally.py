"""Counting verdicts into scores, in memory that grows with the tasks and not with the samples."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from infilling_eval._judges.verdict import PASSED
from infilling_eval._records import Problem, cluster_of
from infilling_eval._score.metrics import Interval, mean, pass_at_k, score_interval

_LONG_TEXT = 10_000  # characters


class Scores(NamedTuple):
    """The fields of a Report that come from the verdicts."""

    tasks: int
    samples: int
    pass_at_k: dict[int, float]
    intervals: dict[int, Interval | None]
    exact_match: float | None
    edit_similarity: float | None
    causes: dict[str, int]


@dataclass(slots=True)
class _TaskTotals:
    samples: int = 0
    passed: int = 0
    exact: int = 0
    similarity: float = 0.0


class Tally:
    def __init__(self, problems: dict[str, Problem]) -> None:
        self._problems = problems
        self._by_task: dict[str, _TaskTotals] = defaultdict(_TaskTotals)
        self._failures: Counter[str] = Counter()  # by cause

    def add(self, problem: Problem, completion: str, cause: str) -> None:
        totals = self._by_task[problem.task_id]
        totals.samples += 1
        if cause == PASSED:
            totals.passed += 1
        else:
            self._failures[cause] += 1
        if problem.canonical_solution is not None:
            given = completion.strip()
            reference = problem.canonical_solution.strip()
            if given == reference:
                totals.exact += 1
            totals.similarity += _similarity(given, reference)

    def scores(self, ks: Sequence[int]) -> Scores:
        """A k that some task has too few samples for is left out."""
        problems = [problem for problem in self._problems.values() if problem.task_id in self._by_task]
        tasks = [self._by_task[problem.task_id] for problem in problems]
        clusters = [cluster_of(problem) for problem in problems]
        fewest_samples = min(task.samples for task in tasks)
        chances = {k: [pass_at_k(task.samples, task.passed, k) for task in tasks] for k in ks if k <= fewest_samples}

        exact_match = edit_similarity = None
        if all(problem.canonical_solution is not None for problem in problems):
            exact_match = math.fsum(task.exact / task.samples for task in tasks) / len(tasks)
            edit_similarity = math.fsum(task.similarity / task.samples for task in tasks) / len(tasks)

        commonest_first = sorted(self._failures, key=lambda cause: (-self._failures[cause], cause))
        return Scores(
            tasks=len(tasks),
            samples=self._sample_count(),
            pass_at_k={k: mean(values) for k, values in chances.items()},
            intervals={k: score_interval(values, clusters) for k, values in chances.items()},
            exact_match=exact_match,
            edit_similarity=edit_similarity,
            causes={cause: self._failures[cause] for cause in commonest_first},
        )

    def _sample_count(self) -> int:
        return sum(task.samples for task in self._by_task.values())


def _similarity(given: str, reference: str) -> float:
    if given == reference:
        return 1.0
    from rapidfuzz import process
    from rapidfuzz.distance import Indel

    if len(given) <= max(_LONG_TEXT, len(reference)):
        return Indel.normalized_similarity(given, reference)
    # The same figure. That call builds its tables, of 32 bytes a character, for the longer text; this for the first.
    _text, similarity, _index = process.extractOne(reference, [given], scorer=Indel.normalized_similarity)
    return similarity
