"""Counting verdicts into scores, in memory that grows with the tasks and not with the samples."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rapidfuzz.distance import Indel

from infilling_eval._judges.verdict import PASSED, TIMED_OUT
from infilling_eval._records import Problem, cluster_of
from infilling_eval._score.metrics import Interval, mean, pass_at_k, score_interval
from infilling_eval._score.postprocess import remedy_for

# What the failures that each step would address have in common.
_SYMPTOMS = {
    "strip-fences": "hold a Markdown code fence",
    "trim-suffix-overlap": "run on into a copy of the suffix",
    "first-line": "run on past one line",
    "match-lines": "run on past the middle's number of lines",
}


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
        self._remedies: Counter[str | None] = Counter()

    def add(self, problem: Problem, completion: str, cause: str) -> None:
        totals = self._by_task[problem.task_id]
        totals.samples += 1
        if cause == PASSED:
            totals.passed += 1
        else:
            self._failures[cause] += 1
            self._remedies[remedy_for(completion, problem)] += 1
        if problem.canonical_solution is not None:
            given = completion.strip()
            reference = problem.canonical_solution.strip()
            if given == reference:
                totals.exact += 1
            totals.similarity += Indel.normalized_similarity(given, reference)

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

    def hints(self, steps_used: Sequence[str]) -> Iterator[str]:
        failed = self._failures.total()
        for step, symptom in _SYMPTOMS.items():
            count = self._remedies[step]
            if count >= max(failed / 5, 1) and step not in steps_used:
                yield f"{count} of the {failed} failed samples {symptom}. --postprocess {step} would address that."
        timed_out = self._failures[TIMED_OUT]
        samples = self._sample_count()
        if timed_out > samples / 2:
            yield (
                f"{timed_out} of {samples} samples timed out. Check that --timeout suits this machine, "
                "for example by scoring the reference solutions."
            )

    def _sample_count(self) -> int:
        return sum(task.samples for task in self._by_task.values())
