"""The ways to choose a middle, one file each."""

import functools
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.validation import check_probability, choose
from fim._core.draws import Draws, below, happens
from fim._syntax.languages import grammar_versions

# --- What a cutter is given and what it gives back. Every offset here counts characters.

# The places in start..stop, both included, that lie between two tokens.
TokenStarts = Callable[[int, int], Sequence[int]]


class Stretch(NamedTuple):
    """The part of a text, text[start:stop], in which the middle must lie."""

    text: str
    start: int
    stop: int
    code_start: int  # what stands before it is a path line
    language: str | None
    token_starts: TokenStarts | None  # always there for a cutter that needs tokens


class Cut(NamedTuple):
    """Where the middle lies."""

    start: int
    stop: int


class NoCut(NamedTuple):
    """A cutter found no middle, so characters are cut instead. The statistics count each reason."""

    reason: str


class Cutter(NamedTuple):
    """One way to choose a middle. `cut` is a pure function of its arguments."""

    cut: Callable[[Stretch, Draws], Cut | NoCut]
    needs_tokens: bool = False
    mix_when_alone: dict[str, float] | None = None  # the shares that its bare name stands for, if not all of it
    versions: Callable[[], dict[str, str]] = dict  # of the libraries that decide its cuts
    needs_room: bool = False  # a few tokens seldom hold one of its middles


def cut_among(positions: Sequence[int], draws: Draws) -> Cut | NoCut:
    """Two independent, uniform choices among `positions`, sorted."""
    count = len(positions)
    if count < 2:
        return NoCut("no_fit")
    first = positions[below(draws.first, count)]
    second = positions[below(draws.second, count)]
    return Cut(first, second) if first <= second else Cut(second, first)


# --- Middles that start and end anywhere.


def characters_cut(stretch: Stretch, draws: Draws) -> Cut:
    found = cut_among(range(stretch.start, stretch.stop + 1), draws)
    if isinstance(found, NoCut):
        return Cut(stretch.start, stretch.stop)
    return found


CHARACTERS_CUTTER = Cutter(characters_cut)


# --- Middles that are whole lines.

_LINE_END = re.compile(r"\n|\r(?!\n)")


def lines_cut(stretch: Stretch, draws: Draws) -> Cut | NoCut:
    return cut_among(line_starts(stretch.text, stretch.start, stretch.stop), draws)


def line_starts(text: str, start: int, stop: int) -> list[int]:
    """The line boundaries of `text` in start..stop inclusive. CRLF is one line end."""
    found = [0] if start == 0 else []
    # The search takes in one more character on each side, to see a line end just before `start` and a split CRLF.
    for line_end in _LINE_END.finditer(text, max(start - 1, 0), stop + 1):
        if line_end.end() <= stop:
            found.append(line_end.end())
    if stop == len(text) and stop not in found[-1:]:
        found.append(stop)
    return found


LINES_CUTTER = Cutter(lines_cut, needs_room=True)


# --- Middles that are a node of the syntax tree, or a run of sibling nodes.


def syntax_cut(stretch: Stretch, draws: Draws) -> Cut | NoCut:
    from fim._syntax.spans import parse
    from fim._syntax.trees import TooDeep

    if not stretch.language:
        return NoCut("no_language")
    parsed = parse(stretch.text, stretch.code_start, stretch.language)
    if not parsed:
        return NoCut("no_parse")
    try:
        span = parsed.cut(stretch.start, stretch.stop, single=happens(draws.shape, 0.5), seed=draws.node)
    except TooDeep:
        return NoCut("too_deep")
    if span:
        return Cut(*span)
    return NoCut("no_parse" if parsed.has_error else "no_fit")


# Without some character spans, models fail at random-span infilling.
SYNTAX_CUTTER = Cutter(
    syntax_cut, mix_when_alone={"syntax": 0.9, "char": 0.1}, versions=grammar_versions, needs_room=True
)


# --- Middles that start and end between the document's own tokens.


def tokens_cut(stretch: Stretch, draws: Draws) -> Cut | NoCut:
    assert stretch.token_starts
    return cut_among(stretch.token_starts(stretch.start, stretch.stop), draws)


TOKENS_CUTTER = Cutter(tokens_cut, needs_tokens=True)


# --- The ways to choose a middle, one file each.

# By kind of span. A mix is drawn in this order, so add new kinds at the end.
CUTTERS = {
    "char": CHARACTERS_CUTTER,
    "line": LINES_CUTTER,
    "token": TOKENS_CUTTER,
    "syntax": SYNTAX_CUTTER,
}


# --- A mix of span kinds: the share of examples that each cutter gets.

Mix = dict[str, float]  # in the order of CUTTERS, with no share of 0


def parse_mix(span: str | Mapping[str, float]) -> Mix:
    """From `line`, `line=0.7,char=0.3` or a mapping."""
    shares = {}
    for kind, value in _given_shares(span).items():
        shares[choose("span", kind, CUTTERS)] = check_probability(f"The share of {kind} spans", value)
    total = sum(shares.values())
    if abs(total - 1) > 1e-6:
        raise FimError(f"The span shares {short_repr(span)} add up to {total:g}; make that 1.")
    return {kind: shares[kind] for kind in CUTTERS if shares.get(kind)}


def _given_shares(span: str | Mapping[str, float]) -> Mapping[str, float]:
    if isinstance(span, Mapping):
        return span
    if isinstance(span, str) and "=" in span:
        pairs = [part.split("=") for part in span.split(",")]
        try:
            return {kind.strip(): float(value) for kind, value in pairs}
        except ValueError:
            raise FimError(f"span is {short_repr(span)}; write a mix as line=0.7,char=0.3.") from None
    kind = choose("span", span, CUTTERS)
    return CUTTERS[kind].mix_when_alone or {kind: 1.0}


def spell_mix(mix: Mix) -> str:
    """The inverse of `parse_mix`, in its shortest form."""
    for kind in mix:
        if parse_mix(kind) == mix:
            return kind
    return ",".join(f"{kind}={value!r}" for kind, value in mix.items())


def without(mix: Mix, kind: str) -> Mix:
    """The other kinds share its part."""
    others = {other: value for other, value in mix.items() if other != kind}
    return {other: value / sum(others.values()) for other, value in others.items()}


def pick_kind(mix: Mix, draws: Draws) -> str:
    point = draws.kind / 2**64
    for kind, value in mix.items():
        point -= value
        if point < 0:
            return kind
    return list(mix)[-1]  # the shares add up to a hair under 1


# --- Where a middle may lie in a text that joins several files.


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
