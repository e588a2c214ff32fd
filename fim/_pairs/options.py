"""The settings that decide how pairs are cut."""

import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fim._base.errors import FimError, short_repr
from fim._base.validation import choose
from fim._core.spans import Mix
from fim._pairs.middles import KINDS

CONTEXTS = ("none", "imports", "similar")
DEFAULT_MIX = {"cursor": 0.35, "line": 0.2, "block": 0.15, "syntax": 0.15, "char": 0.05, "empty": 0.1}


@dataclass(frozen=True, kw_only=True)
class PairOptions:
    middle: str  # a mix, as `spelled_mix` gives it
    max_tokens: int
    max_middle_tokens: int
    per_file: int | None = None  # None to follow the file's size
    context: str = "none"
    context_tokens: int = 0

    @property
    def mix(self) -> Mix:
        weights = dict(_weights(self.middle))
        return {kind: weight / sum(weights.values()) for kind, weight in weights.items()}


def spelled_mix(_flag: str, value: object) -> str:
    """From `line`, `line=3,cursor`, a list of those, or a mapping."""
    weights: dict[str, float] = {}
    for kind, weight in _weights(value):
        if kind in weights:
            raise FimError(f"--middle names {kind} twice. Give it one weight.")
        weights[kind] = weight
    total = sum(weights.values())
    if not 0 < total < math.inf:
        raise FimError(
            f"--middle is {short_repr(value)}; give at least one kind a weight above 0, as in line=3,cursor=1."
        )
    return ",".join(f"{kind}={weights[kind] / total:.6g}" for kind in KINDS if weights.get(kind))


def _weights(value: object) -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        for kind, weight in value.items():
            yield _checked(kind, weight)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _weights(each)
    elif isinstance(value, str):
        for part in value.split(","):
            kind, has_weight, weight = part.partition("=")
            yield _checked(kind.strip(), _number(weight) if has_weight else 1)
    else:
        raise FimError(f"--middle is {short_repr(value)}; write a mix as line=3,cursor=1.")


def _number(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _checked(name: object, weight: object) -> tuple[str, float]:
    kind = choose("--middle kind", name, KINDS)
    if isinstance(weight, bool) or not isinstance(weight, numbers.Real) or not 0 <= float(weight) < math.inf:
        raise FimError(f"--middle gives {kind} the weight {short_repr(weight)}; give a number of 0 or more.")
    return kind, float(weight)
