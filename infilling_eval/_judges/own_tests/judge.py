"""The judge of tasks that are checked by their repository's own tests."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fim._base.errors import FimError
from infilling_eval._judges.judge import Job, JudgeConfig, JudgeKind, LeftOut
from infilling_eval._judges.own_tests.command_suite import CommandSuite
from infilling_eval._judges.own_tests.pytest_suite import PytestSuite
from infilling_eval._judges.own_tests.repository import Repository, is_pytest
from infilling_eval._judges.own_tests.suite import BUILD_AGAIN, Suite
from infilling_eval._judges.python import Rules
from infilling_eval._judges.verdict import PASSED, Verdict
from infilling_eval._records import Problem, SuiteRecord, numbers_in, own_tests_of


class OwnTestsJudge:
    """Judges the tasks of any repositories. Making it proves that each is unchanged, and that its tests pass."""

    def __init__(self, problems: Sequence[Problem], config: JudgeConfig, stack: contextlib.ExitStack) -> None:
        self.details: dict[str, Any] = {}
        self.versions: dict[str, str] = {}
        self._suites: dict[SuiteRecord, Suite] = {}
        by_suite = defaultdict(list)
        for problem in problems:
            by_suite[own_tests_of(problem).suite].append(problem)
        for record, members in by_suite.items():
            _check_presence(record)
            repository = stack.enter_context(contextlib.closing(Repository(record.folder, record.command, config)))
            _check_tree(record, repository)
            _check_tasks(record, repository, members)
            self.details = repository.details()
            self._suites[record] = start_suite(repository)
            self.versions |= self._suites[record].check(record)

    def verdict(self, job: Job, worker: int) -> Verdict:
        problem = job.problem
        if job.completion == problem.canonical_solution:  # the unchanged files have just passed
            return Verdict(PASSED)
        own = own_tests_of(problem)
        middle = problem.canonical_solution or ""
        return self._suites[own.suite].verdict(own, problem.path, middle, job.completion, worker)


def start_suite(repository: Repository) -> Suite:
    """Shows the command, and runs it on the unchanged files."""
    repository.announce()
    return PytestSuite(repository) if is_pytest(repository.command) else CommandSuite(repository)


def _start(
    problems: Sequence[Problem], config: JudgeConfig, stack: contextlib.ExitStack
) -> tuple[OwnTestsJudge, LeftOut]:
    return OwnTestsJudge(problems, config, stack), {}


def _fingerprint(job: Job, _rules: Rules) -> str:
    problem = job.problem
    return repr((problem.test, problem.path, problem.canonical_solution, job.completion))


OWN_TESTS = JudgeKind(_start, _fingerprint)


def _check_presence(record: SuiteRecord) -> None:
    if not os.path.isdir(record.folder):
        raise FimError(f"The tasks' repository, {record.folder}, is not there. Put it back, {BUILD_AGAIN}")
    if not os.path.isfile(os.path.join(record.folder, record.command[0])):
        raise FimError(f"The tasks' test program, {record.command[0]}, is not there. Install it again, {BUILD_AGAIN}")


def _check_tree(record: SuiteRecord, repository: Repository) -> None:
    if repository.tree_hash() == record.tree:
        return
    newest = max(repository.files, key=lambda name: os.path.getmtime(os.path.join(record.folder, name)), default="gone")
    raise FimError(
        f"{record.folder} has changed since the tasks were built, so nothing was scored. Its newest file is "
        f"{newest}. Restore its files and remove new ones, {BUILD_AGAIN}"
    )


def _check_tasks(record: SuiteRecord, repository: Repository, problems: Sequence[Problem]) -> None:
    passing = set(numbers_in(record.tests))
    for problem in problems:
        own = own_tests_of(problem)
        middle = problem.canonical_solution
        if not middle or not repository.source(problem.path).startswith(middle, own.start):
            raise FimError(
                f"The canonical_solution of task {problem.task_id!r} is not what {problem.path} has there. Restore "
                f"the problems file, {BUILD_AGAIN}"
            )
        if not passing.issuperset(numbers_in(own.tests)):
            raise FimError(f"Task {problem.task_id!r} names tests that its suite lacks. Restore the problems file.")
