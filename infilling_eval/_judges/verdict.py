"""A verdict, and the words that results files give it."""

import re
import signal
from typing import NamedTuple

# The causes.
PASSED = "passed"
WRONG_ANSWER = "wrong answer"
SYNTAX_ERROR = "syntax error"
COMPILE_ERROR = "compile error"
TIMED_OUT = "timed out"
OVER_A_LIMIT = "over a limit"
DENIED = "denied"
EXIT_OR_CRASH = "exit or crash"
OTHER_EXCEPTION = "other exception"
FAILURES = (WRONG_ANSWER, SYNTAX_ERROR, COMPILE_ERROR, TIMED_OUT, OVER_A_LIMIT, DENIED, EXIT_OR_CRASH, OTHER_EXCEPTION)


class Verdict(NamedTuple):
    cause: str
    detail: str = ""  # what went wrong, for a person to read

    @property
    def passed(self) -> bool:
        return self.cause == PASSED

    def words(self) -> str:
        """The `result` of a results file."""
        if self.cause == TIMED_OUT and self.detail:
            return f"{TIMED_OUT}: {self.detail}"
        if self.cause in (PASSED, TIMED_OUT):
            return self.cause
        return f"failed: {self.detail}"


def early_end(status: int) -> Verdict:
    """`status` is the exit status, or minus the signal's number."""
    if status >= 0:
        return Verdict(EXIT_OR_CRASH, f"the program exited with status {status} before its tests ended")
    return Verdict(EXIT_OR_CRASH, f"the program was ended by {signal_name(-status)}")


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


# The first pattern that matches. The last alternatives of the first two are the reference harness's wording.
_STORED_WORDS = {
    WRONG_ANSWER: re.compile(r"failed: (wrong answer: |AssertionError\b|$)"),
    SYNTAX_ERROR: re.compile(r"failed: ((Syntax|Indentation|Tab)Error\b|.*\(<string>, line \d+\)$)"),
    COMPILE_ERROR: re.compile("failed: compile error: "),
    TIMED_OUT: re.compile("timed out"),
    OVER_A_LIMIT: re.compile(r"failed: (\w*MemoryError\b|the \w+ passed the limit|OSError: \[Errno 27\])"),
    DENIED: re.compile(r"failed: PermissionError\b"),
    EXIT_OR_CRASH: re.compile(r"failed: (SystemExit\b|the program (exited|was ended))"),
}


def stored_cause(words: str) -> str:
    """The cause of a verdict that was stored without one, by release 0.1.0 or by the reference harness."""
    if words == PASSED:
        return PASSED
    for cause, pattern in _STORED_WORDS.items():
        if pattern.match(words):
            return cause
    return OTHER_EXCEPTION
