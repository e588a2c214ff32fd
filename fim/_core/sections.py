"""Where a middle may lie in a text that joins several files."""

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from fim._core.cutters.base import Stretch
from fim._core.draws import Draws, below


class Section(NamedTuple):
    """One file's own text, without its path comment, in characters of the joined text. It is never empty."""

    start: int
    stop: int
    language: str | None


Sections = tuple[Section, ...]  # in order, and the last one stops where the text does


def first_within(sections: Sections, offset: int) -> int:
    """The first offset, from this one on, whose character is in a section. At the text's end, that end."""
    index = bisect_right(sections, offset, key=attrgetter("stop"))
    return max(offset, sections[index].start) if index < len(sections) else offset


def pick_section(sections: Sections, start: int, stop: int, draws: Draws) -> Section:
    """One of those with characters in start..stop-1, by how many it has there. There must be one."""
    first = bisect_right(sections, start, key=attrgetter("stop"))
    candidates = sections[first : bisect_left(sections, stop, key=attrgetter("start"))]
    totals = list(accumulate(min(section.stop, stop) - max(section.start, start) for section in candidates))
    character = below(draws.metadata, totals[-1])  # no other choice for a block reads that word
    return candidates[bisect_right(totals, character)]


def narrowed(stretch: Stretch, section: Section) -> Stretch:
    """The stretch as a cutter would get it for that file alone. Its offsets count from the section's start."""

    def token_starts(start: int, stop: int) -> Sequence[int]:
        assert stretch.token_starts
        found = stretch.token_starts(section.start + start, section.start + stop)
        return [offset - section.start for offset in found]

    return stretch._replace(
        text=_text_of(stretch.text, section),
        start=max(stretch.start, section.start) - section.start,
        stop=min(stretch.stop, section.stop) - section.start,
        code_start=0,
        language=section.language or stretch.language,
        token_starts=token_starts if stretch.token_starts else None,
    )


def rewritten(text: str, sections: Sections, rewrite: Callable[[str], str]) -> tuple[str, Sections]:
    """The text after `rewrite`, which may change its length, and where the sections then lie."""
    parts = []
    moved = []
    done = 0
    size = 0
    for section in sections:
        before = rewrite(text[done : section.start])
        own = rewrite(text[section.start : section.stop])
        start = size + len(before)
        size = start + len(own)
        parts += [before, own]
        moved.append(Section(start, size, section.language))
        done = section.stop
    return "".join(parts), tuple(moved)


def are_in_order(sections: Sections, size: int) -> bool:
    """Whether they could be those of a text of `size` characters."""
    done = 0
    for section in sections:
        if not done <= section.start < section.stop:
            return False
        done = section.stop
    return done == size


@functools.lru_cache(maxsize=1)  # a long file is cut many times running, and is copied only once
def _text_of(text: str, section: Section) -> str:
    return text[section.start : section.stop]
