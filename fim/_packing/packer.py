"""Packed rows as NumPy arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._core.draws import Key
from fim._packing.encoder import Encoder
from fim._packing.rules import Packing
from fim._packing.stream import RowStream, builder_for


class Packer:
    """Packs documents into rows of exactly `length` ids. Only the ends of rows are padded.

    Iteration carries on from the last row given, and starts over once every row has been given.

    Args:
        texts: Yields strings, records with a text, content or code field, or repositories.
        encoder: The transform and the tokenizer.
        length: Ids in a row.
        level: "context" packs first, and transforms within each row. "document" transforms first.
        overflow: At context level, "carry" moves what does not fit to the next row. "trim", the paper's rule, drops it.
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
        overflow: str = "carry",
        key: Key = None,
    ) -> None:
        self._rows = RowStream(texts, builder_for(texts, encoder), Packing(length, level, overflow), key)

    def __iter__(self) -> "Packer":
        if self._rows.has_ended:
            self._rows.start_over()
        return self

    def __next__(self) -> npt.NDArray[np.int64]:
        return np.array(next(self._rows).ids, np.int64)

    def state_dict(self) -> dict[str, Any]:
        """Where iteration stands, as plain JSON values. It holds the text of the document in progress."""
        return self._rows.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from a saved state. Other settings, or another source, are refused.

        Args:
            state: What `state_dict` gave.
        """
        self._rows.load(state)
