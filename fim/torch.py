"""The transform inside a PyTorch data loader."""

import copy
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fim._base.errors import FimError, brief, missing_extra
from fim._base.values import choose, whole
from fim._tokens.encoder import Encoder
from fim._tokens.packer import check_state
from fim._tokens.rows import Row
from fim._tokens.shares import Share, is_sequence, is_stream

try:
    import torch
except ImportError:
    raise ImportError(str(missing_extra("fim.torch", "torch"))) from None

__all__ = ["Collator", "PackedDataset"]

_IGNORED = -100
_EPOCH, _IN_WORKERS = 0, 1


class PackedDataset(torch.utils.data.IterableDataset[dict[str, torch.Tensor]]):
    """Packed rows for a `DataLoader`, each given once across all workers and ranks.

    `texts` is a sequence (a list, a `datasets.Dataset`) or a streaming `datasets.IterableDataset`. Call
    `set_epoch` for fresh cuts. `rank` and `world_size` default to those of `torch.distributed`. Every
    rank gets as many rows as the others; where they do not come out even, one is all padding.
    """

    def __init__(
        self,
        texts: Iterable[Any],
        encoder: Encoder,
        length: int = 2048,
        *,
        level: str = "context",
        overflow: str = "carry",
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._texts = texts
        self._encoder = encoder
        self._packing = {"length": length, "level": level, "overflow": overflow}
        self._is_placed = world_size is not None
        self._place = whole("rank", rank or 0, 0), whole("world_size", 1 if world_size is None else world_size, 1)
        if self._place[0] >= self._place[1] or (rank is None and self._place[1] > 1) or (rank == 0 and not world_size):
            raise FimError(f"rank is {rank} and world_size is {world_size}; give both, with rank below world_size.")
        # In shared memory, so that persistent workers see a new epoch.
        self._shared = torch.zeros(2, dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
        self._share: Share | None = None
        self._has_begun = False
        self._resume: tuple[int, Mapping[str, Any]] | None = None
        self._identity = self._new_share(0).identity()

    def set_epoch(self, epoch: int) -> None:
        """Gives the next pass its own cuts. A loaded state from an earlier epoch is left behind."""
        self._shared[_EPOCH] = epoch = whole("epoch", epoch, 0)
        if self._resume and self._resume[1]["epoch"] < epoch:
            self._resume = None
        if self._share and self._share.epoch != epoch:
            self._share = None

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        rank, world_size = self._ranks()
        if _worker()[1] > 1 and not (is_sequence(self._texts) or is_stream(self._texts)):
            raise FimError(
                f"A {type(self._texts).__name__} cannot be divided among loader workers, so each would repeat its "
                "rows. Give a list or a `datasets` dataset, or set num_workers to 0 or 1."
            )
        if world_size > 1 and is_stream(self._texts) and getattr(self._texts, "_distributed", None):
            raise FimError(
                "The source is already split by node, and PackedDataset divides rows. Give the whole source."
            )
        if isinstance(self._texts, Iterator) and self._has_begun:
            raise FimError("The source is an iterator that has been read, so it has no second epoch. Give a list.")
        self._shared[_IN_WORKERS] = torch.utils.data.get_worker_info() is not None
        resume, self._resume, self._has_begun = self._resume, None, True
        if resume and resume[0] != os.getpid():
            raise FimError("A state loaded here does not reach loader workers. Use torchdata's StatefulDataLoader.")
        self._share = self._new_share(resume[1]["epoch"] if resume else int(self._shared[_EPOCH]))
        if resume:
            self._share.load(resume[1])
        return map(self._item, self._share.turns(rank, world_size))

    def state_dict(self) -> dict[str, Any]:
        """Where this worker stands, as plain JSON values. It is the same on every rank."""
        if self._shared[_IN_WORKERS] and not torch.utils.data.get_worker_info():
            raise FimError(
                "The rows come from loader workers, which hold the state. Use torchdata's StatefulDataLoader."
            )
        if self._resume:
            return copy.deepcopy(dict(self._resume[1]))
        return (self._share or self._new_share(int(self._shared[_EPOCH]))).state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass finishes the saved epoch. Other settings, or another worker count, are refused."""
        check_state(state, self._identity | {"workers": _worker()[1]})
        self._resume = os.getpid(), state

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return vars(self) | {"_share": None, "_place": self._ranks()}

    def _new_share(self, epoch: int) -> Share:
        return Share(self._texts, self._encoder, self._packing, epoch, *_worker())

    def _ranks(self) -> tuple[int, int]:
        if self._is_placed or not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return self._place
        accelerate = sys.modules.get("accelerate.state")
        if torch.distributed.get_world_size() > 1 and accelerate and accelerate.AcceleratorState._shared_state:
            raise FimError(
                "accelerate and the transformers Trainer divide batches among ranks, and dividing twice drops data. "
                "Give world_size=1, or give rank and world_size for a loader that accelerate does not prepare."
            )
        return torch.distributed.get_rank(), torch.distributed.get_world_size()

    def _item(self, row: Row) -> dict[str, torch.Tensor]:
        context = torch.zeros(row.length, dtype=torch.bool)
        for mark in row.marks:
            context[max(mark.start, 0) : max(mark.middle, 0)] = True
        return {
            "input_ids": torch.from_numpy(np.array(row.ids, np.int64)),
            "attention_mask": (torch.arange(row.length) < row.used).long(),
            "context_mask": context,
        }


class Collator:
    """Makes batches of `input_ids`, `labels` and `attention_mask`. Labels are not shifted; the model does that.

    It takes `PackedDataset`'s rows, or any rows of ids such as `fim transform` writes. With `loss="middle"`,
    an example is trained on its middle and its end alone; plain text is still trained in full. With
    `position_ids`, positions restart after each end token.
    """

    def __init__(self, encoder: Encoder, *, loss: str = "all", position_ids: bool = False) -> None:
        if not isinstance(encoder, Encoder):
            raise FimError(f"encoder is {brief(encoder)}; give the fim.Encoder that made the rows.")
        self._pad, self._end = encoder.special_ids["pad"], encoder.special_ids["end"]
        self._middle_only = choose("loss", loss, ("all", "middle")) == "middle"
        self._position_ids = position_ids

    def __call__(self, rows: Sequence[Any]) -> dict[str, torch.Tensor]:
        items = [row if isinstance(row, Mapping) else {"input_ids": row} for row in rows]
        ids = torch.full((len(items), max(len(item["input_ids"]) for item in items)), self._pad)
        mask, labels = torch.zeros_like(ids), torch.full_like(ids, _IGNORED)
        for index, item in enumerate(items):
            row = torch.as_tensor(item["input_ids"]).long()
            used = torch.as_tensor(item["attention_mask"]).bool() if "attention_mask" in item else self._unpadded(row)
            trained = used & ~self._context(item) if self._middle_only else used
            ids[index, : len(row)], mask[index, : len(row)] = row, used
            labels[index, : len(row)] = row.masked_fill(~trained, _IGNORED)
        mask[~mask.any(1), 0] = 1  # attention over nothing is not a number
        batch = {"input_ids": ids, "labels": labels, "attention_mask": mask}
        if self._position_ids:
            positions = torch.arange(ids.shape[1]).expand_as(ids)
            starts = torch.where((ids == self._end).roll(1, 1), positions, 0).cummax(1).values
            batch["position_ids"] = positions - starts
        return batch

    def _unpadded(self, row: torch.Tensor) -> torch.Tensor:
        """Padding follows an end token, so where the two are one id, the first of the last run is real."""
        text = (row != self._pad).nonzero()
        return torch.arange(len(row)) < (int(text[-1]) + 1 if len(text) else 0) + (self._pad == self._end)

    def _context(self, item: Mapping[str, Any]) -> torch.Tensor:
        if "context_mask" not in item:
            raise FimError(
                "loss='middle' needs PackedDataset's rows with their context_mask, since ids alone do not show where "
                "an SPM middle starts. With the transformers Trainer, set remove_unused_columns=False."
            )
        return torch.as_tensor(item["context_mask"])


def _worker() -> tuple[int, int]:
    info = torch.utils.data.get_worker_info()
    return (info.id, info.num_workers) if info else (0, 1)
