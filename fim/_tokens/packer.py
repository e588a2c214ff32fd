"""Rows from a Python source of documents, with exact resume."""

import copy
import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError
from fim._core.documents import Block
from fim._core.draws import Key, fingerprint
from fim._core.repository import Repository
from fim._tokens.encoder import Encoder
from fim._tokens.rows import Row, RowFiller

STATE_VERSION = 1


class Packer:
    """Packs documents into rows of exactly `length` ids. Only the ends of rows are padded.

    `texts` yields strings, records with a text, content or code field, or repositories. Iteration carries
    on from the last row given, and starts over once every row has been given.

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
        overflow: str = "carry",
        key: Key = None,
    ) -> None:
        # Iterating any of these would pack characters, keys or a data frame's column names.
        is_one_thing = isinstance(texts, str | bytes | Mapping | os.PathLike | Repository) or hasattr(texts, "iloc")
        if is_one_thing or not isinstance(encoder, Encoder):
            raise FimError(
                f"The source is a {type(texts).__name__} and the encoder a {type(encoder).__name__}; give an iterable "
                "of documents, such as frame['text'].tolist(), and a fim.Encoder."
            )
        self._texts: Any = texts
        self._encoder = encoder
        self._key = key
        self._filler = RowFiller(encoder._builder, length, level, overflow)
        self._stateful = _has_exact_state(texts)
        self._rewind: Any = None  # a stateful source's own state before we moved it
        self._source_state: Any = None
        self._start_over()

    def __iter__(self) -> "Packer":
        if self._ended:
            self._start_over()
        return self

    def __next__(self) -> npt.NDArray[np.int64]:
        return np.array(self._next_row().ids, np.int64)

    def state_dict(self) -> dict[str, Any]:
        """Where iteration stands, as plain JSON values. It holds the unplaced rest of one document."""
        blocks = [*filter(None, [self._filler.block]), *self._pending]
        source = self._source_state
        if self._stateful and self._rows is not None:
            source = self._texts.state_dict()
        return {
            "format_version": STATE_VERSION,
            "identity": self._identity(),
            "position": self._position,
            "last_seen": self._last_seen,
            "source": copy.deepcopy(source),
            "leftover": [b._asdict() | {"seed": b.seed.hex(), "opens": list(b.opens)} for b in blocks],
            "placed": self._filler.at,
            "owed": self._filler.owed,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from a saved state. Other settings, or another source, are refused."""
        check_state(state, self._identity())
        if self._rows is not None and not self._stateful and isinstance(self._texts, Iterator):
            if state == self.state_dict():
                return
            raise FimError("The source is an iterator that has been read from. Resume with a fresh one.")
        self._start_over()
        self._position, self._last_seen = state["position"], state["last_seen"]
        self._source_state = copy.deepcopy(state["source"])
        self._pending.extend(
            Block(**b | {"seed": bytes.fromhex(b["seed"]), "opens": tuple(b["opens"])}) for b in state["leftover"]
        )
        self._filler.at, self._filler.owed = state["placed"], state["owed"]

    def _start_over(self) -> None:
        self._rows: Iterator[Row] | None = None
        self._ended = self._failed = False
        self._position = 0  # items taken from the source
        self._last_seen = ""  # a short hash of the last of them
        self._source_state = None
        self._pending: deque[Block] = deque()
        self._filler.block, self._filler.at, self._filler.owed = None, 0, 0

    def _next_row(self) -> Row:
        if self._failed:
            raise FimError("This Packer stopped at an error, in the middle of a row. Load a state to go on.")
        if self._rows is None:
            self._rows = self._filler.rows(self._blocks(self._items()))
        try:
            return next(self._rows)
        except StopIteration:
            self._ended = True
            raise
        except BaseException:
            self._failed = True
            raise

    def _items(self) -> Iterator[Any]:
        """The source, from just after the items already taken."""
        if self._stateful:
            start = self._source_state or copy.deepcopy(self._rewind)
            self._rewind = self._rewind or copy.deepcopy(self._texts.state_dict())
            if start:
                self._texts.load_state_dict(start)
        items: Iterator[Any] = iter(self._texts)
        if self._position and not self._stateful:
            last = list(itertools.islice(items, self._position - 1, self._position))
            if not last or _glance(self._split(last[0], self._position - 1)) != self._last_seen:
                raise FimError(
                    f"Document {self._position} of the source is not the one that the state was saved at. "
                    "Resume with the same documents in the same order."
                )
        return items

    def _blocks(self, items: Iterator[Any]) -> Iterator[Block]:
        while self._pending:
            yield self._pending.popleft()
        for item in items:
            blocks = self._split(item, self._position)
            self._position += 1
            self._last_seen = _glance(blocks)
            self._pending.extend(blocks)
            while self._pending:
                yield self._pending.popleft()

    def _split(self, item: Any, index: int) -> list[Block]:
        try:
            return self._encoder._blocks(item, self._key_for(index))
        except FimError as error:
            raise FimError(f"Item {index} of the source: {error}") from None

    def _key_for(self, index: int) -> Key:
        return self._key

    def _identity(self) -> dict[str, Any]:
        filler = self._filler
        return copy.deepcopy(self._encoder._identity) | {
            "length": filler.length,
            "level": filler.level,
            "overflow": filler.overflow,
            "key": fingerprint(0, self._key, "").hex()[:16],
        }


def check_state(state: Mapping[str, Any], identity: dict[str, Any]) -> None:
    version = state.get("format_version") if isinstance(state, Mapping) else None
    if version != STATE_VERSION:
        raise FimError(
            f"The state has format version {version!r}; this release reads version {STATE_VERSION}. Give the "
            "result of state_dict(), or upgrade fim-toolkit."
        )
    for name, now in identity.items():
        if (saved := state["identity"].get(name)) != now:
            raise FimError(
                f"The state was saved with {name} {saved!r}, and this loader has {now!r}. "
                "Resume with the same settings."
            )


def _has_exact_state(texts: object) -> bool:
    """A shuffled `datasets` stream leaves its buffer out of its state, so it is replayed instead."""
    steps = [getattr(texts, "_ex_iterable", None)]
    for step in steps:
        steps += filter(None, [getattr(step, "ex_iterable", None), *getattr(step, "ex_iterables", ())])
    is_buffered = any("BufferShuffled" in type(step).__name__ for step in steps)
    return hasattr(texts, "state_dict") and hasattr(texts, "load_state_dict") and not is_buffered


def _glance(blocks: list[Block]) -> str:
    return blocks[-1].seed[:8].hex() if blocks else ""
