"""One sample's verdict by its tests, under a fixed time limit or one that follows the reference solution."""

from infilling_eval._judges.python import Pool, Trial, imports_a_library
from infilling_eval._judges.setup import Rules
from infilling_eval._judges.verdict import TIMED_OUT, Verdict
from infilling_eval._records import Cluster, Problem, cluster_of

DEFAULT_TIMEOUT = 3.0

# `auto` takes the first of these that is four times the reference's own time. A few wide steps, so that
# noise in that time seldom moves a limit.
_SHORTEST_LIMIT = 0.3
_LIMITS = (_SHORTEST_LIMIT, 1.5, DEFAULT_TIMEOUT)
_FACTOR = 4


class Judge:
    """`timeout` is in seconds, or None to scale it from each reference solution's time."""

    def __init__(self, runner: Pool, timeout: float | None, rules: Rules) -> None:
        self.rules = rules
        self._runner = runner
        self._timeout = timeout
        self._scaled_limits: dict[Cluster, float] = {}

    def verdict(self, problem: Problem, completion: str, worker: int) -> Verdict:
        if self._timeout is not None:
            return self._run(problem, completion, self._timeout, worker).verdict
        if imports_a_library(self.rules.setup(problem, completion).imports + problem.program(completion)):
            return self._run(problem, completion, DEFAULT_TIMEOUT, worker).verdict
        return self._under_scaled_limit(problem, completion, worker)

    def _run(self, problem: Problem, completion: str, limit: float, worker: int) -> Trial:
        setup = self.rules.setup(problem, completion)
        return self._runner.run(setup.program(problem, completion), limit, worker, setup.code())

    def _under_scaled_limit(self, problem: Problem, completion: str, worker: int) -> Verdict:
        """Most samples end within the shortest limit, so a reference is timed only once one does not."""
        cluster = cluster_of(problem)
        first_limit = self._scaled_limits.get(cluster, _SHORTEST_LIMIT)
        verdict = self._run(problem, completion, first_limit, worker).verdict
        if verdict.cause != TIMED_OUT:
            return verdict
        if cluster not in self._scaled_limits:
            # Where two workers time one reference, the first to finish sets the limit for both.
            self._scaled_limits.setdefault(cluster, self._limit_from_reference(problem, worker))
        limit = self._scaled_limits[cluster]
        if limit > first_limit:
            return self._run(problem, completion, limit, worker).verdict
        return verdict

    def _limit_from_reference(self, problem: Problem, worker: int) -> float:
        if problem.canonical_solution is None:
            return DEFAULT_TIMEOUT
        trial = self._run(problem, problem.canonical_solution, DEFAULT_TIMEOUT, worker)
        if not trial.verdict.passed:
            return DEFAULT_TIMEOUT
        long_enough = [limit for limit in _LIMITS if limit >= trial.seconds * _FACTOR]
        return min(long_enough, default=DEFAULT_TIMEOUT)
