"""Reading which tests passed and which failed, and why, from what a test runner printed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from infilling_eval._judges.toolchain import LONGEST_DETAIL


class _Format(NamedTuple):
    """The lines that name a test. Each pattern has the group `name`."""

    passed: str
    failed: str


_FORMATS = {
    "TAP, as from node --test": _Format(
        r"ok \d+ (?:- )?(?!.*# (?:SKIP|TODO|skip|todo))(?P<name>.+)",
        r"not ok \d+ (?:- )?(?!.*# (?:TODO|todo))(?P<name>.+)",
    ),
    "go test": _Format(r"--- PASS: (?P<name>.+)", r"--- FAIL: (?P<name>.+)"),
    "cargo test": _Format(r"test (?P<name>.+) \.\.\. ok", r"test (?P<name>.+) \.\.\. FAILED"),
    "unittest -v": _Format(r"(?P<name>.+) \.\.\. ok", r"(?P<name>.+) \.\.\. (?:FAIL|ERROR)"),
    "pytest -v": _Format(r"(?P<name>\S+::.+) PASSED.*", r"(?P<name>\S+::.+) (?:FAILED|ERROR).*"),
    "ctest": _Format(r".*Test +#\d+: (?P<name>\S+) \.* +Passed.*", r".*Test +#\d+: (?P<name>\S+) \.*\*\*\*(?!Skip).*"),
    "GoogleTest": _Format(r"\[ +OK \] (?P<name>.+)", r"\[ +FAILED +\] (?P<name>\S+\.\S+).*"),
    "Jest, Mocha, Vitest": _Format(r"[✓✔] (?P<name>.+)", r"(?:[✕✖✗×]|\d+\)) (?!failing tests:)(?P<name>.+)"),
}
_PASSED = [re.compile(each.passed) for each in _FORMATS.values()]
_FAILED = [re.compile(each.failed) for each in _FORMATS.values()]
# A summary of the tests that passed.
_COUNT = re.compile(
    r"\b[1-9]\d* (?:tests? )?(?:passed|passing)\b|\bpass(?:ed)?:? +[1-9]\d*|\bRan [1-9]\d* tests?|^OK\b.*"
    r"|\bTests run: [1-9][\d\w:, ]*?Skipped: \d+|\b[1-9]\d* examples?, .*",
    re.IGNORECASE,
)

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Parts of a name that differ between runs: its time, and the line of one of Rust's documentation tests.
_CHANGING = re.compile(r" ?\(?\b\d+(?:\.\d+)? ?m?s\)?$| # time=.*| \(line \d+\)")
_LONGEST_LINE = 1000  # characters; the rest is not read

_COMPILE_ERROR = re.compile(
    r"\S+\.go:\d+:\d+: .+|error(?:\[E\d+\])?: (?!\d+ target|(?:doc)?test failed|['\"|`]).+|.*\berror TS\d+: .+"
    r"|\S+:\d+(?::\d+)?: (?:fatal )?error: .+|(?:# |E +)?(?:Syntax|Indentation)Error: .+"
)
_REASON = re.compile(r"\S+_test\.go:\d+: .+|panic: .+|.*panicked at .+|error: .+|(?:# |E +)?\w*(?:Error|Exception)\b.*")
_BEGUN = re.compile(
    r"(?!(?:not )?ok \d|[#✓✔]|---).+? \.\.\.(?= |$)"
)  # unittest's and Cargo's line, before the test has run
_ENDED = re.compile(r"(?:ok|FAIL|FAILED|ERROR|\b(?:skipped|ignored)\b.*|expected failure)$")
_CONTINUES = (":", "|-")  # a reason that ends so goes on in the next line


class Output:
    """One run's output. Tests with the same name are told apart by a number."""

    def __init__(self, text: str) -> None:
        self.lines = [line[:_LONGEST_LINE].strip() for line in _COLOUR.sub("", text).split("\n")]
        reports = list(_rejoined(self.lines))
        self.passed = set(_numbered(filter(None, (_name_in(line, _PASSED) for line in reports))))
        self.failed = list(dict.fromkeys(filter(None, (_name_in(line, _FAILED) for line in reports))))
        self.counts = set(_numbered(count for line in self.lines for count in _COUNT.findall(line)))

    def compile_error(self, usual: "Output") -> str | None:
        """Returns the first of a compiler's errors that the usual output does not have."""
        return next((line for _number, line in self._new_lines(usual) if _COMPILE_ERROR.fullmatch(line)), None)

    def reason(self, usual: "Output | None" = None) -> str:
        """Returns the first message of a failure that the usual output does not have, or ""."""
        for number, line in self._new_lines(usual):
            if _REASON.fullmatch(line):
                if line.endswith(_CONTINUES):
                    line = " ".join([line.removesuffix(" |-"), *self.lines[number + 1 : number + 2]])
                return line.removeprefix("# ").removeprefix("error: ")[:LONGEST_DETAIL]
        return ""

    def _new_lines(self, usual: "Output | None") -> list[tuple[int, str]]:
        known = set(usual.lines) if usual else set()
        return [(number, line) for number, line in enumerate(self.lines) if line not in known]


def _rejoined(lines: Iterable[str]) -> Iterator[str]:
    """Yields the lines, with a test's name put before its result where the test's own output has parted them."""
    name = None
    for line in lines:
        if begun := _BEGUN.match(line):
            name = begun[0]
        ended = _ENDED.search(line) if name else None
        if ended and (begun or ended.start() == 0 or ended[0] == "ok"):
            yield f"{name} {ended[0]}"
            name = None
        else:
            yield line


def _name_in(line: str, patterns: list[re.Pattern[str]]) -> str | None:
    for pattern in patterns:
        if match := pattern.fullmatch(line):
            return _CHANGING.sub("", match["name"])
    return None


def _numbered(names: Iterable[str]) -> list[str]:
    return [
        name if copy == 0 else f"{name} #{copy + 1}" for name, count in Counter(names).items() for copy in range(count)
    ]
