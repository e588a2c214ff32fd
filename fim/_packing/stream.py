"""Rows from a Python source of documents, with exact resume."""

import copy
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fim._base.errors import FimError
from fim._core.blocks import Block
from fim._core.draws import Key
from fim._core.repository import Repository
from fim._packing.encoder import Encoder, builder_of
from fim._packing.examples import ExampleBuilder
from fim._packing.filler import RowFiller
from fim._packing.rows import Row
from fim._packing.rules import Packing
from fim._packing.states import (
    STATE,
    StreamState,
    block_from_json,
    block_to_json,
    builder_to_continue,
    checked_state,
    loader_identity,
)


def builder_for(texts: object, encoder: object) -> ExampleBuilder:
    """Checks a loader's first two arguments."""
    # Iterating any of these would pack characters, keys or a data frame's column names.
    is_one_thing = isinstance(texts, str | bytes | Mapping | os.PathLike | Repository) or hasattr(texts, "iloc")
    if is_one_thing or not isinstance(encoder, Encoder):
        raise FimError(
            f"The source is a {type(texts).__name__} and the encoder a {type(encoder).__name__}; give an iterable "
            "of documents, such as frame['text'].tolist(), and a fim.Encoder."
        )
    return builder_of(encoder)


def blocks_of_item(builder: ExampleBuilder, item: object, index: int, key: Key) -> list[Block]:
    try:
        return builder.blocks(item, key)
    except FimError as error:
        raise FimError(f"Item {index} of the source: {error}") from None


class RowStream:
    """With `first_index`, items are numbered from it and each has a key of its own, so equal ones get other cuts."""

    def __init__(
        self, texts: Iterable[Any], builder: ExampleBuilder, packing: Packing, key: Key, first_index: int | None = None
    ) -> None:
        self._texts: Any = texts
        self._own_builder = builder
        self._packing = packing
        self._key = key
        self._first_index = first_index
        self._source_keeps_state = _has_exact_state(texts)  # otherwise it is read again, and skipped ahead
        self._source_at_first: Any = None  # such a source's state before we first moved it
        self.start_over()

    def start_over(self, builder: ExampleBuilder | None = None) -> None:
        self._builder = builder or self._own_builder
        self.has_ended = False
        self._has_failed = False
        self._rows: Iterator[Row] | None = None  # None until the first row is asked for
        self._position = 0  # items taken from the source
        self._last_seen = ""  # a short hash of the last of them
        self._source_state: Any = None  # from a loaded state, until the source is opened
        self._pending: deque[Block] = deque()  # taken from the source, and not yet by the filler
        self._filler = RowFiller(self._builder, self._packing)

    def __iter__(self) -> "RowStream":
        return self

    def __next__(self) -> Row:
        if self._has_failed:
            raise FimError("This Packer stopped at an error, in the middle of a row. Load a state to go on.")
        if self._rows is None:
            self._rows = self._filler.rows(self._blocks(self._open_source()))
        try:
            return next(self._rows)
        except StopIteration:
            self.has_ended = True
            raise
        except BaseException:
            self._has_failed = True
            raise

    def state(self) -> dict[str, Any]:
        leftover = list(self._pending)
        if self._filler.block:
            leftover.insert(0, self._filler.block)
        source_state = self._source_state
        if self._source_keeps_state and self._rows is not None:
            source_state = self._texts.state_dict()
        return STATE.stamp(
            {
                "identity": self._identity(),
                "position": self._position,
                "last_seen": self._last_seen,
                "source": copy.deepcopy(source_state),
                "leftover": [block_to_json(block) for block in leftover],
                "placed": self._filler.placed,
                "owed": self._filler.owed,
            }
        )

    def load(self, saved: Mapping[str, Any]) -> None:
        builder = builder_to_continue(self._own_builder, saved)
        state = checked_state(saved, StreamState, loader_identity(builder, self._packing, self._key))
        cannot_go_back = isinstance(self._texts, Iterator) and not self._source_keeps_state
        if cannot_go_back and self._rows is not None:
            if state == self.state():
                return
            raise FimError("The source is an iterator that has been read from. Resume with a fresh one.")
        leftover = [block_from_json(block) for block in state["leftover"]]
        self.start_over(builder)
        self._position = state["position"]
        self._last_seen = state["last_seen"]
        self._source_state = copy.deepcopy(state["source"])
        self._pending.extend(leftover)
        self._filler.placed = state["placed"]
        self._filler.owed = state["owed"]

    def _identity(self) -> dict[str, Any]:
        return loader_identity(self._builder, self._packing, self._key)

    def _open_source(self) -> Iterator[Any]:
        """The source, from just after the items already taken."""
        if self._source_keeps_state:
            state = self._source_state or copy.deepcopy(self._source_at_first)
            if not self._source_at_first:
                self._source_at_first = copy.deepcopy(self._texts.state_dict())
            if state:
                self._texts.load_state_dict(state)
        items: Iterator[Any] = iter(self._texts)
        if self._position and not self._source_keeps_state:
            self._skip_taken(items)
        return items

    def _skip_taken(self, items: Iterator[Any]) -> None:
        index = self._position - 1
        last_taken = list(itertools.islice(items, index, index + 1))
        if not last_taken or _glance(self._blocks_of(last_taken[0], index)) != self._last_seen:
            raise FimError(
                f"Document {self._position} of the source is not the one that the state was saved at. "
                "Resume with the same documents in the same order."
            )

    def _blocks(self, items: Iterator[Any]) -> Iterator[Block]:
        while self._pending:
            yield self._pending.popleft()
        for item in items:
            blocks = self._blocks_of(item, self._position)
            self._position += 1
            self._last_seen = _glance(blocks)
            self._pending.extend(blocks)
            while self._pending:
                yield self._pending.popleft()

    def _blocks_of(self, item: object, index: int) -> list[Block]:
        key = self._key if self._first_index is None else (self._key, self._first_index + index)
        return blocks_of_item(self._builder, item, index, key)


def _has_exact_state(texts: object) -> bool:
    """A shuffled `datasets` stream leaves its buffer out of its state, so it is replayed instead."""
    has_state = hasattr(texts, "state_dict") and hasattr(texts, "load_state_dict")
    return has_state and not _has_shuffle_buffer(getattr(texts, "_ex_iterable", None))


def _has_shuffle_buffer(step: object) -> bool:
    """Whether this step of a `datasets` stream, or one that it reads from, shuffles in a buffer."""
    if step is None:
        return False
    earlier = [getattr(step, "ex_iterable", None), *getattr(step, "ex_iterables", ())]
    return "BufferShuffled" in type(step).__name__ or any(map(_has_shuffle_buffer, earlier))


def _glance(blocks: list[Block]) -> str:
    return blocks[-1].seed[:8].hex() if blocks else ""
