"""A verdict in words, and the cause of failure that those words belong to."""

import re
import signal

from infilling_eval._sandbox.protocol import Ending

PASSED, TIMED_OUT = "passed", "timed out"

# The first pattern that matches. The last alternatives of the first two are the reference harness's wording.
_CAUSES = {
    "wrong answer": r"failed: (AssertionError\b|$)",
    "syntax error": r"failed: ((Syntax|Indentation|Tab)Error\b|.*\(<string>, line \d+\)$)",
    "timed out": TIMED_OUT,
    "over a limit": r"failed: (\w*MemoryError\b|the program passed the limit|OSError: \[Errno 27\])",
    "denied": r"failed: PermissionError\b",
    "exit or crash": r"failed: (SystemExit\b|the program (exited|was ended))",
}


def word(ending: Ending, source: str) -> str:
    outcome, detail, _ = ending
    if outcome == "passed":
        return PASSED
    if outcome == "timeout":
        return TIMED_OUT
    if outcome == "died":
        return f"failed: {_death(int(detail))}"
    return f"failed: {_exception(detail, source) if outcome == 'raised' else detail}"


def cause_of(result: str) -> str:
    if result == PASSED:
        return PASSED
    return next((cause for cause, pattern in _CAUSES.items() if re.match(pattern, result)), "other exception")


def _death(status: int) -> str:
    if status >= 0:
        return f"the program exited with status {status} before its tests ended"
    return f"the program was ended by {next((s.name for s in signal.Signals if s == -status), f'signal {-status}')}"


def _exception(detail: str, source: str) -> str:
    number, name, message = (*detail.split("\0", 2), "", "")[:3]
    message = re.sub(r"(?<= at 0x)[0-9a-fA-F]{6,}", "...", message)  # an address differs from run to run
    text = f"{name}: {message}" if message else name
    lines = re.split(r"\r\n?|\n", source)
    if number.isdecimal() and 0 < int(number) <= len(lines):
        text += f" (line {number}: {lines[int(number) - 1].strip()[:200]})"
    return text
