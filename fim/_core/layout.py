"""Where sentinels and pieces go. Training examples and prompts, as text and as ids, all come from here."""

import operator
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")

# PRE, SUF and MID are sentinels; P, S and M are the prefix, suffix and middle. The middle is always last.
LAYOUTS = {
    "psm": ("PRE", "P", "SUF", "S", "MID", "M"),
    "spm-v1": ("SUF", "S", "PRE", "P", "MID", "M"),
    "spm-v2": ("PRE", "SUF", "S", "MID", "P", "M"),
    "codestral": ("SUF", "S", "PRE", "P", "M"),
    "incoder": ("P", "SUF", "S", "MID", "SUF", "M"),
}
ORDERS = ("psm", "spm")
PSM_LAYOUTS = ("psm", "incoder")
SPM_LAYOUTS = ("spm-v1", "spm-v2", "codestral")
PIECES = {"P": "prefix", "M": "middle", "S": "suffix"}
SENTINELS = {"PRE": "prefix", "SUF": "suffix", "MID": "middle"}

_PICK = {name: operator.itemgetter(*slots) for name, slots in LAYOUTS.items()}


def arrange(layout: str, sentinels: Mapping[str, T], prefix: T, middle: T, suffix: T) -> tuple[T, ...]:
    """The parts of one example, in order. A prompt is the same with an empty middle."""
    parts: tuple[T, ...] = _PICK[layout](dict(sentinels, P=prefix, M=middle, S=suffix))
    return parts


def adjoins(layout: str) -> bool:
    """Whether the middle follows the prefix with no sentinel between them."""
    return LAYOUTS[layout][-2] == "P"
