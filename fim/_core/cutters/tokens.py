"""Middles that start and end between the document's own tokens."""

from fim._core.cutters.base import Cut, Cutter, NoCut, Stretch, cut_among
from fim._core.draws import Draws


def cut(stretch: Stretch, draws: Draws) -> Cut | NoCut:
    assert stretch.token_starts
    return cut_among(stretch.token_starts(stretch.start, stretch.stop), draws)


CUTTER = Cutter(cut, needs_tokens=True)
