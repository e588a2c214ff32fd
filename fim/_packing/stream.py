"""Rows from a Python source of documents, with exact resume."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fim._base.errors import FimError
from fim._core.draws import Key
from fim._packing.examples import ExampleBuilder
from fim._packing.passes import new_pass
from fim._packing.rows import Row
from fim._packing.rules import Packing
from fim._packing.source import SourceCursor
from fim._packing.states import STATE, StreamState, checked_state, loader_identity


class RowStream:
    """`first_index` is as for `SourceCursor`."""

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
        self._pass = new_pass(self._cursor, self._builder, self.packing)
        self._rows: Iterator[Row] | None = None  # None until the first row is asked for
        self.has_ended = False
        self._has_failed = False

    def __iter__(self) -> "RowStream":
        return self

    def __next__(self) -> Row:
        if self._has_failed:
            raise FimError("This Packer stopped at an error, in the middle of a row. Load a state to go on.")
        if self._rows is None:
            self._rows = self._pass.rows(self._cursor.open(self._builder))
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
        return STATE.stamp({"identity": identity, **self._pass.state()})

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
        self._pass.load(state)
        self._has_failed = False
