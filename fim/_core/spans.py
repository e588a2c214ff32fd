"""The ways to choose a middle, and the mix that says how often each is used. Every offset counts characters.

To add a kind of span, write a function from a `Region` and `Draws` to a `Cut`, and list it in `CUTTERS`.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.validation import check_probability, choose
from fim._core.draws import Draws, below, happens
from fim._syntax.languages import grammar_versions

# Returns the offsets in start..stop, both included, that lie between two tokens.
TokenStarts = Callable[[int, int], Sequence[int]]

_LINE_END = re.compile(r"\n|\r(?!\n)")

Mix = dict[str, float]  # in the order of CUTTERS, with no share of 0


class Region(NamedTuple):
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

    cut: Callable[[Region, Draws], Cut | NoCut]
    needs_tokens: bool = False
    mix_when_alone: dict[str, float] | None = None  # the shares that its bare name stands for, if not all of it
    versions: Callable[[], dict[str, str]] = dict  # of the libraries that decide its cuts
    needs_room: bool = False  # a few tokens seldom hold one of its middles


def cut_characters(region: Region, draws: Draws) -> Cut:
    """Returns a middle that starts and ends anywhere."""
    found = _cut_among(range(region.start, region.stop + 1), draws)
    if isinstance(found, NoCut):
        return Cut(region.start, region.stop)
    return found


def _cut_lines(region: Region, draws: Draws) -> Cut | NoCut:
    """Returns a middle of whole lines."""
    return _cut_among(line_starts(region.text, region.start, region.stop), draws)


def _cut_tokens(region: Region, draws: Draws) -> Cut | NoCut:
    """Returns a middle that starts and ends between the document's own tokens."""
    assert region.token_starts
    return _cut_among(region.token_starts(region.start, region.stop), draws)


def _cut_syntax(region: Region, draws: Draws) -> Cut | NoCut:
    """Returns a middle that is a node of the syntax tree, or a run of sibling nodes."""
    from fim._syntax.spans import parse  # here, so that `import fim` does not load tree-sitter
    from fim._syntax.trees import TooDeep

    if not region.language:
        return NoCut("no_language")
    parsed = parse(region.text, region.code_start, region.language)
    if not parsed:
        return NoCut("no_parse")
    try:
        span = parsed.cut(region.start, region.stop, single=happens(draws.shape, 0.5), seed=draws.node)
    except TooDeep:
        return NoCut("too_deep")
    if span:
        return Cut(*span)
    return NoCut("no_parse" if parsed.has_error else "no_fit")


# By kind of span. A mix is drawn in this order, so add new kinds at the end.
CUTTERS = {
    "char": Cutter(cut_characters),
    "line": Cutter(_cut_lines, needs_room=True),
    "token": Cutter(_cut_tokens, needs_tokens=True),
    # Without some character spans, models fail at random-span infilling.
    "syntax": Cutter(
        _cut_syntax, mix_when_alone={"syntax": 0.9, "char": 0.1}, versions=grammar_versions, needs_room=True
    ),
}


def parse_mix(span: str | Mapping[str, float]) -> Mix:
    """Returns the share of each kind of span, from `line`, `line=0.7,char=0.3` or a mapping."""
    shares = {}
    for kind, value in _given_shares(span).items():
        shares[choose("span", kind, CUTTERS)] = check_probability(f"The share of {kind} spans", value)
    total = sum(shares.values())
    if abs(total - 1) > 1e-6:
        raise FimError(f"The span shares {short_repr(span)} add up to {total:g}; make that 1.")
    return {kind: shares[kind] for kind in CUTTERS if shares.get(kind)}


def format_mix(mix: Mix) -> str:
    """The inverse of `parse_mix`, in its shortest form."""
    for kind in mix:
        if parse_mix(kind) == mix:
            return kind
    return ",".join(f"{kind}={value!r}" for kind, value in mix.items())


def mix_without(mix: Mix, kind: str) -> Mix:
    """Returns the mix without one kind, with the other shares scaled to add up to 1."""
    others = {other: value for other, value in mix.items() if other != kind}
    return {other: value / sum(others.values()) for other, value in others.items()}


def pick_kind(mix: Mix, draws: Draws) -> str:
    point = draws.kind / 2**64
    for kind, value in mix.items():
        point -= value
        if point < 0:
            return kind
    return list(mix)[-1]  # the shares add up to a hair under 1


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


def _cut_among(positions: Sequence[int], draws: Draws) -> Cut | NoCut:
    """Returns the middle between two independent, uniform choices among `positions`."""
    count = len(positions)
    if count < 2:
        return NoCut("no_fit")
    first = positions[below(draws.first, count)]
    second = positions[below(draws.second, count)]
    return Cut(first, second) if first <= second else Cut(second, first)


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
