"""Best-fit packing: no document that fits a row is split.

Each document is laid out in rows of its own, which are its *pieces*. Only its last piece can share a row. The
pieces of a *window* of documents are packed together, so memory does not grow with the corpus.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fim._core.blocks import Block
from fim._packing.examples import ExampleBuilder
from fim._packing.packer import Packing, StreamPacker, finish_row
from fim._packing.rows import TokenRow

# A window has about so many ids, within these numbers of rows. Tiny documents end it sooner, since each
# piece costs memory of its own. The output depends on all four.
_WINDOW_IDS = 2**21
_MIN_ROWS = 64
_MAX_ROWS = 1024
_MANY_PIECES = 2**15


class BestFitPacker:
    """Packs documents one window at a time. A window's rows depend on its documents alone, so a resume is exact."""

    def __init__(self, builder: ExampleBuilder, packing: Packing, stats: Counter[str] | None = None) -> None:
        self._builder = builder
        self._packing = packing
        self._stats: Counter[str] = Counter() if stats is None else stats
        self._window_size = packing.length * min(max(_WINDOW_IDS // packing.length, _MIN_ROWS), _MAX_ROWS)
        self._deferred = 0  # as a StreamPacker's, from one document of a window to the next
        self._pieces_before = 0  # in earlier windows

    def rows(self, documents: Iterator[list[Block]]) -> Iterator[TokenRow]:
        while rows := self.next_window(documents):
            yield from rows

    def next_window(self, documents: Iterator[list[Block]]) -> list[TokenRow]:
        """Takes documents until a window is full, and returns its rows: none once the documents have run out."""
        length = self._packing.length
        pieces: list[TokenRow] = []
        sizes: list[int] = []
        total = 0
        self._deferred = 0
        for blocks in documents:
            own = self._pieces_of(blocks)
            if not own:
                continue
            own_sizes = [length] * (len(own) - 1) + [own[-1].used]
            pieces += own
            sizes += own_sizes
            total += sum(own_sizes)
            has_many_pieces = len(pieces) >= _MANY_PIECES and total >= _MIN_ROWS * length
            if total >= self._window_size or has_many_pieces:
                break

        rows = []
        for indices in best_fit_decreasing(sizes, length):
            row = TokenRow(length)
            for index in indices:
                row.put_piece(self._pieces_before + index, pieces[index])
            rows.append(finish_row(row, self._builder, self._packing, self._stats))
        self._pieces_before += len(pieces)
        return rows

    def _pieces_of(self, blocks: list[Block]) -> list[TokenRow]:
        """Lays a document out in rows of its own. One that fits a row only without sentinels stays plain."""
        counts: Counter[str] = Counter()
        pieces = self._lay_out(blocks, counts)
        if len(pieces) > 1 and any(piece.marks for piece in pieces) and self._fits_plain(blocks):
            counts = Counter(fragments=sum(1 for block in blocks if not block.fixed))
            pieces = self._lay_out([block._replace(fixed=True) for block in blocks], counts)
        self._stats.update(counts)
        return pieces

    def _lay_out(self, blocks: list[Block], counts: Counter[str]) -> list[TokenRow]:
        packer = StreamPacker(self._builder, self._packing, counts)
        packer.deferred = self._deferred
        pieces = list(packer.unpadded_rows(iter(blocks)))
        self._deferred = packer.deferred
        return pieces

    def _fits_plain(self, blocks: Iterable[Block]) -> bool:
        size = 0
        for block in blocks:
            size += len(self._builder.plain(self._builder.normalised(block)))
            if size > self._packing.length:
                return False
        return True


class _FreeSpace(NamedTuple):
    free: int
    group: int


def best_fit_decreasing(sizes: list[int], capacity: int) -> list[list[int]]:
    """Groups of indices whose sizes add up to at most `capacity`.

    The largest goes first, each into the fullest group that has room. The result is then sorted by each group's
    last index, so that a document's pieces keep their order and rows do not come in order of size.
    """
    groups: list[list[int]] = []
    spaces: list[_FreeSpace] = []  # sorted, and none is full
    for index in sorted(range(len(sizes)), key=lambda index: -sizes[index]):
        place = bisect_left(spaces, _FreeSpace(sizes[index], 0))
        if place < len(spaces):
            space = spaces.pop(place)
        else:
            space = _FreeSpace(capacity, len(groups))
            groups.append([])
        groups[space.group].append(index)
        if space.free > sizes[index]:
            insort(spaces, _FreeSpace(space.free - sizes[index], space.group))
    return sorted(map(sorted, groups), key=lambda group: group[-1])
