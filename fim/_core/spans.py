"""Where to cut. Every offset here counts characters."""

import re
from collections.abc import Mapping, Sequence

from fim._base.errors import FimError, brief
from fim._base.values import choose, share
from fim._core.draws import Draws, below

KINDS = ("char", "line", "token", "syntax")
# Without some character spans, models fail at random-span infilling.
_SYNTAX_MIX = {"syntax": 0.9, "char": 0.1}

Cut = tuple[int, int]
Mix = tuple[tuple[str, float], ...]

_LINE_END = re.compile(r"\n|\r(?!\n)")


def parse_mix(span: str | Mapping[str, float]) -> Mix:
    """Span kinds and their shares, from `line`, `line=0.7,char=0.3` or a mapping."""
    if isinstance(span, Mapping):
        pairs = list(span.items())
    elif isinstance(span, str) and "=" in span:
        try:
            pairs = [(k.strip(), float(v)) for k, v in (part.split("=") for part in span.split(","))]
        except ValueError:
            raise FimError(f"span is {brief(span)}; write a mix as line=0.7,char=0.3.") from None
    else:
        kind = choose("span", span, KINDS)
        pairs = list(_SYNTAX_MIX.items()) if kind == "syntax" else [(kind, 1.0)]
    shares = {choose("span", kind, KINDS): share(f"The share of {kind} spans", v) for kind, v in pairs}
    if abs(sum(shares.values()) - 1) > 1e-6:
        raise FimError(f"The span shares {brief(span)} add up to {sum(shares.values()):g}; make that 1.")
    return tuple((kind, shares[kind]) for kind in KINDS if shares.get(kind))


def spell_mix(mix: Mix) -> str:
    """The inverse of `parse_mix`."""
    if parse_mix(mix[-1][0]) == mix:
        return mix[-1][0]
    return ",".join(f"{kind}={weight!r}" for kind, weight in mix)


def pick_kind(mix: Mix, draws: Draws) -> str:
    point = draws.kind / 2**64
    for kind, weight in mix:
        point -= weight
        if point < 0:
            return kind
    return mix[-1][0]


def cut_among(positions: Sequence[int], draws: Draws) -> Cut | None:
    """Two independent, uniform choices among `positions`, sorted."""
    count = len(positions)
    if count < 2:
        return None
    a, b = positions[below(draws.first, count)], positions[below(draws.second, count)]
    return (a, b) if a <= b else (b, a)


def line_starts(text: str, start: int, stop: int) -> list[int]:
    """The line boundaries of `text` in start..stop inclusive. CRLF is one line end."""
    matches = _LINE_END.finditer(text, max(start - 1, 0), stop + 1)
    found = [0] * (start == 0) + [match.end() for match in matches if match.end() <= stop]
    if stop == len(text) and found[-1:] != [stop]:
        found.append(stop)
    return found
