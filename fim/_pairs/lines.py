"""A file as lines, each with its place in characters and in tokens."""

import bisect
import re
from collections.abc import Set

from fim._core.cutters.lines import line_starts
from fim._core.families import starcoder_header_size
from fim._pairs.licences import notices
from fim._pairs.measure import Measure

_WORD = re.compile(r"\w")


class Lines:
    """A *boundary* is the start of a line, or the end of the text. Line n lies between boundaries n and n + 1."""

    def __init__(self, text: str, language: str | None, measure: Measure, most_tokens: int) -> None:
        """No middle starts in a line of over `most_tokens`."""
        self.text = text
        self.language = language
        self.starts = line_starts(text, 0, len(text))  # by boundary
        self.tokens = measure.before(text, self.starts)  # by boundary
        self.count = len(self.starts) - 1
        self.top = 1 if starcoder_header_size(text) else 0  # no pair reaches above this boundary
        self.barred: set[int] = set()  # no middle takes from these
        for start, stop in notices(text):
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
        """Without its line end."""
        return self.text[self.starts[line] : self.starts[line + 1]].removesuffix("\n")

    def indent(self, line: int) -> int:
        content = self.content(line)
        return len(content) - len(content.lstrip())

    def end(self, line: int) -> int:
        """Where its line end starts."""
        return self.starts[line] + len(self.content(line))

    def is_closed(self, line: int) -> bool:
        """Only the last line may lack a line end."""
        return self.end(line) < self.starts[line + 1]

    def furthest_after(self, boundary: int, tokens: int) -> int:
        """The last boundary that is at most so many tokens after this one."""
        return max(boundary, bisect.bisect_right(self.tokens, self.tokens[boundary] + tokens) - 1)

    def furthest_before(self, boundary: int, tokens: int) -> int:
        return min(boundary, bisect.bisect_left(self.tokens, self.tokens[boundary] - tokens, lo=self.top))
