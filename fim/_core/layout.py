"""Where sentinels and pieces go. Training examples and prompts, as text and as ids, all come from here."""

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
PSM_LAYOUTS = ("psm", "incoder")
SPM_LAYOUTS = ("spm-v1", "spm-v2", "codestral")
PIECES = ("P", "M", "S")


def arrange(layout: str, sentinels: Mapping[str, T], prefix: T, middle: T, suffix: T) -> list[T]:
    """The parts of one example, in order. A prompt is the same with an empty middle."""
    parts = {**sentinels, "P": prefix, "M": middle, "S": suffix}
    return [parts[slot] for slot in LAYOUTS[layout]]


def adjoins(layout: str) -> bool:
    """Whether the middle follows the prefix with no sentinel between them."""
    return LAYOUTS[layout][-2] == "P"
