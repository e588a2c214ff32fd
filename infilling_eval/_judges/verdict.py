"""A sample's verdict, and the errors for a sandbox that fails, which is never a verdict."""

import re
import signal
import sys
import tempfile
from typing import NamedTuple

from fim._base.errors import FimError
from infilling_eval._sandbox.client import NoRoom, NoRunsc, SandboxError
from infilling_eval._sandbox.scratch import DISK_LIMIT, ENTRY_LIMIT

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

_NAMESPACES = (
    "Docker's default profile forbids those, as do the sysctl settings user.max_user_namespaces=0 and Ubuntu's "
    "AppArmor restriction, kernel.apparmor_restrict_unprivileged_userns=1."
)


class Verdict(NamedTuple):
    cause: str
    detail: str = ""  # what went wrong, for a person to read

    @property
    def passed(self) -> bool:
        return self.cause == PASSED

    def words(self) -> str:
        """Returns the `result` field of a results file."""
        if self.cause == TIMED_OUT and self.detail:
            return f"{TIMED_OUT}: {self.detail}"
        if self.cause in (PASSED, TIMED_OUT):
            return self.cause
        return f"failed: {self.detail}"


def early_end(status: int) -> Verdict:
    """Returns the verdict of a program that ended before its tests. A negative `status` is a signal's number."""
    if status >= 0:
        return Verdict(EXIT_OR_CRASH, f"the program exited with status {status} before its tests ended")
    return Verdict(EXIT_OR_CRASH, f"the program was ended by {signal_name(-status)}")


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def stored_cause(words: str) -> str:
    """Returns the cause of a verdict that was stored without one, by release 0.1.0 or the reference harness."""
    if words == PASSED:
        return PASSED
    for cause, pattern in _STORED_WORDS.items():
        if pattern.match(words):
            return cause
    return OTHER_EXCEPTION


def no_room() -> FimError:
    return FimError(
        f"No space is left in the temporary folder {tempfile.gettempdir()}, so there is no score: its disk or "
        f"quota must take the samples, and {DISK_LIMIT >> 20} MiB and {ENTRY_LIMIT:,} files for a program that "
        "writes. Free some space or set TMPDIR to another folder, then run the command again to resume."
    )


def no_score(error: SandboxError) -> FimError:
    """Returns the error for a sandbox that broke after it had worked."""
    if isinstance(error, NoRoom):
        return no_room()
    return FimError(f"The sandbox broke, so there is no score: {_sentence(error)} Run the command again to resume.")


def does_not_work(isolation: str, error: SandboxError) -> FimError:
    """Returns the error for a sandbox that fails its self-check, with the remedy."""
    if isinstance(error, NoRoom):
        return no_room()
    title = "gVisor" if isolation == "gvisor" else isolation.title()
    return FimError(
        f"{title} isolation does not work here: {_sentence(error)} Nothing was scored. {_remedy(isolation, error)}"
    )


def _remedy(isolation: str, error: SandboxError) -> str:
    if isolation == "basic":
        return "Check the Python installation and the temporary folder."
    if sys.platform != "linux":
        return "Use --isolation basic, which confines less, preferably inside a container."
    if isinstance(error, NoRunsc):
        return "Install gVisor, which Debian and Ubuntu have as the package runsc, or use --isolation strict."
    if isolation == "gvisor":
        return f"runsc needs ptrace, and root or user namespaces. {_NAMESPACES} Or use --isolation strict."
    return (
        f"It needs Landlock or user namespaces. {_NAMESPACES} Or use --isolation gvisor, or --isolation basic, which "
        "confines less, preferably inside a container."
    )


def _sentence(error: SandboxError) -> str:
    return str(error).removesuffix(".") + "."
