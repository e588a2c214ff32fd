"""One loader worker's share of an epoch, and each rank's turn within it.

A sequence is packed in stretches whose size depends on the data alone, so its rows are the same for any
number of workers. Every rank packs the same rows and keeps its own turn: that costs some tokenising, and
lets all ranks end together without talking to each other.
"""

import copy
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from fim._core.draws import Key
from fim._tokens.encoder import Encoder
from fim._tokens.ids import join
from fim._tokens.packer import STATE_VERSION, Packer
from fim._tokens.rows import Row

_SAMPLED = 64
_CHARACTERS_A_SLOT = 512  # per id of row length: some 150 rows a stretch, of which the last is padded


def is_stream(texts: object) -> bool:
    """Whether it is a streaming `datasets` source, which divides itself among loader workers."""
    return any(
        k.__name__ in ("IterableDataset", "IterableColumn") and k.__module__.startswith("datasets.")
        for k in type(texts).__mro__
    )


def is_sequence(texts: object) -> bool:
    is_torch_stream = any(kind.__name__ == "IterableDataset" for kind in type(texts).__mro__)
    return hasattr(texts, "__len__") and hasattr(texts, "__getitem__") and not (is_torch_stream or is_stream(texts))


class _Indexed(Packer):
    """Gives each document a key of its own, so that equal documents get different cuts."""

    first = 0

    def _key_for(self, index: int) -> Key:
        return self._key, self.first + index


class Share:
    def __init__(
        self, texts: Any, encoder: Encoder, packing: dict[str, Any], epoch: int, worker: int, workers: int
    ) -> None:
        self._texts = texts
        self._encoder = encoder
        self._packing = packing
        self.epoch = epoch
        self._workers = workers
        self._stretch = worker
        self._base = Packer(texts, encoder, **packing)._identity()
        self._size = self._stretch_size() if is_sequence(texts) else None
        self._packer = self._open()

    def turns(self, rank: int, world_size: int) -> Iterator[Row]:
        rows = self._rows()
        while turn := list(itertools.islice(rows, world_size)):
            yield turn[rank] if rank < len(turn) else self._filler(turn[0].length)

    def identity(self) -> dict[str, Any]:
        documents = None if self._size is None else len(self._texts)
        return self._base | {"documents": documents, "documents_in_a_stretch": self._size, "workers": self._workers}

    def state(self) -> dict[str, Any]:
        return {
            "format_version": STATE_VERSION,
            "identity": self.identity(),
            "epoch": self.epoch,
            "stretch": self._stretch,
            "packer": self._packer.state_dict(),
        }

    def load(self, state: Mapping[str, Any]) -> None:
        self._stretch = state["stretch"]
        self._packer = self._open()
        self._packer.load_state_dict(state["packer"])

    def _rows(self) -> Iterator[Row]:
        while True:
            yield from iter(self._packer._next_row, None)
            if self._size is None or (self._stretch + self._workers) * self._size >= len(self._texts):
                return
            self._stretch += self._workers
            self._packer = self._open()

    def _open(self) -> Packer:
        if self._size is None:
            source = copy.copy(self._texts) if is_stream(self._texts) else self._texts  # a loaded state sticks to it
            if hasattr(source, "set_epoch"):
                source.set_epoch(self.epoch)
            return _Indexed(source, self._encoder, **self._packing, key=(self.epoch, self._stretch))
        first = self._stretch * self._size
        indices = range(first, min(first + self._size, len(self._texts)))
        packer = _Indexed(map(self._texts.__getitem__, indices), self._encoder, **self._packing, key=self.epoch)
        packer.first = first
        return packer

    def _stretch_size(self) -> int:
        indices = range(0, len(self._texts), max(1, len(self._texts) // _SAMPLED))
        sampler = Packer((), self._encoder)
        characters = sum(len(block.text) + 3 for i in indices for block in sampler._split(self._texts[i], i))
        return int(max(1, _CHARACTERS_A_SLOT * self._packing["length"] * len(indices) // max(characters, 1)))

    def _filler(self, length: int) -> Row:
        row = Row(length)
        row.parts.append(join([self._encoder._builder.token("pad")] * length))
        return row
