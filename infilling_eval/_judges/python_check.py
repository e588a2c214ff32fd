"""The judge of Python problems whose tests define `check(candidate)`, as HumanEval's do."""

import contextlib
import re
import sys
from collections.abc import Iterator, Sequence

from infilling_eval._judges.judge import DEFAULT_TIMEOUT, Job, Judge, JudgeConfig, JudgeKind, LeftOut
from infilling_eval._judges.plus import PlusTests
from infilling_eval._judges.python import Pool, Rules, Trial
from infilling_eval._judges.verdict import TIMED_OUT, Verdict
from infilling_eval._records import Cluster, Problem, cluster_of

# `auto` takes the first of these that is four times the reference's own time. A few wide steps, so that
# noise in that time seldom moves a limit.
_SHORTEST_LIMIT = 0.3
_LIMITS = (_SHORTEST_LIMIT, 1.5, DEFAULT_TIMEOUT)
_FACTOR = 4

_IMPORT = re.compile(r"\bfrom +(?P<module>[\w.]+) +import\b|\bimport +(?P<modules>[\w., ]+)")


class CheckJudge:
    """Runs a problem's own tests, and then those of HumanEval+ if they are asked for."""

    def __init__(self, pool: Pool, config: JudgeConfig) -> None:
        self.details = pool.details
        self.versions: dict[str, str] = {}
        self._pool = pool
        self._rules = config.rules
        self._timeout = config.timeout
        self._plus = PlusTests(pool, config.suite, config.rules, config.timeout) if config.suite else None
        self._scaled_limits: dict[Cluster, float] = {}

    def verdict(self, job: Job, worker: int) -> Verdict:
        verdict = self._by_own_tests(job.problem, job.completion, job.timeout or self._timeout, worker)
        if verdict.passed and self._plus:
            return self._plus.verdict(job.problem, job.completion, worker)
        return verdict

    def _by_own_tests(self, problem: Problem, completion: str, timeout: float | None, worker: int) -> Verdict:
        if timeout is not None:
            return self._run(problem, completion, timeout, worker).verdict
        if _imports_a_library(self._rules.setup(problem, completion).imports + problem.program(completion)):
            return self._run(problem, completion, DEFAULT_TIMEOUT, worker).verdict
        return self._under_scaled_limit(problem, completion, worker)

    def _run(self, problem: Problem, completion: str, limit: float, worker: int) -> Trial:
        setup = self._rules.setup(problem, completion)
        return self._pool.run(setup.program(problem, completion), limit, worker, setup.code())

    def _under_scaled_limit(self, problem: Problem, completion: str, worker: int) -> Verdict:
        """Runs a sample under `--timeout auto`.

        Most samples end within the shortest limit, so a reference is timed only once one does not.
        """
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


def _start(problems: Sequence[Problem], config: JudgeConfig, stack: contextlib.ExitStack) -> tuple[Judge, LeftOut]:
    pool = stack.enter_context(contextlib.closing(Pool(config.isolation, config.memory, config.workers)))
    return CheckJudge(pool, config), {}


def _fingerprint(job: Job, rules: Rules) -> str:
    return f"{rules.setup(job.problem, job.completion)}\n{job.problem.program(job.completion)}"


def _imports_a_library(program: str) -> bool:
    """Returns whether it imports a third-party package. Importing SymPy takes longer than any reference does."""
    return any(package not in sys.stdlib_module_names for package in _imported_packages(program))


def _imported_packages(program: str) -> Iterator[str]:
    for match in _IMPORT.finditer(program):
        for clause in (match["module"] or match["modules"]).split(","):
            module, _, _alias = clause.strip().partition(" ")
            package, _, _submodule = module.partition(".")
            if module:
                yield package


CHECK = JudgeKind(_start, _fingerprint)
