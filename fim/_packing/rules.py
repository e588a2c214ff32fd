"""The settings that say how rows are filled."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fim._base.errors import FimError
from fim._base.stored import identity_of
from fim._base.values import choose, whole
from fim._packing.examples import ExampleBuilder

LEVELS = ("document", "context")
OVERFLOWS = ("spread", "carry", "trim")
DEFAULT_OVERFLOW = "spread"
PACKINGS = ("stream", "best-fit")
LENGTH_LIMIT = 2**24

_VERSION_1 = ("length", "level", "overflow")


@dataclass(frozen=True)
class Packing:
    length: int
    level: str
    overflow: str
    packing: str = "stream"

    def __post_init__(self) -> None:
        level = choose("level", self.level, LEVELS)
        vars(self).update(  # the class is frozen
            length=whole("The context length", self.length, 1),
            level=level,
            overflow=overflow_at(level, choose("overflow", self.overflow, OVERFLOWS)),
            packing=choose("packing", self.packing, PACKINGS),
        )
        if self.overflow == "trim" and self.level != "context":
            raise FimError("overflow 'trim' applies at context level only. Use level 'context', or leave it out.")
        if self.overflow == "trim" and self.is_best_fit:
            raise FimError(
                "overflow 'trim' cuts the ends off documents, and packing 'best-fit' keeps them whole. Leave one out."
            )

    @property
    def is_best_fit(self) -> bool:
        return self.packing == "best-fit"

    def require_room(self, builder: ExampleBuilder) -> None:
        least = max(builder.overhead.values()) + len(builder.token("bos")) + 2  # the end token, and one of text
        if not least <= self.length <= LENGTH_LIMIT:
            raise FimError(
                f"The context length is {self.length}; an example's sentinels, end token and text need at least "
                f"{least} tokens, and the limit is {LENGTH_LIMIT}. Give a length such as 2048."
            )

    def identity(self) -> dict[str, Any]:
        return identity_of(self, _VERSION_1)

    def as_begun(self, identity: Mapping[str, Any]) -> "Packing":
        """With the overflow rule of stored work, for a user who named none."""
        could_be_the_same = identity.get("level") == self.level and identity.get("packing", "stream") == self.packing
        if could_be_the_same and identity.get("overflow") in OVERFLOWS:
            return replace(self, overflow=identity["overflow"])
        return self


def overflow_or_default(overflow: str | None) -> str:
    return DEFAULT_OVERFLOW if overflow is None else overflow


def overflow_at(level: str, overflow: str) -> str:
    """Document level has nothing to spread. Its rows run on, which is stored as `carry`."""
    return "carry" if overflow == "spread" and level != "context" else overflow
