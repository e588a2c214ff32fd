"""A pytest suite, of which a sample runs only the tests that enter its function, with their classes.

A sample that reaches beyond that function runs the whole suite. assets/pytest_plugin.py is the other side.
"""

import ast
import functools
import json
import os
import re
import shlex
import sys
import threading
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import msgspec

from fim._base.errors import FimError
from fim._base.terminal import start_stage
from infilling_eval._judges.own_tests.environment import COPY
from infilling_eval._judges.own_tests.repository import Repository
from infilling_eval._judges.own_tests.suite import (
    SLOWDOWN,
    SUITE_SECONDS,
    Survey,
    broken_tests,
    names_hash,
    no_test_passes,
    other_tests,
    record_of,
)
from infilling_eval._judges.toolchain import broken_limit
from infilling_eval._judges.verdict import (
    DENIED,
    EXIT_OR_CRASH,
    OTHER_EXCEPTION,
    OVER_A_LIMIT,
    PASSED,
    SYNTAX_ERROR,
    WRONG_ANSWER,
    Verdict,
    early_end,
)
from infilling_eval._records import OwnTests, SuiteRecord, as_ranges, numbers_in
from infilling_eval._sandbox.protocol import EXITED, Finished

_PLUGIN = Path(__file__).parents[1].joinpath("assets", "pytest_plugin.py").read_bytes()
_SHARED = -1  # in `_Report.lines`, in place of a test's number: at import, or in a fixture that tests share
_SECONDS_PER_TEST = 0.001  # pytest's own
_TEST_FOLDERS = {"test", "tests"}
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


class _Report(msgspec.Struct):
    """What the plugin writes at the end of a session."""

    collected: list[str]  # the tests' ids, in the order of this session
    passed: dict[str, float]  # their seconds
    failures: dict[str, str]  # the message of each test, or of each file that could not be collected
    files: dict[str, str]  # the path of each of those tests and files
    test_modules: list[str]  # the paths with more than doctests
    lines: dict[str, dict[int, list[int]]]  # by file and line, the places in `collected` of the tests that ran it
    python: str
    pytest: str


class _Session(NamedTuple):
    finished: Finished
    report: _Report | None  # None if pytest did not reach its end


class _WarmUp(NamedTuple):
    bytecode: dict[str, bytes]  # by path from the scratch folder
    seconds: float


class PytestSuite:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._warm_ups: dict[int, _WarmUp] = {}  # by worker, since bytecode holds the path of the worker's copy
        self._baseline = self._run_unchanged()
        self._tests = sorted(self._baseline.collected)  # by number; sorted, since a plugin may shuffle them
        self._numbers = {test: number for number, test in enumerate(self._tests)}

    def survey(self) -> Survey:
        repository, first, traced = self._repository, self._baseline, self._traced
        if sorted(traced.collected) != self._tests:
            raise FimError("The tests have other ids in each run. Give their parameters fixed ids, or deselect them.")
        lines = dict(self._lines_in_functions())
        if not lines:
            raise FimError(
                f"The tests that pass run no function of {repository.folder} outside the tests themselves. They may "
                "import an installed copy, or run the code only in other processes. Install the package with "
                "`pip install -e`."
            )
        flaky = (first.passed.keys() | traced.passed.keys()) - self._reliable
        failures = traced.failures | first.failures
        return Survey(
            record=record_of(repository, self._tests, self._numbered(self._reliable)),
            found=len(self._tests),
            passing=len(self._reliable),
            failing={test: message for test, message in sorted(failures.items()) if test not in flaky},
            flaky=sorted(flaky),
            lines=lines,
            lines_in_words="in functions that they run",
        )

    def tests_for(self, path: str, start: int, stop: int) -> str | None:
        function = _function_around(self._repository.source(path), start, stop)
        if function is None:
            return None
        lines = self._traced.lines[path]
        places = {place for line in range(function.first, function.last + 1) for place in lines.get(line, ())}
        if _SHARED in places:
            return self._numbered(self._reliable)
        tests = {self._traced.collected[place] for place in places} & self._reliable
        classes = {_class_of(test) for test in tests} - {None}  # their other tests may check what these have stored
        return self._numbered(tests | {test for test in self._reliable if _class_of(test) in classes})

    def check(self, record: SuiteRecord) -> dict[str, str]:
        baseline = self._baseline
        if names_hash(self._tests) != record.names or max(numbers_in(record.tests)) >= len(self._tests):
            causes = (
                f" ({name}: {message})" for name, message in baseline.failures.items() if name not in self._numbers
            )
            raise other_tests(record, next(causes, ""))
        broken = [test for test in self._named(record.tests) if test not in baseline.passed]
        if broken:
            raise broken_tests({test: baseline.failures.get(test, "it was skipped") for test in broken})
        packages = self._repository.environment.packages_hash()
        return {shlex.join(record.command): f"{baseline.pytest} on Python {baseline.python}, packages {packages}"}

    def verdict(self, own: OwnTests, path: str, middle: str, completion: str, worker: int) -> Verdict:
        original = self._repository.source(path)
        stop = own.start + len(middle)
        text = original[: own.start] + completion + original[stop:]
        try:
            functions = functions_in(text)
        except SyntaxError as error:
            if self._baseline.python == f"{sys.version_info.major}.{sys.version_info.minor}":
                return Verdict(SYNTAX_ERROR, f"{type(error).__name__}: {error.msg} ({path}, line {error.lineno})")
            functions = []

        function = _function_around(original, own.start, stop)
        added_lines = text.count("\n") - original.count("\n")
        stays_within = function is not None and any(
            (each.definition, each.last) == (function.definition, function.last + added_lines) for each in functions
        )
        tests = self._named(own.tests if stays_within else own.suite.tests)
        return _verdict(self._run_changed(worker, path, text, tests), tests)

    @functools.cached_property
    def _traced(self) -> _Report:
        return self._run_unchanged(traces=True)

    @functools.cached_property
    def _reliable(self) -> set[str]:
        """The tests that pass in every run, and need none of the others, which will not run for a sample."""
        tests = self._baseline.passed.keys() & self._traced.passed.keys()
        while (passed := self._run_unchanged(sorted(tests)).passed.keys() & tests) != tests:
            tests = passed
        return tests

    def _named(self, numbers: str) -> list[str]:
        return [self._tests[number] for number in numbers_in(numbers)]

    def _numbered(self, tests: Collection[str]) -> str:
        return as_ranges(self._numbers[test] for test in tests)

    def _lines_in_functions(self) -> Iterator[tuple[str, set[int]]]:
        """Yields each file other than the tests' own, with the lines of its functions that a reliable test ran."""
        report = self._traced
        reliable = {place for place, test in enumerate(report.collected) if test in self._reliable}
        for path, lines in report.lines.items():
            parts = PurePosixPath(path).parts
            if path in report.test_modules or parts[-1] == "conftest.py" or _TEST_FOLDERS.intersection(parts):
                continue
            try:
                functions = functions_in(self._repository.files.get(path, b"").decode("utf-8-sig"))
            except (SyntaxError, UnicodeDecodeError):
                continue
            bodies = {line for function in functions for line in range(function.first, function.last + 1)}
            covered = {line for line in bodies if not reliable.isdisjoint(lines.get(line, ()))}
            if covered:
                yield path, covered

    def _run_unchanged(self, tests: Sequence[str] | None = None, *, traces: bool = False) -> _Report:
        """Runs these tests, or all. With `traces`, the report has the lines that each ran."""
        advance = start_stage("the suite", 1)
        finished, report = self._run(0, {}, SUITE_SECONDS, tests=tests, traces=traces)
        advance()
        if report is None or not report.passed:
            raise no_test_passes(self._repository, finished)
        return report

    def _run_changed(self, worker: int, path: str, text: str, tests: list[str]) -> _Session:
        """Runs tests up to the first failure, with `text` in place of one file's."""
        if worker not in self._warm_ups:
            self._warm_ups[worker] = self._warm_up(worker)
        bytecode, start_seconds = self._warm_ups[worker]
        changes = bytecode | {f"{COPY}/{path}": text.encode(errors="surrogatepass")}
        usual = start_seconds + sum(self._baseline.passed[test] + _SECONDS_PER_TEST for test in tests)
        files = self._baseline.files
        unwanted_files = set(files.values()) - {files[test] for test in tests} - {""}
        limit = self._repository.timeout + SLOWDOWN * usual
        return self._run(worker, changes, limit, tests=tests, unwanted_files=unwanted_files, stops_at_failure=True)

    def _warm_up(self, worker: int) -> _WarmUp:
        """Imports the unchanged tests and runs none. No sample has a part in the bytecode that this leaves."""
        finished, _report = self._run(worker, {}, SUITE_SECONDS, tests=[])
        scratch = Path(self._repository.scratch(worker))
        files = scratch.rglob("__pycache__/*.pyc")
        return _WarmUp({str(file.relative_to(scratch)): file.read_bytes() for file in files}, finished.seconds)

    def _run(
        self,
        worker: int,
        changes: Mapping[str, bytes],
        seconds: float,
        *,
        tests: Sequence[str] | None,
        unwanted_files: Collection[str] = (),
        traces: bool = False,
        stops_at_failure: bool = False,
    ) -> _Session:
        request = {
            "tests": tests,
            "unwanted_files": list(unwanted_files),
            "traces": traces,
            "stops_at_failure": stops_at_failure,
        }
        files = {**changes, "plugin/fim_eval_plugin.py": _PLUGIN, "plugin/request.json": json.dumps(request).encode()}
        scratch = self._repository.scratch(worker)
        import_path = [*self._repository.environment.import_path(scratch), os.path.join(scratch, "plugin")]
        variables = {"PYTHONPATH": os.pathsep.join(import_path), "PYTEST_PLUGINS": "fim_eval_plugin"}
        finished = self._repository.run(worker, seconds, files, variables)
        return _Session(finished, _read_report(scratch) if finished.outcome == EXITED else None)


def functions_in(source: str) -> list[Function]:
    """Returns a file's outermost functions and methods. Raises SyntaxError if this Python cannot parse it."""
    with _PARSING, warnings.catch_warnings(action="ignore"):
        try:
            return list(_functions_below(ast.parse(source)))
        except (ValueError, RecursionError, MemoryError) as error:
            raise SyntaxError(str(error)) from None


def _functions_below(node: ast.AST) -> Iterator[Function]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef):
            yield Function(child.lineno, child.body[0].lineno, child.end_lineno or child.lineno)
        elif not isinstance(child, ast.expr):
            yield from _functions_below(child)


_known_functions = functools.lru_cache(maxsize=256)(functions_in)


def _function_around(source: str, start: int, stop: int) -> Function | None:
    """Returns the function whose body holds these characters of a file that is known to parse."""
    middle = source[start:stop].rstrip()
    last = source.count("\n", 0, start) + 1 + middle.count("\n")
    first = last - middle.lstrip().count("\n")  # a middle may open with the newline of the line before
    return next(
        (each for each in _known_functions(source) if each.definition < each.first <= first and last <= each.last), None
    )


def _class_of(test: str) -> str | None:
    match = re.match(r".*?::\w+(?=::)", test.partition("[")[0])
    return match[0] if match else None


def _read_report(scratch: str) -> _Report | None:
    path = Path(scratch, "plugin", "report.json")
    try:
        text = path.read_text().replace(scratch, "~")  # the folder's name differs from run to run
        return msgspec.convert(json.loads(text), _Report, str_keys=True)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError):
        return None


def _verdict(session: _Session, tests: Sequence[str]) -> Verdict:
    finished, report = session
    if report is None:
        return broken_limit(finished) or early_end(finished.status)
    for test, message in report.failures.items():
        cause = next((cause for cause, pattern in _CAUSES.items() if pattern.match(message)), OTHER_EXCEPTION)
        return Verdict(cause, f"{message} ({test})")
    for test in tests:
        if test not in report.passed:
            return Verdict(EXIT_OR_CRASH, f"the test {test} was skipped, or did not run to its end")
    return Verdict(PASSED)
