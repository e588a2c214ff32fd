"""One pass over a source's documents, for each kind of packing, and the part of a loader's state that it keeps."""

import copy
import hashlib
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any, Protocol

from fim._base.errors import FimError
from fim._core.blocks import Block
from fim._packing.best_fit import BestFit
from fim._packing.examples import ExampleBuilder
from fim._packing.filler import RowFiller
from fim._packing.rows import Row
from fim._packing.rules import Packing
from fim._packing.source import SourceCursor
from fim._packing.states import block_from_json, block_to_json, damaged_state


class Pass(Protocol):
    def rows(self, documents: Iterator[list[Block]]) -> Iterator[Row]:
        """`documents` come from the cursor."""

    def state(self) -> dict[str, Any]: ...

    def load(self, state: Mapping[str, Any]) -> None:
        """Before the first row, and with the cursor at the state's place."""


def new_pass(cursor: SourceCursor, builder: ExampleBuilder, packing: Packing) -> Pass:
    if packing.is_best_fit:
        return _BestFitPass(cursor, BestFit(builder, packing))
    return _StreamPass(cursor, RowFiller(builder, packing))


class _StreamPass:
    """Its state holds the text of the document in progress."""

    def __init__(self, cursor: SourceCursor, filler: RowFiller) -> None:
        self._cursor = cursor
        self._filler = filler
        self._pending: deque[Block] = deque()  # taken from the source, and not yet by the filler

    def rows(self, documents: Iterator[list[Block]]) -> Iterator[Row]:
        return self._filler.rows(self._blocks(documents))

    def state(self) -> dict[str, Any]:
        leftover = list(self._pending)
        if self._filler.block:
            leftover.insert(0, self._filler.block)
        return self._cursor.place() | {
            "leftover": [block_to_json(block) for block in leftover],
            "placed": self._filler.placed,
            "owed": self._filler.owed,
        }

    def load(self, state: Mapping[str, Any]) -> None:
        self._pending.extend(map(block_from_json, state["leftover"]))
        self._filler.placed = state["placed"]
        self._filler.owed = state["owed"]

    def _blocks(self, documents: Iterator[list[Block]]) -> Iterator[Block]:
        while self._pending:
            yield self._pending.popleft()
        for blocks in documents:
            self._pending.extend(blocks)
            while self._pending:
                yield self._pending.popleft()


class _BestFitPass:
    """Its state is the place where the window in progress begins. A resume packs that window again."""

    def __init__(self, cursor: SourceCursor, best_fit: BestFit) -> None:
        self._cursor = cursor
        self._best_fit = best_fit
        self._window_start = cursor.place()
        self._given = 0  # of the window's rows
        self._digest = ""  # of all its rows, once one is given

    def rows(self, documents: Iterator[list[Block]]) -> Iterator[Row]:
        while True:
            rows = self._best_fit.next_window(documents)
            self._check_resumed(rows)
            if not rows:
                return
            for row in rows[self._given :]:
                self._given += 1
                yield row
            self._window_start = self._cursor.place()
            self._given = 0
            self._digest = ""

    def state(self) -> dict[str, Any]:
        return copy.deepcopy(self._window_start) | {
            "leftover": [],
            "placed": self._given,
            "owed": 0,
            "window": self._digest,
        }

    def load(self, state: Mapping[str, Any]) -> None:
        self._given = state["placed"]
        self._digest = state.get("window", "")

    def _check_resumed(self, rows: list[Row]) -> None:
        digest = hashlib.sha256()
        for row in rows:
            digest.update(row.ids)
        found = digest.hexdigest()[:16]
        if self._given and found != self._digest:
            raise FimError(
                f"The documents from number {self._window_start['position'] + 1} of the source are not those that "
                "the state was saved in. Resume with the same documents in the same order."
            )
        if self._given > len(rows):
            raise damaged_state(f"it has given {self._given} of {len(rows)} rows")
        self._digest = found if rows else ""
