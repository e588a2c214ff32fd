"""One sample's verdict, under a fixed time limit or one that follows the reference solution."""

import re
import sys

from infilling_eval._records import Problem
from infilling_eval._score.options import DEFAULT_TIMEOUT
from infilling_eval._score.pool import Pool
from infilling_eval._score.verdicts import word

# `auto` takes the first of these that is four times the reference's own time. A few wide steps, so that
# noise in that time seldom moves a limit.
_STEPS = (0.3, 1.5, DEFAULT_TIMEOUT)
_FACTOR = 4
_IMPORT = re.compile(r"\bfrom +([\w.]+) +import\b|\bimport +([\w., ]+)")


class Judge:
    def __init__(self, pool: Pool, timeout: float | None) -> None:
        self._pool = pool
        self._timeout = timeout
        self._scaled: dict[tuple[str, str], float] = {}

    def verdict(self, problem: Problem, completion: str, worker: int) -> str:
        source = problem.program(completion)
        fixed = self._timeout or (DEFAULT_TIMEOUT if _imports_a_library(source) else None)
        limit = fixed or self._scaled.get(problem._cluster, _STEPS[0])
        ending = self._pool.run(source, limit, worker)
        # Most samples end within the lowest step, so a reference is timed only once one does not.
        if ending[0] == "timeout" and not fixed and (longer := self._limit_for(problem, worker)) > limit:
            ending = self._pool.run(source, longer, worker)
        return word(ending, source)

    def _limit_for(self, problem: Problem, worker: int) -> float:
        if problem._cluster not in self._scaled:
            needed = DEFAULT_TIMEOUT
            if problem.canonical_solution is not None:
                outcome, _, seconds = self._pool.run(problem.program(problem.canonical_solution), needed, worker)
                needed = min(seconds * _FACTOR, needed) if outcome == "passed" else needed
            self._scaled.setdefault(problem._cluster, next(step for step in _STEPS if step >= needed))
        return self._scaled[problem._cluster]


def _imports_a_library(source: str) -> bool:
    """Importing one such as SymPy takes longer than any reference solution does."""
    names = (name.split() for match in _IMPORT.finditer(source) for name in (match[1] or match[2]).split(","))
    return any(words[0].partition(".")[0] not in sys.stdlib_module_names for words in names if words)
