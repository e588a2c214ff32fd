"""A file as lines, with their lengths in tokens, and how many of them stand around a middle.

A prefix and a suffix that are too long lose whole lines, from their far ends.
"""

import bisect
import math
import re
import string
from collections.abc import Callable, Sequence, Set
from typing import NamedTuple, Protocol, TypeVar

import numpy as np
import numpy.typing as npt

from fim._core.draws import Draws, below, happens
from fim._core.families import starcoder_header_size
from fim._core.spans import Cut, line_starts
from fim._filters.near_duplicates import licence_notices
from fim._tokenizers.tokenizer import Tokenizer

_BEYOND_ASCII = 128

_WORD = re.compile(r"\w")

_FULL_SHARE = 0.5  # of the examples; they take all the room that there is
_MIN_ROOM = 128  # tokens; the others take a uniform amount from here up
_PREFIX_PERCENTS = range(65, 86)


class Measure(Protocol):
    """Measures text in tokens."""

    def count(self, text: str) -> int: ...

    def before(self, text: str, offsets: Sequence[int]) -> list[int]:
        """How many of the text's tokens begin before each of these places. A piece alone may take a few more."""


class TokenCounter:
    """Counts tokens with a tokenizer."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def count(self, text: str) -> int:
        return len(self._tokenizer.encode(self._tokenizer.vocabulary.normalise(text)))

    def before(self, text: str, offsets: Sequence[int]) -> list[int]:
        normalised = self._tokenizer.vocabulary.normalise(text)  # seldom of another length, and then only by a little
        starts = np.asarray(self._tokenizer.offsets(self._tokenizer.encode(normalised), spaced=False))
        counts: list[int] = starts.searchsorted(np.asarray(offsets) * len(normalised) // len(text)).tolist()
        return counts


class TokenEstimator:
    """Estimates tokens by a fixed cost per character. docs/benchmarks.md compares that with real vocabularies."""

    def __init__(self) -> None:
        self._eighths = np.full(_BEYOND_ASCII + 1, 6, np.uint8)  # of a token, by code point
        self._eighths[_BEYOND_ASCII] = 12
        costs = {" ": 1, string.ascii_lowercase: 2, string.ascii_uppercase: 4, "\t\r\n": 8, string.digits: 10}
        for characters, eighths in costs.items():
            self._eighths[list(characters.encode())] = eighths

    def count(self, text: str) -> int:
        return math.ceil(int(self._costs(text).sum()) / 8)

    def before(self, text: str, offsets: Sequence[int]) -> list[int]:
        totals = np.concatenate([[0], self._costs(text).cumsum(dtype=np.int64)])
        counts: list[int] = (totals.take(offsets) // 8).tolist()
        return counts

    def _costs(self, text: str) -> npt.NDArray[np.uint8]:
        return self._eighths.take(np.frombuffer(text.encode("utf-32-le"), np.uint32), mode="clip")


class Lines:
    """A file's lines, each with its place in characters and in tokens.

    A *boundary* is the start of a line, or the end of the text. Line n lies between boundaries n and n + 1.
    """

    def __init__(self, text: str, language: str | None, measure: Measure, most_tokens: int) -> None:
        """No middle starts in a line of over `most_tokens`."""
        self.text = text
        self.language = language
        self._measure = measure
        self.starts = line_starts(text, 0, len(text))  # by boundary
        self.tokens = measure.before(text, self.starts)  # by boundary
        self.count = len(self.starts) - 1
        self.top = 1 if starcoder_header_size(text) else 0  # no pair reaches above this boundary
        self.barred: set[int] = set()  # no middle takes from these
        for start, stop in licence_notices(text):
            self.barred.update(range(self.line_at(start), self.line_at(stop - 1) + 1))
        # Those at which a middle may start.
        self.worthwhile = [
            line
            for line in range(self.top, self.count)
            if _WORD.search(text, self.starts[line], self.starts[line + 1])
            and line not in self.barred
            and self.tokens[line + 1] - self.tokens[line] <= most_tokens
        ]

    def keep_middles_within(self, allowed: Set[int]) -> None:
        self.barred.update(line for line in range(self.count) if line not in allowed)
        self.worthwhile = [line for line in self.worthwhile if line in allowed]

    def line_at(self, offset: int) -> int:
        return bisect.bisect_right(self.starts, offset) - 1

    def content(self, line: int) -> str:
        """Returns a line without its line end."""
        return self.text[self.starts[line] : self.starts[line + 1]].removesuffix("\n")

    def indent(self, line: int) -> int:
        content = self.content(line)
        return len(content) - len(content.lstrip())

    def end(self, line: int) -> int:
        """Returns the offset at which a line's line end starts."""
        return self.starts[line] + len(self.content(line))

    def token_starts(self, line: int) -> list[int]:
        """Returns the offsets within a line at which a token starts, and before which stands no space."""
        text = "\n" + self.content(line)  # a token may hold the newline and the indentation
        counts = self._measure.before(text, range(len(text) + 1))
        places = (place for place in range(1, len(text)) if counts[place + 1] > counts[place])
        return [self.starts[line] + place - 1 for place in places if not text[place - 1].isspace()]

    def is_closed(self, line: int) -> bool:
        """Returns whether a line has a line end, which only the last may lack."""
        return self.end(line) < self.starts[line + 1]

    def furthest_after(self, boundary: int, tokens: int) -> int:
        """The last boundary that is at most so many tokens after this one."""
        return max(boundary, bisect.bisect_right(self.tokens, self.tokens[boundary] + tokens) - 1)

    def furthest_before(self, boundary: int, tokens: int) -> int:
        return min(boundary, bisect.bisect_left(self.tokens, self.tokens[boundary] - tokens, lo=self.top))


class _Window(NamedTuple):
    """The lines between two boundaries."""

    start: int
    stop: int


def own_lines(lines: Lines, cut: Cut) -> _Window:
    """The lines that the middle touches, and the one in which its suffix starts. No example has less."""
    return _Window(lines.line_at(min(cut.start, len(lines.text) - 1)), min(lines.line_at(cut.stop) + 1, lines.count))


def drawn_room(room: int, draws: Draws) -> int:
    """Draws how much of the room an example takes, since editors send anything from twenty lines to all of it."""
    if room <= _MIN_ROOM or happens(draws.apply, _FULL_SHARE):
        return room
    return _MIN_ROOM + below(draws.first, room - _MIN_ROOM + 1)


def sides(lines: Lines, cut: Cut, window: _Window) -> tuple[str, str]:
    """The prefix and the suffix."""
    return lines.text[lines.starts[window.start] : cut.start], lines.text[cut.stop : lines.starts[window.stop]]


class _Sized(Protocol):
    @property
    def size(self) -> int:
        """In tokens."""


_S = TypeVar("_S", bound=_Sized)


def fit_window(
    lines: Lines, cut: Cut, room: int, draws: Draws, write: Callable[[str, str], _S], most_tokens: int
) -> _S | None:
    """Returns what `write` makes of a prefix and a suffix that add up to `room` tokens to the middle's own lines.

    It returns None where even those lines take over `most_tokens`.
    """
    least = own_lines(lines, cut)
    while True:  # pieces alone may take more tokens than they did within the file
        wide = _widened(lines, least, room, draws)
        written = write(*sides(lines, cut, wide))
        if written.size <= most_tokens:
            return written
        above = lines.tokens[least.start] - lines.tokens[wide.start]
        used = above + lines.tokens[wide.stop] - lines.tokens[least.stop]
        if used == 0:
            return None
        room = max(used - (written.size - most_tokens), 0)


def _widened(lines: Lines, window: _Window, room: int, draws: Draws) -> _Window:
    """Widens a window by up to `room` tokens. The prefix takes what the suffix leaves, and the suffix at most half."""
    prefix_room = room * _PREFIX_PERCENTS[below(draws.second, len(_PREFIX_PERCENTS))] // 100
    before = lines.tokens[window.start]
    suffix_room = min(room - min(prefix_room, before), room // 2)
    stop = lines.furthest_after(window.stop, suffix_room)
    taken = lines.tokens[stop] - lines.tokens[window.stop]
    return _Window(lines.furthest_before(window.start, room - taken), stop)
