"""Stream packing: filling rows of a fixed length with blocks in their order. docs/packing.md gives the rules."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from fim._base.errors import FimError
from fim._base.stored import identity_of
from fim._base.validation import check_int, choose
from fim._core.blocks import Block
from fim._core.draws import Draws, below, draw
from fim._packing.examples import EncodedText, ExampleBuilder, FittedExample, Lead, TokenizedBlock
from fim._packing.rows import DOCUMENT_SIZE, Mark, TokenRow
from fim._tokenizers.vocabulary import Ids

LEVELS = ("document", "context")
OVERFLOWS = ("spread", "carry", "trim")
DEFAULT_OVERFLOW = "spread"
PACKINGS = ("stream", "best-fit")
_LENGTH_LIMIT = 2**24

_VERSION_1 = ("length", "level", "overflow")

# Without this much padding, no example would be just short of a row, and a model would not end one there.
_MAX_PADDING = 8
_ROOM_FOR_LINES = 64  # tokens

_BOUNDARY_SLACK = 3  # ids; an example that is cut to fit may fall short by less than a character

_PlaceFunction = Callable[[TokenRow, int], int]


@dataclass(frozen=True)
class Packing:
    """The settings that say how rows are filled."""

    length: int
    level: str
    overflow: str
    packing: str = "stream"

    def __post_init__(self) -> None:
        level = choose("level", self.level, LEVELS)
        vars(self).update(  # the class is frozen
            length=check_int("The context length", self.length, 1),
            level=level,
            overflow=overflow_at(level, choose("overflow", self.overflow, OVERFLOWS)),
            packing=choose("packing", self.packing, PACKINGS),
        )
        if self.overflow == "trim" and self.level != "context":
            raise FimError("overflow 'trim' applies at context level only. Use level 'context', or leave it out.")
        if self.overflow == "trim" and self.is_best_fit:
            raise FimError(
                "overflow 'trim' cuts the ends off documents, and packing 'best-fit' keeps them whole. Leave one out."
            )

    @property
    def is_best_fit(self) -> bool:
        return self.packing == "best-fit"

    def require_room(self, builder: ExampleBuilder) -> None:
        least = max(builder.overhead.values()) + len(builder.token("bos")) + 2  # EOS, and one of text
        if not least <= self.length <= _LENGTH_LIMIT:
            raise FimError(
                f"The context length is {self.length}; an example's sentinels, EOS token and text need at least "
                f"{least} tokens, and the limit is {_LENGTH_LIMIT}. Give a length such as 2048."
            )

    def identity(self) -> dict[str, Any]:
        return identity_of(self, _VERSION_1)

    def with_saved_overflow(self, identity: Mapping[str, Any]) -> "Packing":
        """Returns these settings with the overflow rule of stored work, for a user who named none."""
        overflow = identity.get("overflow")
        if overflow not in OVERFLOWS or identity.get("level") != self.level:
            return self
        if overflow == "trim" and (self.is_best_fit or self.level != "context"):
            return self
        return replace(self, overflow=overflow)


def overflow_or_default(overflow: str | None) -> str:
    return DEFAULT_OVERFLOW if overflow is None else overflow


def overflow_at(level: str, overflow: str) -> str:
    """Returns the overflow rule in force at a level.

    Document level has nothing to spread. Its rows run on, which is stored as `carry`.
    """
    return "carry" if overflow == "spread" and level != "context" else overflow


class StreamPacker:
    """Packs blocks into rows in their order.

    Between two rows, its whole state is `block`, `placed` and `deferred`, so a resume is exact. Each `_place_` method
    puts the current block's next fragment in a row that has `room` left, and returns how much room it used.
    """

    def __init__(self, builder: ExampleBuilder, packing: Packing, stats: Counter[str] | None = None) -> None:
        self._builder = builder
        self._packing = packing
        self._is_spread = packing.overflow == "spread"
        self._stats: Counter[str] = Counter() if stats is None else stats
        self.block: Block | None = None  # the one that is being placed
        self.placed = 0  # how many of its ids are in rows already
        self.deferred = 0  # fragments that were chosen for FIM but began inside a character or a path

    def rows(self, blocks: Iterator[Block]) -> Iterator[TokenRow]:
        for row in self.unpadded_rows(blocks):
            yield finish_row(row, self._builder, self._packing, self._stats)

    def unpadded_rows(self, blocks: Iterator[Block]) -> Iterator[TokenRow]:
        length = self._packing.length
        row = TokenRow(length)
        room = length  # not the row's free ids: padding takes room, and under `trim` sentinels take none
        while True:
            if self.block is None:
                self.block = next(blocks, None)
            if self.block is None:
                break
            size, place = self._open(self.block)
            self._stats[DOCUMENT_SIZE] += size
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
                    yield row
                    row = TokenRow(length)
                    room = length
        if row.used:
            yield row

    def _open(self, given: Block) -> tuple[int, _PlaceFunction]:
        """Encodes a block, and returns how many ids it has to place and the function that places them."""
        block = self._builder.normalised(given)
        if block is not given:
            self._stats["normalised_documents"] += 1
        if self._packing.level == "document":
            encoded = self._builder.encode_block(block)
            return len(encoded.ids), partial(self._place_transformed, block, encoded)
        source = self._builder.tokenized(block)
        rule = self._place_trimmed if self._packing.overflow == "trim" else self._place_whole_examples
        return len(source.ids), partial(rule, source)

    def _place_transformed(self, block: Block, encoded: EncodedText, row: TokenRow, room: int) -> int:
        """Places a block that was transformed at document level. The sequence boundary cuts it anywhere."""
        ids, mark = encoded.ids, encoded.mark
        if self.placed == 0 and not block.fixed:
            self._stats["fragments"] += 1
            if mark and len(ids) > room:
                self._stats["cut_examples"] += 1
        return self._place_unchanged(ids, row, room, mark.after(self.placed) if mark else None)

    def _place_whole_examples(self, source: TokenizedBlock, row: TokenRow, room: int) -> int:
        """Places by `spread` or `carry`: examples are shortened until they fit, and the rest opens the next row."""
        builder, block, position = self._builder, source.block, self.placed
        if block.is_opening and self._is_spread and position == 0 and row.used and len(source.ids) > room:
            return room  # padding, so that the next row can open with the repository's whole name
        if block.fixed or position >= source.last or _is_only_context(source, position, position + room):
            return self._place_unchanged(source.ids, row, room)
        offset = source.offsets[position]
        draws = draw(block.seed, offset)
        is_chosen = builder.splitter.is_chosen(block, draws)
        splits_path = self._is_spread and block.has_path and 0 < offset < block.pinned
        if source.splits_character(position) or splits_path:
            if is_chosen:  # the next fragment that can be transformed takes its place, so CJK text keeps the rate
                self.deferred += 1
        elif is_chosen or self.deferred:
            examples = self._examples(source, row, room, draws)
            if examples:
                if not is_chosen:
                    self.deferred -= 1
                return self._put_examples(examples, source, row, room)
            boundary = min(position + room, source.last)
            if row.ends_with(builder.special["end"]) and source.splits_character(boundary):
                return room  # a few tokens of padding, so that the next row can open with the example
        opens_with_header = position == 0 and block.has_header
        if opens_with_header and row.used:
            cuts_header = source.offsets[min(room, source.last)] < block.pinned
            if is_chosen or cuts_header:
                return room  # padding, so that the next row can open with the whole header
        self._stats["fragments"] += 1
        return self._place_unchanged(source.ids, row, room)

    def _examples(self, source: TokenizedBlock, row: TokenRow, room: int, draws: Draws) -> list[FittedExample]:
        """Returns the examples that a chosen fragment becomes: none where the room is too small."""
        builder, position, length = self._builder, self.placed, self._packing.length
        lead = self._lead(source, row)
        if not self._is_spread:
            only = builder.fit(source, position, room, draws, lead)
            return [only] if only else []
        if row.used == 0:
            lead = builder.standalone_lead(source.block, length, continues=source.offsets[position] > 0)
        return spread(builder, source, position, room, length, lead, draws)

    def _put_examples(self, examples: list[FittedExample], source: TokenizedBlock, row: TokenRow, room: int) -> int:
        used_before = row.used
        self._stats["fragments"] += 1
        self._stats["further_examples"] += len(examples) - 1
        for fitted in examples:
            row.put(fitted.example.ids, fitted.example.mark)
            if fitted.lacks_path:
                self._stats["pathless_examples"] += 1
        self.placed = examples[-1].stop
        if self.placed < source.last:
            return room
        self.placed = len(source.ids)  # the last example has the block's closing token too
        return row.used - used_before

    def _place_trimmed(self, source: TokenizedBlock, row: TokenRow, room: int) -> int:
        """Places by `trim`, the paper's rule: the row takes `room` plain tokens, and drops what they grow by."""
        builder, block, start = self._builder, source.block, self.placed
        stop = min(start + room, len(source.ids))
        # An example takes only the whole characters among them.
        whole_start = start
        while source.splits_character(whole_start):
            whole_start += 1
        whole_stop = source.boundary(stop)
        char_start, char_stop = source.offsets[whole_start], source.offsets[whole_stop]

        draws = draw(block.seed, char_start)
        if not block.fixed and start < source.last and not _is_only_context(source, start, stop):
            self._stats["fragments"] += 1
        has_code = char_stop > block.code_start(char_start)
        if not has_code or not builder.splitter.is_chosen(block, draws):
            return self._place_unchanged(source.ids, row, room)

        example = builder.encode_range(block, source, char_start, char_stop, draws, self._lead(source, row))
        ids = example.ids
        ends_block = stop == len(source.ids)
        if block.has_path and source.offsets[start] > 0:
            self._stats["pathless_examples"] += 1
        if not ends_block:  # only a block's end has a closer
            ids = ids[: -len(builder.token(block.closes))]
        overflow = row.put(ids, example.mark)
        if overflow or not ends_block:
            self._stats["cut_examples"] += 1
        text_stop = source.last if ends_block else stop
        self._stats["dropped_tokens"] += overflow + (whole_start - start) + (text_stop - whole_stop)
        self.placed = stop
        return stop - start

    def _place_unchanged(self, ids: Ids, row: TokenRow, room: int, mark: Mark | None = None) -> int:
        part = ids[self.placed : self.placed + room]
        overflow = row.put(part, mark)
        if overflow:
            self._stats["dropped_tokens"] += overflow
        self.placed += len(part)
        return len(part)

    def _lead(self, source: TokenizedBlock, row: TokenRow) -> Lead:
        opens_document = self.placed == 0 and "bos" in source.block.opens
        return self._builder.lead(with_bos=opens_document or row.used == 0)


def finish_row(row: TokenRow, builder: ExampleBuilder, packing: Packing, stats: Counter[str]) -> TokenRow:
    """Pads the row, and counts where its examples lie."""
    row.pad(builder.token("pad"))
    stats["padding"] += row.length - row.used
    if packing.level != "context":
        return row
    example_tokens = 0
    for mark in row.marks:
        example_tokens += min(mark.stop, row.used) - min(mark.start, row.used)
        is_at_boundary = mark.stop >= row.length - _BOUNDARY_SLACK
        stats["edge_examples" if is_at_boundary else "inner_examples"] += 1
    stats["example_tokens"] += example_tokens
    stats["plain_tokens"] += row.used - example_tokens
    return row


def _is_only_context(source: TokenizedBlock, start: int, stop: int) -> bool:
    """Returns whether these positions of joined files lie only in files that may hold no middle."""
    if not source.block.sections:
        return False
    return source.offsets[min(stop, source.last)] <= source.block.code_start(source.offsets[start])


def spread(
    builder: ExampleBuilder, source: TokenizedBlock, position: int, room: int, length: int, lead: Lead, draws: Draws
) -> list[FittedExample]:
    """Returns examples of drawn lengths that fill `room` ids, of a row of `length`, with the text from `position`.

    If nearly every example ended at the sequence boundary, a model would learn to stop there and nowhere else. So
    each length is uniform up to a whole row, wherever the example starts. A few ids that are too few for another
    example stay empty. One that does not fit, or would leave more than a few empty, takes all that is left. Text that
    ends within the room stays one example. `lead` and `draws` are the first one's.
    """
    seed = source.block.seed
    if source.last - position + builder.frame_size(source.block, lead) <= room:
        only = builder.fit(source, position, room, draws, lead)
        return [only] if only else []

    later_lead = builder.standalone_lead(source.block, length, continues=True)
    least = builder.frame_size(source.block, later_lead) + _min_text_tokens(builder, length)
    examples: list[FittedExample] = []
    while position < source.last:
        offset = source.offsets[position]
        if examples:
            draws = draw(seed, offset)
        size = least + below(draw(seed + b"length", offset).first, max(length - least, 0) + 1)
        fitted = None
        if room - size >= least or 0 < room - size <= _MAX_PADDING:
            fitted = builder.fit(source, position, size, draws, lead)
        if fitted is None:
            last = builder.fit(source, position, room, draws, lead)
            return [*examples, last] if last else examples
        examples.append(fitted)
        room -= len(fitted.example.ids)
        if room < least:
            break
        position = fitted.stop
        lead = later_lead
    return examples


def _min_text_tokens(builder: ExampleBuilder, length: int) -> int:
    """The fewest tokens of text in a drawn example. With too few, line and syntax spans fall back to characters."""
    if builder.splitter.needs_room:
        return max(1, min(_ROOM_FOR_LINES, length // 8))
    return 1
