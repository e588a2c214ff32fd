"""Middles that start and end anywhere."""

from fim._core.cutters.base import Cut, Cutter, NoCut, Stretch, cut_among
from fim._core.draws import Draws


def cut(stretch: Stretch, draws: Draws) -> Cut:
    found = cut_among(range(stretch.start, stretch.stop + 1), draws)
    if isinstance(found, NoCut):
        return Cut(stretch.start, stretch.stop)
    return found


CUTTER = Cutter(cut)
