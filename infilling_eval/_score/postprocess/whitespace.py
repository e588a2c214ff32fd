"""The step for a completion that was stripped or re-indented. It takes the whitespace from the reference."""

import re
from collections.abc import Callable

from infilling_eval._records import Problem

_LATER_INDENT = re.compile(r"(?<=\n)[ \t]*+(?=\S)")
_TAB = 4


def restore_whitespace(completion: str, problem: Problem) -> str:
    """Both ends get the reference's whitespace. The later lines move together, and so keep their structure."""
    reference = problem.canonical_solution or ""
    code = completion.strip()
    if not reference.strip():
        return completion if code else reference
    if not code:
        return completion
    move = _move_for(completion, reference)
    if "\t" not in problem.prompt + reference + problem.suffix:
        code = _LATER_INDENT.sub(lambda indent: " " * move(_width(indent[0])), code)
    return _opening(reference) + code + reference[len(reference.rstrip()) :]


def _move_for(completion: str, reference: str) -> Callable[[int], int]:
    """What to do to the width of each later line's indentation."""
    first = _first_width(completion)
    wanted_first = _first_width(reference)
    later = _later_widths(completion)
    wanted_later = _later_widths(reference)

    def keep(width: int) -> int:
        return width

    def shift(width: int) -> int:
        return max(0, width + wanted_first - first)

    def shift_alone(width: int) -> int:
        return max(0, width + wanted_later[0] - later[0])

    def double(width: int) -> int:
        return width * 2

    if not later:
        return keep
    for move in (keep, shift, double, shift_alone):
        if wanted_later and [move(width) for width in later] == wanted_later:
            return move
    # The code differs from the reference's, so only its own indentation can tell.
    if wanted_first == first * 2 and any(width % _TAB == _TAB // 2 for width in [first, *later]):
        return double
    has_kept_its_place = min(later) >= min([wanted_first, *wanted_later]) and first < wanted_first
    is_off_the_grid = any(shift(width) % _TAB for width in later) and not any(width % _TAB for width in later)
    return keep if has_kept_its_place or is_off_the_grid else shift


def _opening(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]


def _first_width(text: str) -> int:
    _blank_lines, _newline, indent = _opening(text).rpartition("\n")
    return _width(indent)


def _later_widths(text: str) -> list[int]:
    return [_width(indent[0]) for indent in _LATER_INDENT.finditer(text.strip())]


def _width(indent: str) -> int:
    return len(indent.expandtabs(_TAB))
