"""Counting verdicts into scores, in memory that grows with the tasks and not with the samples."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from rapidfuzz.distance import Indel

from infilling_eval._records import Problem
from infilling_eval._score.metrics import mean, pass_at_k, score_interval
from infilling_eval._score.postprocess import remedy_for
from infilling_eval._score.verdicts import PASSED, TIMED_OUT, cause_of

_LOOKS = {
    "strip-fences": "hold a Markdown code fence",
    "trim-suffix-overlap": "run on into a copy of the suffix",
    "first-line": "run on past one line",
    "match-lines": "run on past the middle's number of lines",
}


class Tally:
    def __init__(self, problems: dict[str, Problem]) -> None:
        self._problems = problems
        self._samples: Counter[str] = Counter()
        self._passed: Counter[str] = Counter()
        self._exact: Counter[str] = Counter()
        self._similar: dict[str, float] = {}
        self._causes: Counter[str] = Counter()
        self._remedies: Counter[str | None] = Counter()

    def add(self, problem: Problem, completion: str, result: str) -> None:
        task = problem.task_id
        self._samples[task] += 1
        if result == PASSED:
            self._passed[task] += 1
        else:
            self._causes[cause_of(result)] += 1
            self._remedies[remedy_for(completion, problem)] += 1
        if problem.canonical_solution is not None:
            given, reference = completion.strip(), problem.canonical_solution.strip()
            self._exact[task] += given == reference
            self._similar[task] = self._similar.get(task, 0) + Indel.normalized_similarity(given, reference)

    def scores(self, ks: Sequence[int]) -> dict[str, Any]:
        """The fields of a Report. A k that some task has too few samples for is left out."""
        tasks = [task for task in self._problems if task in self._samples]
        clusters = [self._problems[task]._cluster for task in tasks]
        fewest = min(self._samples.values())
        chances = {k: [pass_at_k(self._samples[t], self._passed[t], k) for t in tasks] for k in ks if k <= fewest}

        def by_task(totals: dict[str, Any]) -> float | None:
            if len(self._similar) < len(tasks):
                return None
            return math.fsum(totals[task] / self._samples[task] for task in tasks) / len(tasks)

        return {
            "tasks": len(tasks),
            "samples": self._samples.total(),
            "pass_at_k": {k: mean(values) for k, values in chances.items()},
            "intervals": {k: score_interval(values, clusters) for k, values in chances.items()},
            "exact_match": by_task(self._exact),
            "edit_similarity": by_task(self._similar),
            "causes": dict(sorted(self._causes.items(), key=lambda item: (-item[1], item[0]))),
        }

    def hints(self, steps: Sequence[str]) -> Iterator[str]:
        failed, total = self._causes.total(), self._samples.total()
        for step, look in _LOOKS.items():
            if (count := self._remedies[step]) >= max(failed / 5, 1) and step not in steps:
                yield f"{count} of the {failed} failed samples {look}. --postprocess {step} would address that."
        if self._causes[TIMED_OUT] > total / 2:
            yield (
                f"{self._causes[TIMED_OUT]} of {total} samples timed out. Check that --timeout suits this machine, "
                "for example by scoring the reference solutions."
            )
