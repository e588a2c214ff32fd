"""What a judge needs from a programming language."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import Problem


class Trial(NamedTuple):
    """One run of one program."""

    verdict: Verdict
    seconds: float


class Runner(Protocol):
    """Runs programs, confined. If it cannot, it raises FimError: that is never a verdict."""

    # The `memory` limit in force, and whatever else a verdict depends on. It is stored with the results.
    details: dict[str, Any]

    def run(self, program: str, limit: float, worker: int) -> Trial:
        """Called from several threads, each with a worker's number of its own."""

    def close(self) -> None: ...


class Language(NamedTuple):
    program: Callable[[Problem, str], str]  # the whole source for a completion, with its tests
    start: Callable[[str, int, int], Runner]  # given the isolation, the memory limit and the number of workers
    # Whether a program may rightly take far longer than the reference, and so keeps the full time limit.
    is_slow_to_start: Callable[[str], bool] = lambda program: False
