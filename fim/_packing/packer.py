"""Packed rows as NumPy arrays."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._core.draws import Key
from fim._packing.encoder import Encoder
from fim._packing.rules import Packing, overflow_or_default
from fim._packing.source import builder_for
from fim._packing.states import packing_to_continue
from fim._packing.stream import RowStream


class Packer:
    """Packs documents into rows of exactly `length` ids. Only the ends of rows are padded.

    Iteration carries on from the last row given, and starts over once every row has been given.

    Args:
        texts: Yields strings, records with a text, content or code field, or repositories.
        encoder: The transform and the tokenizer.
        length: Ids in a row.
        level: "context" packs first, and transforms within each row. "document" transforms first.
        overflow: At context level, for text that runs past the row's edge. "spread" makes examples of drawn lengths,
            and "carry" one example; both move the rest to the next row. "trim", the paper's rule, drops it.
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
        """Continue from a saved state. Other settings, or another source, are refused.

        Args:
            state: What `state_dict` gave.
        """
        packing = self._rows.packing
        self._rows.load(state, packing if self._is_overflow_named else packing_to_continue(packing, state))
