"""Dividing the inputs into units of work. The plan never depends on the number of workers."""

import itertools
import math
from collections.abc import Sequence

from fim._inputs.formats import INPUT_FORMATS
from fim._inputs.sources import Piece, Source, Unit

_SMALLEST = 4 * 2**20
_LARGEST = 256 * 2**20


def unit_size(total: int) -> int:
    """Small enough to spread a small corpus over workers, large enough to keep a large one to few files."""
    return min(max(total // 32, _SMALLEST), _LARGEST)


def plan(sources: Sequence[Source], size: int | None) -> list[Unit]:
    """A large file is divided where its format allows. Other files are put together until they fill a unit."""
    weights = [INPUT_FORMATS[source.kind].weight(source) for source in sources]
    if not size:
        size = unit_size(int(sum(weight for weight in weights if math.isfinite(weight))))
    units: list[Unit] = []
    room: float = 0  # in the last unit
    for source, weight in zip(sources, weights, strict=True):
        bounds = INPUT_FORMATS[source.kind].bounds(source, size) if weight > size * 1.5 else []
        if len(bounds) > 2:
            units += [[Piece(source, start, stop)] for start, stop in itertools.pairwise(bounds)]
            room = 0
            continue
        if room <= 0:
            units.append([])
            room = size
        units[-1].append(Piece(source))
        room -= weight
    return units
