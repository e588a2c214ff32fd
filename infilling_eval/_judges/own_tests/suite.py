"""What the judge and `build` need of a repository's tests, however they are run."""

import hashlib
import shlex
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from fim._base.errors import FimError
from infilling_eval._judges.own_tests.repository import Repository
from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import OwnTests, SuiteRecord
from infilling_eval._sandbox.protocol import EXITED, Finished

SANDBOX_NOTE = (
    "Tests run in a sandbox, with no network, no services and none of your environment variables, "
    "and cannot make links or change file modes. "
    "They see only the toolchain with its packages, and the repository's code and tracked files: `git add` any other."
)
BUILD_AGAIN = "or run `fim-eval build` again and generate new samples."

SUITE_SECONDS = 3600.0  # for a run on the unchanged files
SLOWDOWN = 4  # a sample may take this many times as long as the reference, and --timeout more

_OUTPUT_SHOWN = 600  # characters


class Survey(NamedTuple):
    """What several runs on the unchanged files show."""

    record: SuiteRecord
    found: int  # tests that have names
    passing: int  # in every run
    failing: dict[str, str]  # the message of each test
    flaky: list[str]
    lines: dict[str, set[int]]  # those that a middle may start in, by path
    lines_in_words: str  # which lines those are


class Suite(Protocol):
    """A repository's tests. `build` starts with `survey`, and scoring with `check`."""

    def survey(self) -> Survey:
        """Finds the tests that can be relied on, and the lines that they may check."""

    def tests_for(self, path: str, start: int, stop: int) -> str | None:
        """Returns the numbers of the tests to run for these characters of a file, or None if they suit no task."""

    def check(self, record: SuiteRecord) -> dict[str, str]:
        """Proves that the recorded tests still pass, and returns the versions of what runs them."""

    def verdict(self, own: OwnTests, path: str, middle: str, completion: str, worker: int) -> Verdict:
        """Runs a task's tests on a new copy, with the completion in place of the middle."""


def names_hash(tests: Iterable[str]) -> str:
    return hashlib.sha256(ascii(sorted(tests)).encode()).hexdigest()[:16]


def record_of(repository: Repository, names: Iterable[str], passing: str) -> SuiteRecord:
    """Returns the record of a suite with these tests, of which `passing` has the numbers of those that pass."""
    return SuiteRecord(repository.folder, repository.command, repository.tree_hash(), names_hash(names), passing)


def no_test_passes(repository: Repository, finished: Finished, reason: str = "") -> FimError:
    ending = (
        f"with status {finished.status}" if finished.outcome == EXITED else f"as {finished.detail or 'it timed out'}"
    )
    reason = f"The first reason given: {reason}\n" if reason else ""
    return FimError(
        f"No test of {repository.folder} passes: `{shlex.join(repository.command)}` ended {ending}. {SANDBOX_NOTE} "
        f"Check the command, its environment and --memory. {reason}Its last output was:\n{last_output(finished)}"
    )


def last_output(finished: Finished) -> str:
    return (finished.stdout + finished.stderr).decode(errors="replace").strip()[-_OUTPUT_SHOWN:]


def other_tests(record: SuiteRecord, cause: str) -> FimError:
    return FimError(
        f"`{shlex.join(record.command)}` finds other tests than when the tasks were built{cause}, so nothing was "
        f"scored. Restore its packages, {BUILD_AGAIN}"
    )


def broken_tests(failures: dict[str, str]) -> FimError:
    test, message = next(iter(failures.items()))
    return FimError(
        f"{len(failures):,} test(s) that passed when the tasks were built do not pass on the unchanged files, so "
        f"nothing was scored. The first is {test}: {message}. {SANDBOX_NOTE} If that test is flaky, "
        f"run this again. Otherwise restore the environment, {BUILD_AGAIN}"
    )
