"""The options that decide how pairs are cut."""

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Self

from fim._base.errors import FimError, short_repr
from fim._base.options import Option
from fim._base.validation import check_int, choose
from fim._core.spans import Mix
from fim._pairs.middles import KINDS

PAIRS = "Middles and context"  # a heading in `--help`
DEFAULT_MIX = {
    "cursor": 0.35,
    "newline": 0.2,
    "multiline": 0.15,
    "brackets": 0.1,
    "empty": 0.1,
    "line": 0.04,
    "block": 0.03,
    "syntax": 0.03,
}

MixLike = str | Sequence[str] | Mapping[str, float]

check_count = partial(check_int, least=1)
check_max_tokens = partial(check_int, least=32)


def check_middle(_flag: str, value: object) -> str:
    """Returns a mix in its stored form, from `line`, `line=3,cursor`, a list of those, or a mapping."""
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


_DEFAULT_MIDDLE = check_middle("--middle", DEFAULT_MIX)


@dataclass(frozen=True, kw_only=True)
class PairOptions:
    middle: Annotated[
        MixLike,
        Option(
            PAIRS, "KIND[=WEIGHT],...", "The kinds of middle, as in line=3,cursor=1.", check_middle, repeatable=True
        ),
    ] = _DEFAULT_MIDDLE
    max_tokens: Annotated[
        int, Option(PAIRS, "N", "The most tokens in a prompt and its completion together.", check_max_tokens)
    ] = 1024  # about what editors send, and TRL's default length
    max_middle_tokens: Annotated[
        int,
        Option(
            PAIRS,
            "N",
            "The most tokens in a middle.",
            check_count,
            derived_default="128, or half of --max-tokens if that is less",
        ),
    ] = 0
    per_file: Annotated[
        int | None,
        Option(
            PAIRS,
            "N",
            "The most pairs per file. Default: one per 10 lines of code, or 3 if held out, up to 50.",
            check_count,
        ),
    ] = None
    context: Annotated[
        str,
        Option(PAIRS, None, "Which other files of the repository to show.", choices=("none", "imports", "similar")),
    ] = "none"
    context_tokens: Annotated[
        int,
        Option(PAIRS, "N", "The most tokens of other files.", check_count, derived_default="a quarter of --max-tokens"),
    ] = 0

    @property
    def mix(self) -> Mix:
        weights = dict(_weights(self.middle))
        return {kind: weight / sum(weights.values()) for kind, weight in weights.items()}

    @property
    def has_context(self) -> bool:
        return self.context != "none"

    def with_token_limits(self) -> Self:
        """Returns the options with the limits that follow from `max_tokens`, or refuses limits that conflict."""
        if self.context_tokens and not self.has_context:
            raise FimError(
                "--context-tokens applies to other files. Add --context imports or similar, or leave it out."
            )
        middle = self.max_middle_tokens or min(128, self.max_tokens // 2)
        context = self.context_tokens or (self.max_tokens // 4 if self.has_context else 0)
        for flag, tokens in [("--max-middle-tokens", middle), ("--context-tokens", context)]:
            if tokens >= self.max_tokens:
                raise FimError(
                    f"{flag} is {tokens}, which leaves no room for a prefix within --max-tokens {self.max_tokens}. "
                    "Lower the one, or raise the other."
                )
        return replace(self, max_middle_tokens=middle, context_tokens=context)
