"""Middles that are whole lines."""

import re

from fim._core.cutters.base import Cut, Cutter, NoCut, Stretch, cut_among
from fim._core.draws import Draws

_LINE_END = re.compile(r"\n|\r(?!\n)")


def cut(stretch: Stretch, draws: Draws) -> Cut | NoCut:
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


CUTTER = Cutter(cut, needs_room=True)
