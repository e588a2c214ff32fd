"""What a cutter is given and what it gives back. Every offset here counts characters."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fim._core.draws import Draws, below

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
