"""Dividing the inputs into units of work. The plan never depends on the number of workers."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fim._base.jsonl import can_split
from fim._corpus.sources import Source
from fim._corpus.tables import open_parquet

_SMALLEST, _LARGEST = 4 * 2**20, 256 * 2**20
_SHRINKAGE = 3  # roughly how many bytes of text a compressed byte holds
_SLICES = 4  # a reader decodes a row group from its start, so more slices would waste more than they spread


class Piece(NamedTuple):
    """A file, or a range of it: bytes of JSONL, rows of Parquet."""

    source: Source
    start: int = 0
    stop: int | None = None


Unit = list[Piece]


def unit_size(total: int) -> int:
    """Small enough to spread a small corpus over workers, large enough to keep a large one to few files."""
    return min(max(total // 32, _SMALLEST), _LARGEST)


def plan(sources: Sequence[Source], size: int | None) -> list[Unit]:
    size = size or unit_size(sum(map(_weight, sources)))
    units: list[Unit] = []
    filled = size
    for source in sources:
        ranges = list(_ranges(source, size)) if _weight(source) > size * 1.5 else []
        if len(ranges) > 1:
            units += [[Piece(source, *bounds)] for bounds in ranges]
            filled = size
            continue
        if filled >= size:
            units.append([])
            filled = 0
        units[-1].append(Piece(source))
        filled += size if source.kind == "stream" else _weight(source)
    return units


def _weight(source: Source) -> int:
    packed = source.kind == "parquet" or source.path.lower().endswith((".gz", ".zst", ".zstd", ".bz2", ".xz"))
    return source.size * (_SHRINKAGE if packed else 1)


def _ranges(source: Source, size: int) -> Iterator[tuple[int, int]]:
    if source.kind == "jsonl" and can_split(source.path):
        count = -(-source.size // size)
        yield from itertools.pairwise(source.size * i // count for i in range(count + 1))
    elif source.kind == "parquet":
        yield from itertools.pairwise(sorted(set(_row_bounds(source.path, size))))


def _row_bounds(path: str, size: int) -> Iterator[int]:
    with open_parquet(path) as file:
        groups = [file.metadata.row_group(i) for i in range(file.num_row_groups)]
    row = filled = 0
    yield 0
    for group in groups:
        slices = min(_SLICES, group.total_byte_size // size)
        yield from (row + group.num_rows * i // slices for i in range(1, slices))
        row += group.num_rows
        filled += group.total_byte_size
        if filled >= size:
            yield row
            filled = 0
    yield row
