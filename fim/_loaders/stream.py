"""Packed rows from a Python source of documents, with exact resume."""

import copy
import hashlib
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError
from fim._core.blocks import Block
from fim._core.draws import Key
from fim._loaders.source import SourceCursor, builder_for
from fim._loaders.state import (
    STATE,
    StreamState,
    block_from_json,
    block_to_json,
    checked_state,
    damaged_state,
    loader_identity,
    packing_to_continue,
)
from fim._packing.best_fit import BestFitPacker
from fim._packing.encoder import Encoder
from fim._packing.examples import ExampleBuilder
from fim._packing.packer import Packing, StreamPacker, overflow_or_default
from fim._packing.rows import TokenRow


class Packer:
    """Packs documents into rows of exactly `length` ids. Only the ends of rows are padded.

    Iteration carries on from the last row given, and starts over once every row has been given.

    Args:
        texts: Yields strings, records with a text, content or code field, or repositories.
        encoder: The transform and the tokenizer.
        length: Token ids per row.
        level: "context" packs first, and transforms within each row. "document" transforms first.
        overflow: At context level, for text that runs past the sequence boundary. "spread" makes examples of random
            lengths, and "carry" one example; both move the rest to the next row. "trim" drops it, as in Bavarian et al.
            Without one it is "spread", or the rule of a loaded state.
        packing: "stream" joins documents in their order. "best-fit" splits no document that fits a row.
        key: Another key, such as the epoch, gives other cuts.

    >>> from fim import Transform
    >>> [len(row) for row in Packer(["x = 1\\n"] * 9, Encoder(Transform(rate=0), "bytes"), length=32)]
    [32, 32]
    """

    def __init__(
        self,
        texts: Iterable[Any],
        encoder: Encoder,
        length: int = 2048,
        *,
        level: str = "context",
        overflow: str | None = None,
        key: Key = None,
        packing: str = "stream",
    ) -> None:
        builder = builder_for(texts, encoder)
        self._is_overflow_named = overflow is not None
        self._rows = RowStream(texts, builder, Packing(length, level, overflow_or_default(overflow), packing), key)

    def __iter__(self) -> "Packer":
        if self._rows.has_ended:
            self._rows.start_over()
        return self

    def __next__(self) -> npt.NDArray[np.int64]:
        return np.array(next(self._rows).ids, np.int64)

    def state_dict(self) -> dict[str, Any]:
        """Where iteration stands, as plain JSON values. It may hold the text of the document in progress."""
        return self._rows.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continues from a saved state. Other settings, or another source, are refused.

        Args:
            state: What `state_dict` gave.
        """
        packing = self._rows.packing
        self._rows.load(state, packing if self._is_overflow_named else packing_to_continue(packing, state))


class RowStream:
    """One pass over a source, which can be saved after any row. `first_index` is as for `SourceCursor`."""

    def __init__(
        self, texts: Iterable[Any], builder: ExampleBuilder, packing: Packing, key: Key, first_index: int | None = None
    ) -> None:
        packing.require_room(builder)
        self.packing = packing
        self._cursor = SourceCursor(texts, key, first_index)
        self._builder = builder
        self._key = key
        self.start_over()

    def start_over(self) -> None:
        self._cursor.start_over()
        self._begin()

    def rewind_source(self) -> None:
        self._cursor.rewind_source()

    def _begin(self) -> None:
        self._packer = _resumable_packer(self._cursor, self._builder, self.packing)
        self._rows: Iterator[TokenRow] | None = None  # None until the first row is asked for
        self.has_ended = False
        self._has_failed = False

    def __iter__(self) -> "RowStream":
        return self

    def __next__(self) -> TokenRow:
        if self._has_failed:
            raise FimError("This Packer stopped at an error, in the middle of a row. Load a state to go on.")
        if self._rows is None:
            self._rows = self._packer.rows(self._cursor.open(self._builder))
        try:
            return next(self._rows)
        except StopIteration:
            self.has_ended = True
            raise
        except BaseException:
            self._has_failed = True
            raise

    def state(self) -> dict[str, Any]:
        identity = loader_identity(self._builder, self.packing, self._key)
        return STATE.stamp({"identity": identity, **self._packer.state()})

    def load(self, saved: Mapping[str, Any], packing: Packing) -> None:
        """Goes on from a state that was saved with `packing`, which then stays in force."""
        state = checked_state(saved, StreamState, loader_identity(self._builder, packing, self._key))
        if not self._cursor.can_go_back and self._rows is not None:
            if state == self.state():
                return
            raise FimError("The source is an iterator that has been read from. Resume with a fresh one.")
        self.packing = packing
        self._cursor.go_to(state)
        self._begin()
        self._has_failed = True  # a damaged state must not leave a loader that skips documents
        self._packer.load(state)
        self._has_failed = False


class _ResumablePacker(Protocol):
    """A packer together with its part of a loader's state."""

    def rows(self, documents: Iterator[list[Block]]) -> Iterator[TokenRow]:
        """Yields the rows of `documents`, which come from the cursor."""

    def state(self) -> dict[str, Any]: ...

    def load(self, state: Mapping[str, Any]) -> None:
        """Restores a state. It is called before the first row, with the cursor at the state's location."""


def _resumable_packer(cursor: SourceCursor, builder: ExampleBuilder, packing: Packing) -> _ResumablePacker:
    if packing.is_best_fit:
        return _ResumableBestFitPacker(cursor, BestFitPacker(builder, packing))
    return _ResumableStreamPacker(cursor, StreamPacker(builder, packing))


class _ResumableStreamPacker:
    """Stream packing, whose state holds the text of the document in progress."""

    def __init__(self, cursor: SourceCursor, packer: StreamPacker) -> None:
        self._cursor = cursor
        self._packer = packer
        self._pending: deque[Block] = deque()  # taken from the source, and not yet by the packer

    def rows(self, documents: Iterator[list[Block]]) -> Iterator[TokenRow]:
        return self._packer.rows(self._blocks(documents))

    def state(self) -> dict[str, Any]:
        leftover = list(self._pending)
        if self._packer.block:
            leftover.insert(0, self._packer.block)
        return self._cursor.location() | {
            "leftover": [block_to_json(block) for block in leftover],
            "placed": self._packer.placed,
            "owed": self._packer.deferred,
        }

    def load(self, state: Mapping[str, Any]) -> None:
        self._pending.extend(map(block_from_json, state["leftover"]))
        self._packer.placed = state["placed"]
        self._packer.deferred = state["owed"]

    def _blocks(self, documents: Iterator[list[Block]]) -> Iterator[Block]:
        while self._pending:
            yield self._pending.popleft()
        for blocks in documents:
            self._pending.extend(blocks)
            while self._pending:
                yield self._pending.popleft()


class _ResumableBestFitPacker:
    """Best-fit packing, whose state is where the window in progress begins. A resume packs that window again."""

    def __init__(self, cursor: SourceCursor, packer: BestFitPacker) -> None:
        self._cursor = cursor
        self._packer = packer
        self._window_start = cursor.location()
        self._rows_given = 0  # from the window in progress
        self._digest = ""  # of all that window's rows, once one is given

    def rows(self, documents: Iterator[list[Block]]) -> Iterator[TokenRow]:
        while True:
            rows = self._packer.next_window(documents)
            self._check_resumed(rows)
            if not rows:
                return
            for row in rows[self._rows_given :]:
                self._rows_given += 1
                yield row
            self._window_start = self._cursor.location()
            self._rows_given = 0
            self._digest = ""

    def state(self) -> dict[str, Any]:
        return copy.deepcopy(self._window_start) | {
            "leftover": [],
            "placed": self._rows_given,
            "owed": 0,
            "window": self._digest,
        }

    def load(self, state: Mapping[str, Any]) -> None:
        self._rows_given = state["placed"]
        self._digest = state.get("window", "")

    def _check_resumed(self, rows: list[TokenRow]) -> None:
        digest = hashlib.sha256()
        for row in rows:
            digest.update(row.ids)
        found = digest.hexdigest()[:16]
        if self._rows_given and found != self._digest:
            raise FimError(
                f"The documents from number {self._window_start['position'] + 1} of the source are not those that "
                "the state was saved in. Resume with the same documents in the same order."
            )
        if self._rows_given > len(rows):
            raise damaged_state(f"it has given {self._rows_given} of {len(rows)} rows")
        self._digest = found if rows else ""
