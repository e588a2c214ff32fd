"""Filling rows of a fixed length from a stream of blocks. docs/packing.md gives the rules."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from fim._base.errors import FimError
from fim._base.values import choose, whole
from fim._core.documents import Block
from fim._tokens.examples import ExampleBuilder, Mark, Tokenized
from fim._tokens.ids import Ids, join

LEVELS = ("document", "context")
OVERFLOWS = ("carry", "trim")
LENGTH_LIMIT = 2**24


class Row:
    __slots__ = ("length", "marks", "parts", "used")

    def __init__(self, length: int) -> None:
        self.length = length
        self.parts: list[Ids] = []
        self.used = 0  # the rest is padding
        self.marks: list[Mark] = []  # one that runs over the row's edge is an example cut apart

    def put(self, ids: Ids, mark: Mark | None = None) -> int:
        """Append what fits, and return how much did not."""
        if mark:
            self.marks.append(mark.moved(self.used))
        part = ids[: self.length - self.used]
        self.parts.append(part)
        self.used += len(part)
        return len(ids) - len(part)

    @property
    def ids(self) -> Ids:
        return self.parts[0] if len(self.parts) == 1 else join(self.parts)


class RowFiller:
    """Between rows, its whole state is `block`, `at` and `owed`."""

    def __init__(self, builder: ExampleBuilder, length: int, level: str, overflow: str) -> None:
        self.length = whole("The context length", length, 1)
        self.level = choose("level", level, LEVELS)
        self.overflow = choose("overflow", overflow, OVERFLOWS)
        least = max(builder.overhead.values()) + len(builder.token("bos")) + 1
        if not least <= self.length <= LENGTH_LIMIT:
            raise FimError(
                f"The context length is {length}; an example's sentinels, end token and text need at least "
                f"{least} tokens, and the limit is {LENGTH_LIMIT}. Give a length such as 2048."
            )
        if self.overflow == "trim" and self.level != "context":
            raise FimError("overflow 'trim' applies at context level only. Use level 'context', or leave it out.")
        self._builder = builder
        self.stats: Counter[str] = Counter()
        self.block: Block | None = None
        self.at = 0  # how many of the block's ids are placed
        self.owed = 0  # fragments that were chosen for FIM but began inside a character

    def rows(self, blocks: Iterator[Block]) -> Iterator[Row]:
        row, room = Row(self.length), self.length
        while (block := self.block or next(blocks, None)) is not None:
            self.block = block
            size, place = self._open(block)
            while self.block:
                room -= place(row, room)
                if self.at == size:
                    self.block, self.at = None, 0
                if not room:
                    yield self._close(row)
                    row, room = Row(self.length), self.length
        if row.used:
            yield self._close(row)

    def _open(self, block: Block) -> tuple[int, Callable[[Row, int], int]]:
        """The block's length, and a function that places its next fragment and says how much room it took."""
        if self.level == "document":
            ids, mark = self._builder.whole(block)
            return len(ids), partial(self._chunk, block, ids, mark)
        source = self._builder.tokenized(block)
        place = self._carry if self.overflow == "carry" else self._trim
        return len(source.ids), partial(place, source)

    def _chunk(self, block: Block, ids: Ids, mark: Mark | None, row: Row, room: int) -> int:
        if not self.at:
            self.stats["fragments"] += not block.fixed
            self.stats["cut_examples"] += bool(mark) and len(ids) > room
        return self._plain(ids, row, room, mark and mark.moved(-self.at))

    def _plain(self, ids: Ids, row: Row, room: int, mark: Mark | None = None) -> int:
        part = ids[self.at : self.at + room]
        if lost := row.put(part, mark):
            self.stats["dropped_tokens"] += lost
        self.at += len(part)
        return len(part)

    def _carry(self, source: Tokenized, row: Row, room: int) -> int:
        block, at = source.block, self.at
        if block.fixed or at == source.last:
            return self._plain(source.ids, row, room)
        draws, wanted = self._builder.chosen(block, source.offsets[at])
        if source.splits_character(at):
            # Hand the turn to the next fragment that can take it, so that CJK text keeps the rate.
            self.owed += wanted
        elif wanted or self.owed:
            example = self._builder.fit(source, at, room, draws, self._wants_bos(source, row))
            if example:
                self.owed -= not wanted
                self.stats["fragments"] += 1
                ids, mark, taken = example
                row.put(ids, mark)
                finished = taken == source.last
                self.at = taken + finished
                return len(ids) if finished else room
            after_end = row.used and row.parts[-1][-1] == self._builder.special["end"]
            if after_end and source.splits_character(min(at + room, source.last)):
                return room  # a few tokens of padding, so that the next row can open with the example
        self.stats["fragments"] += 1
        return self._plain(source.ids, row, room)

    def _trim(self, source: Tokenized, row: Row, room: int) -> int:
        """The paper's procedure: the row takes its share of plain tokens, whatever they grow to."""
        block, at = source.block, self.at
        stop = min(at + room, len(source.ids))
        low, high = at, source.boundary(stop)
        while source.splits_character(low):
            low += 1
        ends = source.offsets[low], source.offsets[high]
        draws, wanted = self._builder.chosen(block, ends[0])
        self.stats["fragments"] += not block.fixed and at < source.last
        if block.fixed or not wanted or ends[1] <= max(ends[0], block.pinned):
            return self._plain(source.ids, row, room)
        bos = self._wants_bos(source, row)
        ids, mark = self._builder.between(block, source, ends, draws, bos)
        closed = stop == len(source.ids)
        lost = row.put(ids if closed else ids[:-1], mark)
        self.stats["cut_examples"] += bool(lost) or not closed
        self.stats["dropped_tokens"] += lost + (low - at) + (stop - closed - high)
        self.at = stop
        return stop - at

    def _wants_bos(self, source: Tokenized, row: Row) -> bool:
        return not row.used or (not self.at and "bos" in source.block.opens)

    def _close(self, row: Row) -> Row:
        if padding := self.length - row.used:
            self.stats["padding"] += padding
            row.parts.append(join([self._builder.token("pad")] * padding))
        return row
