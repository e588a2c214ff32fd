"""Any test command but pytest, which runs whole. A sample passes if the output shows each reliable test as passed."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from fim._base.errors import FimError
from fim._base.terminal import start_stage
from infilling_eval._judges.own_tests.environment import COPY
from infilling_eval._judges.own_tests.output import Output
from infilling_eval._judges.own_tests.repository import CODE, Repository
from infilling_eval._judges.own_tests.suite import (
    SANDBOX_NOTE,
    SLOWDOWN,
    SUITE_SECONDS,
    Survey,
    broken_tests,
    last_output,
    names_hash,
    no_test_passes,
    other_tests,
    record_of,
)
from infilling_eval._judges.toolchain import broken_limit, compile_error
from infilling_eval._judges.verdict import EXIT_OR_CRASH, PASSED, WRONG_ANSWER, Verdict
from infilling_eval._records import OwnTests, SuiteRecord, as_ranges
from infilling_eval._sandbox.protocol import EXITED, Finished

_FURTHER_RUNS = 2  # of a survey, to find flaky tests
_MOST_BY_CHANCE = 3  # tests that fail in one run, for which a sample gets a second

_NOT_UNDER_TEST = re.compile(
    r"(^|/)(tests?|__tests__|spec|testdata|examples?|bench|benches|benchmarks?|docs?|scripts|vendor|node_modules)/"
    r"|(^|/)(test_[^/]*|tests?|conftest|[^/]*[._-](test|tests|spec|config|d)|[^/]*Tests?)\.\w+$"
)
_RUST_TESTS = re.compile(r"^#\[cfg\(test\)\]\s*mod \w+ \{.*?^\}", re.MULTILINE | re.DOTALL)
_COMMENT = ("//", "/*", "* ", "# ")


class _Run(NamedTuple):
    finished: Finished
    output: Output


class CommandSuite:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._warm_workers: set[int] = set()
        advance = start_stage("the suite", 2)
        self._cold = self._warm_up(0)
        advance()
        self._baseline = self._run_unchanged(0)
        advance()
        self._reliable: set[str] = set()  # the tests and counts that a sample's output must show

    def survey(self) -> Survey:
        repository = self._repository
        runs = [self._cold, self._baseline, *(self._run_unchanged(0) for _ in range(_FURTHER_RUNS))]
        succeeds = all(run.finished.succeeded for run in runs)
        names = [run.output.passed for run in runs]
        flaky = set.union(*names) - set.intersection(*names)
        failing = set() if succeeds else {test for run in runs for test in run.output.failed} - flaky
        passed = [_passed_in(run, succeeds) for run in runs]
        left_out = failing | (set.union(*passed) - set.intersection(*passed))
        self._reliable = set.intersection(*passed) - left_out  # a test that passes may share a failing one's name
        if not self._reliable or not (succeeds or failing or flaky):
            raise FimError(
                f"`{shlex.join(repository.command)}` fails on the unchanged files, and does not name the tests that "
                f"pass and those that fail. Give it its verbose flag, or leave out what fails. {SANDBOX_NOTE} Its last "
                f"output was:\n{last_output(self._baseline.finished)}"
            )
        passing = len(self._reliable & self._baseline.output.passed)
        reason = self._baseline.output.reason()
        record = record_of(repository, self._reliable, as_ranges(range(len(self._reliable))))
        return Survey(
            record=msgspec.structs.replace(record, left_out=tuple(sorted(left_out)), succeeds=succeeds),
            found=passing + len(flaky) + len(failing),
            passing=passing,
            failing={test: reason if len(failing) == 1 else "" for test in sorted(failing)},
            flaky=sorted(flaky),
            lines=dict(self._lines_of_code()),
            lines_in_words="of code outside the tests",
        )

    def tests_for(self, path: str, start: int, stop: int) -> str | None:
        source = self._repository.source(path)
        reaches_the_tests = any(start < tests.end() and tests.start() < stop for tests in _RUST_TESTS.finditer(source))
        return None if reaches_the_tests else as_ranges(range(len(self._reliable)))

    def check(self, record: SuiteRecord) -> dict[str, str]:
        runs = [self._cold, self._baseline]
        passed = [_passed_in(run, record.succeeds) for run in runs]
        self._reliable = set.intersection(*passed) - set(record.left_out)
        for run in runs:
            broken = [test for test in run.output.failed if test not in record.left_out]
            if broken and not run.finished.succeeded:
                raise broken_tests(dict.fromkeys(broken, run.output.reason() or "it failed"))
            if not run.finished.succeeded and record.succeeds:
                raise other_tests(record, f", or fails after them ({last_output(run.finished)})")
        if names_hash(self._reliable) != record.names:
            raise other_tests(record, "")
        return {shlex.join(record.command): f"packages {self._repository.environment.packages_hash()}"}

    def verdict(self, own: OwnTests, path: str, middle: str, completion: str, worker: int) -> Verdict:
        if worker not in self._warm_workers:
            self._warm_up(worker)
        original = self._repository.source(path)
        text = original[: own.start] + completion + original[own.start + len(middle) :]
        # A sample may have to build again all that the first run built.
        limit = self._repository.timeout + self._cold.finished.seconds + SLOWDOWN * self._baseline.finished.seconds
        changes = {f"{COPY}/{path}": text.encode(errors="surrogatepass")}
        run = self._run(worker, changes, limit)
        verdict = self._verdict(run, own.suite)
        # Every test runs, so a flaky one that the survey missed would fail right samples that it never reaches.
        if verdict.cause == WRONG_ANSWER and len(set(run.output.failed) - set(own.suite.left_out)) <= _MOST_BY_CHANCE:
            return self._verdict(self._run(worker, changes, limit), own.suite)
        return verdict

    def _verdict(self, run: _Run, record: SuiteRecord) -> Verdict:
        if over := broken_limit(run.finished):
            return over
        missing = sorted(self._reliable - _passed_in(run, record.succeeds))
        if not missing and (run.finished.succeeded or not record.succeeds):
            return Verdict(PASSED)
        usual = self._baseline.output
        if message := run.output.compile_error(usual):
            return compile_error(message)
        reason = run.output.reason(usual)
        for test in run.output.failed:
            if test not in record.left_out and test not in usual.failed:
                return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: {reason or 'a test failed'} ({test})")
        if not run.finished.succeeded and not usual.passed:  # the output names no tests
            return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: {reason or 'a test failed'}")
        lacking = f", and did not report `{missing[0]}` as passed" if missing else ""
        return Verdict(EXIT_OR_CRASH, f"the command ended with status {run.finished.status}{lacking}. {reason}".strip())

    def _lines_of_code(self) -> Iterator[tuple[str, set[int]]]:
        for path in self._repository.files:
            if path.endswith(CODE) and not _NOT_UNDER_TEST.search(path):
                source = _RUST_TESTS.sub(lambda tests: "\n" * tests[0].count("\n"), self._repository.source(path))
                lines = enumerate(map(str.strip, source.split("\n")), 1)
                yield path, {number for number, line in lines if line and not line.startswith(_COMMENT)}

    def _warm_up(self, worker: int) -> _Run:
        """Runs the unchanged files, and keeps the build cache, in which no sample has a part."""
        run = self._run_unchanged(worker)
        self._repository.keep_cache(worker)
        self._warm_workers.add(worker)
        return run

    def _run_unchanged(self, worker: int) -> _Run:
        run = self._run(worker, {}, SUITE_SECONDS)
        if run.finished.outcome == EXITED and (run.output.passed or run.output.counts):
            return run
        if not run.finished.succeeded:
            raise no_test_passes(self._repository, run.finished, run.output.reason())
        raise FimError(
            f"`{shlex.join(self._repository.command)}` does not print which tests passed, or how many, so a sample "
            "that ended it early would pass. Give it its verbose flag, or have it print a line such as `12 passed`. "
            f"Its last output was:\n{last_output(run.finished)}"
        )

    def _run(self, worker: int, changes: Mapping[str, bytes], seconds: float) -> _Run:
        finished = self._repository.run(worker, seconds, changes)
        text = (finished.stdout + b"\n" + finished.stderr).decode(errors="replace")
        return _Run(finished, Output(text.replace(self._repository.scratch(worker), "~")))


def _passed_in(run: _Run, succeeds: bool) -> set[str]:
    """Returns the signs that tests passed. Counts are none where some tests fail, since others may take their place."""
    return run.output.passed | run.output.counts if succeeds else run.output.passed
