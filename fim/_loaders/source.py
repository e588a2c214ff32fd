"""A loader's source of documents: what kind it is, and a location in it that can be saved and found again."""

import copy
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fim._base.errors import FimError
from fim._core.blocks import Block
from fim._core.draws import Key
from fim._core.repositories import Repository
from fim._packing.encoder import Encoder, builder_of
from fim._packing.examples import ExampleBuilder


def builder_for(texts: object, encoder: object) -> ExampleBuilder:
    """Checks a loader's source and encoder, and returns the encoder's builder."""
    # Iterating any of these would pack characters, keys or a data frame's column names.
    is_one_thing = isinstance(texts, str | bytes | Mapping | os.PathLike | Repository) or hasattr(texts, "iloc")
    if is_one_thing or not isinstance(encoder, Encoder):
        raise FimError(
            f"The source is a {type(texts).__name__} and the encoder a {type(encoder).__name__}; give an iterable "
            "of documents, such as frame['text'].tolist(), and a fim.Encoder."
        )
    return builder_of(encoder)


def is_stream(texts: object) -> bool:
    """Whether it is a streaming `datasets` source, which divides itself among loader workers."""
    return any(
        kind.__name__ in ("IterableDataset", "IterableColumn") and kind.__module__.startswith("datasets.")
        for kind in type(texts).__mro__
    )


def is_sequence(texts: object) -> bool:
    is_torch_stream = any(kind.__name__ == "IterableDataset" for kind in type(texts).__mro__)
    return hasattr(texts, "__len__") and hasattr(texts, "__getitem__") and not (is_torch_stream or is_stream(texts))


def independent_copy(stream: Any) -> Any:
    """Returns a copy of a `datasets` stream with a state and an epoch of its own.

    A loaded state sticks to a stream, and its epoch lies in memory that all workers share. `copy.copy` would keep
    both in common with the original.
    """
    twin = object.__new__(type(stream))
    vars(twin).update(vars(stream), _epoch=0)
    return twin


def blocks_of_item(builder: ExampleBuilder, item: object, index: int, key: Key) -> list[Block]:
    try:
        return builder.blocks(item, key)
    except FimError as error:
        raise FimError(f"Item {index} of the source: {error}") from None


class SourceCursor:
    """Reads a source's documents, and can return to a saved location.

    With `first_index`, items are numbered from it and each has a key of its own, so equal ones get other cuts.
    """

    def __init__(self, texts: Iterable[Any], key: Key, first_index: int | None) -> None:
        self._texts: Any = texts
        self._key = key
        self._first_index = first_index
        self._keeps_state = _has_exact_state(texts)  # otherwise it is read again, and skipped ahead
        self._state_at_first: Any = None  # such a source's state before we first moved it
        self.can_go_back = self._keeps_state or not isinstance(texts, Iterator)
        self.start_over()

    def start_over(self) -> None:
        self.go_to({"position": 0, "last_seen": "", "source": None})

    def go_to(self, location: Mapping[str, Any]) -> None:
        self._position: int = location["position"]  # items taken from the source
        self._last_seen: str = location["last_seen"]  # a short hash of the last of them
        self._source_state: Any = copy.deepcopy(location["source"])  # until the source is opened
        self._is_open = False

    def rewind_source(self) -> None:
        """Puts a source that keeps its own state back where we found it, for another cursor."""
        if self._state_at_first:
            self._texts.load_state_dict(copy.deepcopy(self._state_at_first))

    def location(self) -> dict[str, Any]:
        """Returns where the cursor is, as plain JSON values for `go_to`."""
        source_state = self._source_state
        if self._keeps_state and self._is_open:
            source_state = self._texts.state_dict()
        return {"position": self._position, "last_seen": self._last_seen, "source": copy.deepcopy(source_state)}

    def open(self, builder: ExampleBuilder) -> Iterator[list[Block]]:
        """Returns an iterator over each document's blocks, from just after the items already taken."""
        if self._keeps_state:
            state = self._source_state or copy.deepcopy(self._state_at_first)
            if not self._state_at_first:
                self._state_at_first = copy.deepcopy(self._texts.state_dict())
            if state:
                self._texts.load_state_dict(state)
        items: Iterator[Any] = iter(self._texts)
        if self._position and not self._keeps_state:
            self._skip_taken(builder, items)
        return self._documents(builder, items)

    def _skip_taken(self, builder: ExampleBuilder, items: Iterator[Any]) -> None:
        index = self._position - 1
        last_taken = list(itertools.islice(items, index, index + 1))
        if not last_taken or _short_hash(self._blocks_of(builder, last_taken[0], index)) != self._last_seen:
            raise FimError(
                f"Document {self._position} of the source is not the one that the state was saved at. "
                "Resume with the same documents in the same order."
            )

    def _documents(self, builder: ExampleBuilder, items: Iterator[Any]) -> Iterator[list[Block]]:
        self._is_open = True  # only now, since a source's own state may be stale until it is read from
        for item in items:
            blocks = self._blocks_of(builder, item, self._position)
            self._position += 1
            self._last_seen = _short_hash(blocks)
            yield blocks

    def _blocks_of(self, builder: ExampleBuilder, item: object, index: int) -> list[Block]:
        key = self._key if self._first_index is None else (self._key, self._first_index + index)
        return blocks_of_item(builder, item, index, key)


def _has_exact_state(texts: object) -> bool:
    """Returns whether the source can resume from its own state.

    A shuffled `datasets` stream leaves its buffer out of its state, so it is replayed instead.
    """
    has_state = hasattr(texts, "state_dict") and hasattr(texts, "load_state_dict")
    return has_state and not _has_shuffle_buffer(getattr(texts, "_ex_iterable", None))


def _has_shuffle_buffer(step: object) -> bool:
    """Whether this step of a `datasets` stream, or one that it reads from, shuffles in a buffer."""
    if step is None:
        return False
    earlier = [getattr(step, "ex_iterable", None), *getattr(step, "ex_iterables", ())]
    return "BufferShuffled" in type(step).__name__ or any(map(_has_shuffle_buffer, earlier))


def _short_hash(blocks: list[Block]) -> str:
    return blocks[-1].seed[:8].hex() if blocks else ""
