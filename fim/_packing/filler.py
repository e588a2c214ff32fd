"""Filling rows of a fixed length from a stream of blocks. docs/packing.md gives the rules."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from fim._base.errors import FimError
from fim._base.stored import identity_of
from fim._base.values import choose, whole
from fim._core.blocks import Block
from fim._core.draws import draw
from fim._packing.examples import Encoded, ExampleBuilder
from fim._packing.rows import Mark, Row
from fim._packing.tokenized import Tokenized
from fim._vocab.ids import Ids

LEVELS = ("document", "context")
OVERFLOWS = ("carry", "trim")
LENGTH_LIMIT = 2**24

_VERSION_1 = ("length", "level", "overflow")

# Places a block's next fragment in a row that has so much room left, and says how much of it is used up.
_Place = Callable[[Row, int], int]


@dataclass(frozen=True)
class Packing:
    """How rows are filled."""

    length: int
    level: str
    overflow: str

    def __post_init__(self) -> None:
        vars(self).update(  # the class is frozen
            length=whole("The context length", self.length, 1),
            level=choose("level", self.level, LEVELS),
            overflow=choose("overflow", self.overflow, OVERFLOWS),
        )
        if self.overflow == "trim" and self.level != "context":
            raise FimError("overflow 'trim' applies at context level only. Use level 'context', or leave it out.")

    def require_room(self, builder: ExampleBuilder) -> None:
        least = max(builder.overhead.values()) + len(builder.token("bos")) + 2  # the end token, and one of text
        if not least <= self.length <= LENGTH_LIMIT:
            raise FimError(
                f"The context length is {self.length}; an example's sentinels, end token and text need at least "
                f"{least} tokens, and the limit is {LENGTH_LIMIT}. Give a length such as 2048."
            )

    def identity(self) -> dict[str, Any]:
        return identity_of(self, _VERSION_1)


class RowFiller:
    """Between two rows, its whole state is `block`, `placed` and `owed`. That is what makes a resume exact."""

    def __init__(self, builder: ExampleBuilder, packing: Packing, stats: Counter[str] | None = None) -> None:
        packing.require_room(builder)
        self._builder = builder
        self._packing = packing
        self._stats: Counter[str] = Counter() if stats is None else stats
        self.block: Block | None = None  # the one that is being placed
        self.placed = 0  # how many of its ids are
        self.owed = 0  # fragments that were chosen for FIM but began inside a character

    def rows(self, blocks: Iterator[Block]) -> Iterator[Row]:
        length = self._packing.length
        row = Row(length)
        room = length  # not the row's free ids: padding takes room, and under `trim` sentinels take none
        while True:
            if self.block is None:
                self.block = next(blocks, None)
            if self.block is None:
                break
            size, place = self._open(self.block)
            if self.placed >= size:
                raise FimError(
                    f"The loaded state is damaged: it has placed {self.placed} of a document's {size} ids. "
                    "Give what state_dict() gave."
                )
            while self.block is not None:
                room -= place(row, room)
                if self.placed == size:
                    self.block = None
                    self.placed = 0
                if room == 0:
                    yield self._close(row)
                    row = Row(length)
                    room = length
        if row.used:
            yield self._close(row)

    def _open(self, given: Block) -> tuple[int, _Place]:
        """How many ids the block has to place, and how they are placed."""
        block = self._builder.normalised(given)
        if block is not given:
            self._stats["normalised_documents"] += 1
        if self._packing.level == "document":
            encoded = self._builder.whole(block)
            return len(encoded.ids), partial(self._chunk, block, encoded)
        source = self._builder.tokenized(block)
        rule = self._carry if self._packing.overflow == "carry" else self._trim
        return len(source.ids), partial(rule, source)

    def _chunk(self, block: Block, encoded: Encoded, row: Row, room: int) -> int:
        """Document level: the block is transformed already, and the row's edge cuts it anywhere."""
        ids, mark = encoded
        if self.placed == 0 and not block.fixed:
            self._stats["fragments"] += 1
            if mark and len(ids) > room:
                self._stats["cut_examples"] += 1
        return self._copy(ids, row, room, mark.moved(-self.placed) if mark else None)

    def _carry(self, source: Tokenized, row: Row, room: int) -> int:
        """An example is shortened until it fits whole, and what did not fit opens the next row."""
        builder, position = self._builder, self.placed
        if source.block.fixed or position >= source.last:
            return self._copy(source.ids, row, room)
        draws = draw(source.block.seed, source.offsets[position])
        is_chosen = builder.splitter.wants_example(draws)
        if source.splits_character(position):
            if is_chosen:  # its turn passes to the next fragment that can take it, so that CJK text keeps the rate
                self.owed += 1
        elif is_chosen or self.owed:
            fitted = builder.fit(source, position, room, draws, self._wants_bos(source, row))
            if fitted:
                if not is_chosen:
                    self.owed -= 1
                self._stats["fragments"] += 1
                self._count_if_pathless(source, position)
                ids, mark = fitted.example
                row.put(ids, mark)
                if fitted.stop == source.last:  # the example has the block's closing token too
                    self.placed = len(source.ids)
                    return len(ids)
                self.placed = fitted.stop
                return room
            edge = min(position + room, source.last)
            if row.ends_with(builder.special["end"]) and source.splits_character(edge):
                return room  # a few tokens of padding, so that the next row can open with the example
        opens_with_header = position == 0 and source.block.has_header
        if opens_with_header and row.used:
            cuts_header = source.offsets[min(room, source.last)] < source.block.pinned
            if is_chosen or cuts_header:
                return room  # padding, so that the next row can open with the whole header
        self._stats["fragments"] += 1
        return self._copy(source.ids, row, room)

    def _trim(self, source: Tokenized, row: Row, room: int) -> int:
        """The paper's procedure: the row takes its share of plain tokens, whatever they grow to."""
        builder, block, start = self._builder, source.block, self.placed
        stop = min(start + room, len(source.ids))
        # An example takes only the share's whole characters.
        whole_start = start
        while source.splits_character(whole_start):
            whole_start += 1
        whole_stop = source.boundary(stop)
        char_start, char_stop = source.offsets[whole_start], source.offsets[whole_stop]

        draws = draw(block.seed, char_start)
        if not block.fixed and start < source.last:
            self._stats["fragments"] += 1
        has_code = char_stop > max(char_start, block.pinned)
        if block.fixed or not has_code or not builder.splitter.wants_example(draws):
            return self._copy(source.ids, row, room)

        ids, mark = builder.between(block, source, char_start, char_stop, draws, self._wants_bos(source, row))
        ends_block = stop == len(source.ids)
        self._count_if_pathless(source, start)
        if not ends_block:  # only a block's end has a closer
            ids = ids[: -len(builder.token(block.closes))]
        overflow = row.put(ids, mark)
        if overflow or not ends_block:
            self._stats["cut_examples"] += 1
        text_stop = source.last if ends_block else stop
        self._stats["dropped_tokens"] += overflow + (whole_start - start) + (text_stop - whole_stop)
        self.placed = stop
        return stop - start

    def _copy(self, ids: Ids, row: Row, room: int, mark: Mark | None = None) -> int:
        """Places the block's next ids as they are."""
        part = ids[self.placed : self.placed + room]
        overflow = row.put(part, mark)
        if overflow:
            self._stats["dropped_tokens"] += overflow
        self.placed += len(part)
        return len(part)

    def _count_if_pathless(self, source: Tokenized, position: int) -> None:
        """An example that continues a file lacks the path that the file opened with."""
        block = source.block
        if block.pinned and not block.has_header and source.offsets[position] > 0:
            self._stats["pathless_examples"] += 1

    def _wants_bos(self, source: Tokenized, row: Row) -> bool:
        opens_document = self.placed == 0 and "bos" in source.block.opens
        return opens_document or row.used == 0

    def _close(self, row: Row) -> Row:
        if row.used < row.length:
            self._stats["padding"] += row.length - row.used
            row.pad(self._builder.token("pad"))
        return row
