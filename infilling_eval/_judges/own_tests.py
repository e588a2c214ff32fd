"""The judge of tasks that are checked by their repository's own tests.

A task names its tests by their numbers in the suite. Those are the tests that enter its function, with their classes.
A sample that reaches beyond that function runs the whole suite.
"""

import ast
import contextlib
import functools
import hashlib
import os
import re
import shlex
import sys
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fim._base.errors import FimError
from infilling_eval._judges.judge import Job, JudgeConfig, JudgeKind, LeftOut
from infilling_eval._judges.pytest_runner import SANDBOX_NOTE, PytestReport, PytestRunner, Session
from infilling_eval._judges.python import Rules
from infilling_eval._judges.repository import tree_hash
from infilling_eval._judges.verdict import (
    DENIED,
    EXIT_OR_CRASH,
    OTHER_EXCEPTION,
    OVER_A_LIMIT,
    PASSED,
    SYNTAX_ERROR,
    TIMED_OUT,
    WRONG_ANSWER,
    Verdict,
    early_end,
)
from infilling_eval._records import Problem, PytestSuite, numbers_in, own_tests_of
from infilling_eval._sandbox.protocol import OVER_LIMIT, TIMEOUT

_BUILD_AGAIN = "or run `fim-eval build` again and generate new samples."
_CAUSES = {
    WRONG_ANSWER: re.compile(r"(assert|AssertionError|Failed)\b"),
    SYNTAX_ERROR: re.compile(r"(Syntax|Indentation|Tab)Error\b"),
    OVER_A_LIMIT: re.compile(r"MemoryError\b"),
    DENIED: re.compile(r"PermissionError\b"),
}
_PARSING = threading.Lock()  # neither the filters of warnings nor, in Python 3.11, the parser may be shared by threads


class Function(NamedTuple):
    """The lines of a function that lies in no other, numbered from 1."""

    definition: int
    first: int  # of its body
    last: int


def functions_in(source: str) -> list[Function]:
    """Returns a file's outermost functions and methods. Raises SyntaxError if this Python cannot parse it."""
    with _PARSING, warnings.catch_warnings(action="ignore"):
        try:
            return list(_functions_below(ast.parse(source)))
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from None


def function_around(source: str, start: int, stop: int) -> Function | None:
    """Returns the function whose body holds these characters of a file that is known to parse."""
    first = source.count("\n", 0, start) + 1
    last = first + source[start:stop].rstrip().count("\n")
    return next(
        (each for each in _known_functions(source) if each.definition < each.first <= first and last <= each.last), None
    )


def source_of(content: bytes) -> str:
    """Returns a file's text as tasks have it."""
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def collected_hash(report: PytestReport) -> str:
    return hashlib.sha256(ascii(sorted(report.collected)).encode()).hexdigest()[:16]


class SuiteJudge:
    """Judges samples by one suite. `baseline` is a run of it on the unchanged files."""

    def __init__(self, runner: PytestRunner, baseline: PytestReport) -> None:
        self._runner = runner
        self._baseline = baseline
        self._tests = sorted(baseline.collected)  # sorted, since a plugin may shuffle them
        self._can_parse = baseline.python == f"{sys.version_info.major}.{sys.version_info.minor}"

    def _named(self, numbers: str) -> list[str]:
        return [self._tests[number] for number in numbers_in(numbers)]

    def run(self, problem: Problem, completion: str, worker: int) -> Verdict:
        own = own_tests_of(problem)
        original = source_of(self._runner.files[problem.path])
        stop = own.start + len(problem.canonical_solution or "")
        text = original[: own.start] + completion + original[stop:]
        try:
            functions = functions_in(text)
        except SyntaxError as error:
            if self._can_parse:
                return Verdict(
                    SYNTAX_ERROR, f"{type(error).__name__}: {error.msg} ({problem.path}, line {error.lineno})"
                )
            functions = []

        function = function_around(original, own.start, stop)
        added_lines = text.count("\n") - original.count("\n")
        stays_within = function is not None and any(
            (each.definition, each.last) == (function.definition, function.last + added_lines) for each in functions
        )
        tests = self._named(own.tests if stays_within else own.suite.tests)
        files = self._baseline.files
        unwanted_files = set(files.values()) - {files[test] for test in tests} - {""}
        seconds = {test: self._baseline.passed[test] for test in tests}
        return _verdict(self._runner.run_tests(worker, problem.path, text, seconds, unwanted_files), tests)


class OwnTestsJudge:
    """Judges the tasks of any repositories. Making it proves that each is unchanged, and that its tests pass."""

    def __init__(self, problems: Sequence[Problem], config: JudgeConfig, stack: contextlib.ExitStack) -> None:
        self.details: dict[str, Any] = {}
        self.versions: dict[str, str] = {}
        self._judges: dict[PytestSuite, SuiteJudge] = {}
        by_suite = defaultdict(list)
        for problem in problems:
            by_suite[own_tests_of(problem).suite].append(problem)
        for suite, members in by_suite.items():
            _check_presence(suite)
            runner = stack.enter_context(contextlib.closing(PytestRunner(suite.folder, suite.command, config)))
            _check_tree(suite, runner.files, members)
            self.details = runner.details()
            baseline = runner.run_suite()
            self._judges[suite] = SuiteJudge(runner, baseline)
            _check_baseline(suite, baseline)
            self.versions[shlex.join(suite.command)] = (
                f"{baseline.pytest} on Python {baseline.python}, packages {runner.environment.packages_hash()}"
            )

    def verdict(self, job: Job, worker: int) -> Verdict:
        if job.completion == job.problem.canonical_solution:  # the unchanged files have just passed
            return Verdict(PASSED)
        return self._judges[own_tests_of(job.problem).suite].run(job.problem, job.completion, worker)


def _start(
    problems: Sequence[Problem], config: JudgeConfig, stack: contextlib.ExitStack
) -> tuple[OwnTestsJudge, LeftOut]:
    return OwnTestsJudge(problems, config, stack), {}


def fingerprint(job: Job, _rules: Rules) -> str:
    problem = job.problem
    return repr((problem.test, problem.path, problem.canonical_solution, job.completion))


OWN_TESTS = JudgeKind(_start, fingerprint)


def _functions_below(node: ast.AST) -> Iterator[Function]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield Function(child.lineno, child.body[0].lineno, child.end_lineno or child.lineno)
        elif not isinstance(child, ast.expr):
            yield from _functions_below(child)


_known_functions = functools.lru_cache(maxsize=256)(functions_in)


def _verdict(session: Session, tests: Sequence[str]) -> Verdict:
    finished, report = session
    if finished.outcome == TIMEOUT:
        return Verdict(TIMED_OUT)
    if finished.outcome == OVER_LIMIT:
        return Verdict(OVER_A_LIMIT, finished.detail)
    if report is None:
        return early_end(finished.status)
    for test, message in report.failures.items():
        cause = next((cause for cause, pattern in _CAUSES.items() if pattern.match(message)), OTHER_EXCEPTION)
        return Verdict(cause, f"{message} ({test})")
    for test in tests:
        if test not in report.passed:
            return Verdict(EXIT_OR_CRASH, f"the test {test} was skipped, or did not run to its end")
    return Verdict(PASSED)


def _check_presence(suite: PytestSuite) -> None:
    if not os.path.isdir(suite.folder):
        raise FimError(f"The tasks' repository, {suite.folder}, is not there. Put it back, {_BUILD_AGAIN}")
    if not os.path.isfile(suite.command[0]):
        raise FimError(f"The tasks' test program, {suite.command[0]}, is not there. Install it again, {_BUILD_AGAIN}")


def _check_tree(suite: PytestSuite, files: dict[str, bytes], problems: Sequence[Problem]) -> None:
    if tree_hash(files) != suite.tree:
        newest = max(files, key=lambda name: os.path.getmtime(os.path.join(suite.folder, name)), default="gone")
        raise FimError(
            f"{suite.folder} has changed since the tasks were built, so nothing was scored. Its newest file is "
            f"{newest}. Restore its files and remove new ones, {_BUILD_AGAIN}"
        )
    for problem in problems:
        own = own_tests_of(problem)
        source = source_of(files.get(problem.path, b""))
        if not problem.canonical_solution or not source.startswith(problem.canonical_solution, own.start):
            raise FimError(
                f"The canonical_solution of task {problem.task_id!r} is not what {problem.path} has there. Restore "
                f"the problems file, {_BUILD_AGAIN}"
            )
        if not set(numbers_in(own.tests)) <= set(numbers_in(suite.tests)):
            raise FimError(f"Task {problem.task_id!r} names tests that its suite lacks. Restore the problems file.")


def _check_baseline(suite: PytestSuite, baseline: PytestReport) -> None:
    tests = sorted(baseline.collected)
    if collected_hash(baseline) != suite.collected or max(numbers_in(suite.tests)) >= len(tests):
        cause = next((f" ({name}: {message})" for name, message in baseline.failures.items() if name not in tests), "")
        raise FimError(
            f"`{shlex.join(suite.command)}` collects other tests than when the tasks were built{cause}, so nothing was "
            f"scored. Restore its packages, {_BUILD_AGAIN}"
        )
    broken = [tests[number] for number in numbers_in(suite.tests) if tests[number] not in baseline.passed]
    if broken:
        raise FimError(
            f"{len(broken):,} test(s) that passed when the tasks were built do not pass on the unchanged files, so "
            f"nothing was scored. The first is {broken[0]}: {baseline.failures.get(broken[0], 'it was skipped')}. "
            f"{SANDBOX_NOTE} Restore the environment, {_BUILD_AGAIN}"
        )
