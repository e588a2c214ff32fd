"""The interface between the executor and a judge, which runs one kind of tests."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from infilling_eval._judges.plus import Suite
from infilling_eval._judges.python import Rules
from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import Problem

DEFAULT_TIMEOUT = 3.0

LeftOut = dict[str, list[str]]  # the ids of tasks that cannot be scored, by the reason


class Job(NamedTuple):
    """One post-processed completion to run."""

    problem: Problem
    completion: str
    key: bytes = b""  # of its program, in the journal
    must_build: bool = False  # even where its benchmark passes it for being the reference
    timeout: float | None = None  # in place of the run's limit


class JudgeConfig(NamedTuple):
    isolation: str
    memory: int  # bytes for each sample
    timeout: float | None  # seconds for each sample, or None to scale it from the reference solution's time
    workers: int
    rules: Rules
    suite: Suite | None  # the tests of HumanEval+, if they are asked for


class Judge(Protocol):
    details: dict[str, Any]  # the confinement in force; it is stored with the results
    versions: dict[str, str]  # of its tools and libraries, by name; they are stored too

    def verdict(self, job: Job, worker: int) -> Verdict:
        """Runs a job in that worker's sandbox. Several threads call it, each as another worker.

        A broken sandbox is never a verdict: it raises FimError.
        """


class JudgeKind(NamedTuple):
    """An entry of `registry.JUDGES`.

    Attributes:
        start: Starts a judge for problems in one language, and proves that it works. The stack ends it. Returns the
            judge, or None if no task can run here, and the tasks that cannot.
        fingerprint: Returns all of a job that decides its verdict. Jobs with one fingerprint are run once.
    """

    start: Callable[[Sequence[Problem], JudgeConfig, contextlib.ExitStack], tuple[Judge | None, LeftOut]]
    fingerprint: Callable[[Job, Rules], str]
