"""Packed rows for a `DataLoader`."""

import copy
import dataclasses
import os
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from fim._base.errors import FimError
from fim._base.validation import check_bool, check_int, choose
from fim._loaders.sharding import RankShard, ShardIndex, WorkerShard
from fim._loaders.source import builder_for, is_sequence, is_stream
from fim._loaders.state import ShardState, checked_state, packing_to_continue
from fim._packing.encoder import Encoder
from fim._packing.packer import OVERFLOWS, Packing, overflow_or_default
from fim._packing.rows import TokenRow, prompt_mask


class _LoadedState(NamedTuple):
    process: int  # in which it was loaded
    state: dict[str, Any]


class PackedDataset(torch.utils.data.IterableDataset[dict[str, torch.Tensor]]):
    """Packed rows for a `DataLoader`, each given once across all workers and ranks.

    A row has `input_ids`, `attention_mask` and `context_mask`, which is true on each example's prompt. Every rank
    gets as many rows as the others; where they do not come out even, one is all padding.

    Args:
        texts: A sequence of documents, such as a list or a `datasets.Dataset`, or a streaming
            `datasets.IterableDataset`.
        encoder: The transform and the tokenizer.
        length: Token ids per row.
        level: "context" packs first, and transforms within each row. "document" transforms first.
        overflow: At context level, for text that runs past the sequence boundary. "spread" makes examples of random
            lengths, and "carry" one example; both move the rest to the next row. "trim" drops it, as in Bavarian et al.
            Without one it is "spread", or the rule of a loaded state.
        packing: "stream" joins documents in their order. "best-fit" splits no document that fits a row.
        rank: This process's number. Without it and `world_size`, both come from `torch.distributed`.
        world_size: How many processes share the rows. Give 1 where something else divides the batches.
        repeat: Make one endless pass, in which each epoch follows the last. The transformers `Trainer` needs it to
            resume exactly.
        divide: What the ranks divide among them. With "rows", each packs the whole source and keeps one row in every
            `world_size`. With "documents", each packs only its own part, and has a state of its own. That needs
            `repeat`.
    """

    def __init__(
        self,
        texts: Iterable[Any],
        encoder: Encoder,
        length: int = 2048,
        *,
        level: str = "context",
        overflow: str | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        packing: str = "stream",
        repeat: bool = False,
        divide: str = "rows",
    ) -> None:
        self._texts = texts
        self._encoder = encoder
        self._packing = Packing(length, level, overflow_or_default(overflow), packing)
        self._is_overflow_named = overflow is not None
        self._repeat = check_bool("repeat", repeat)
        self._divides_documents = choose("divide", divide, ("rows", "documents")) == "documents"
        if self._divides_documents and not self._repeat:
            raise FimError(
                'With divide="documents", the ranks would reach an epoch\'s end at different steps. Give repeat=True, '
                "and train for a number of steps."
            )
        self._given_rank = _checked_rank(rank, world_size)
        self._parents_rank = ShardIndex(0, 1)
        # In shared memory, so that persistent workers see a new epoch, the parent sees that it has workers, and
        # the next epoch's workers see the rule of a state that was loaded in this one's.
        self._overflow = _shared_number().fill_(OVERFLOWS.index(self._packing.overflow))
        self._epoch = _shared_number()
        self._runs_in_workers = _shared_number()
        self._shard: WorkerShard | None = None
        self._has_begun = False
        self._loaded: _LoadedState | None = None
        self._new_shard(0, self._packing)  # refuses a source or a length that will not do

    def set_epoch(self, epoch: int) -> None:
        """Gives the next pass its own cuts. A loaded state from an earlier epoch is left behind.

        Args:
            epoch: The pass's number, from 0.
        """
        epoch = check_int("epoch", epoch, 0)
        if epoch and not self._repeat and _is_under_trainer():
            warnings.warn(
                "The transformers Trainer cannot resume exactly in a second pass over a dataset that has no length. "
                "Give PackedDataset repeat=True.",
                stacklevel=2,
            )
        self._epoch.fill_(epoch)
        if self._loaded and self._loaded.state["epoch"] < epoch:
            self._loaded = None
        if self._shard and self._shard.first_epoch != epoch:
            self._shard = None

    def __iter__(self) -> Iterator[dict[str, torch.Tensor]]:
        rank = self._rank()
        self._check_source(rank)
        self._runs_in_workers.fill_(_is_in_a_worker())
        self._has_begun = True
        loaded = self._loaded
        self._loaded = None
        if loaded is None:
            self._shard = self._new_shard(int(self._epoch), self._packing_in_force())
        elif loaded.process == os.getpid():
            self._shard = self._new_shard(loaded.state["epoch"], self._packing_in_force())
            self._shard.load(loaded.state)
        else:
            raise FimError("A state loaded here does not reach loader workers. Use torchdata's StatefulDataLoader.")
        return map(_as_tensors, self._shard.rows_for_rank(rank))

    def state_dict(self) -> dict[str, Any]:
        """Where this worker stands, as plain JSON values. With `divide="rows"` it is the same on every rank."""
        if self._runs_in_workers and not _is_in_a_worker():
            raise FimError(
                "The rows come from loader workers, which hold the state. Use torchdata's StatefulDataLoader."
            )
        if self._loaded:
            return copy.deepcopy(self._loaded.state)
        shard = self._shard or self._new_shard(int(self._epoch), self._packing_in_force())
        return shard.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next pass finish the saved epoch. Other settings, or another worker count, are refused.

        Args:
            state: What `state_dict` gave.
        """
        packing = self._packing if self._is_overflow_named else packing_to_continue(self._packing, state)
        identity = self._new_shard(0, packing).identity()
        self._loaded = _LoadedState(os.getpid(), checked_state(state, ShardState, identity))
        self._overflow.fill_(OVERFLOWS.index(packing.overflow))

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return vars(self) | {"_shard": None, "_parents_rank": self._rank()}

    def _packing_in_force(self) -> Packing:
        return dataclasses.replace(self._packing, overflow=OVERFLOWS[int(self._overflow)])

    def _new_shard(self, epoch: int, packing: Packing) -> WorkerShard:
        builder = builder_for(self._texts, self._encoder)
        if self._divides_documents:
            return RankShard(self._texts, builder, packing, epoch, _worker(), self._rank())
        return WorkerShard(self._texts, builder, packing, epoch, _worker(), self._repeat)

    def _check_source(self, rank: ShardIndex) -> None:
        texts = self._texts
        if _worker().total > 1 and not (is_sequence(texts) or is_stream(texts)):
            raise FimError(
                f"A {type(texts).__name__} cannot be divided among loader workers, so each would repeat its "
                "rows. Give a list or a `datasets` dataset, or set num_workers to 0 or 1."
            )
        if rank.total > 1 and is_stream(texts) and getattr(texts, "_distributed", None):
            raise FimError(
                "The source is already split by node, and PackedDataset divides it too. Give the whole source."
            )
        if isinstance(texts, Iterator) and (self._has_begun or self._repeat):
            raise FimError("The source is an iterator, which is read once, so it has no second epoch. Give a list.")

    def _rank(self) -> ShardIndex:
        if self._given_rank:
            return self._given_rank
        if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
            return self._parents_rank
        if torch.distributed.get_world_size() > 1 and _is_under_accelerate():
            raise FimError(
                "accelerate and the transformers Trainer divide batches among ranks, and dividing twice drops data. "
                "Give world_size=1, or give rank and world_size for a loader that accelerate does not prepare."
            )
        return ShardIndex(torch.distributed.get_rank(), torch.distributed.get_world_size())


def _checked_rank(rank: int | None, world_size: int | None) -> ShardIndex | None:
    if rank is None and world_size is None:
        return None
    number = 0 if rank is None else check_int("rank", rank, 0)
    total = 0 if world_size is None else check_int("world_size", world_size, 1)
    if number >= total or (rank is None and total > 1):
        raise FimError(f"rank is {rank} and world_size is {world_size}; give both, with rank below world_size.")
    return ShardIndex(number, total)


def _shared_number() -> torch.Tensor:
    number: torch.Tensor = torch.zeros((), dtype=torch.int64).share_memory_()  # type: ignore[no-untyped-call]
    return number


def _is_in_a_worker() -> bool:
    return torch.utils.data.get_worker_info() is not None


def _worker() -> ShardIndex:
    info = torch.utils.data.get_worker_info()
    return ShardIndex(info.id, info.num_workers) if info else ShardIndex(0, 1)


def _is_under_accelerate() -> bool:
    accelerate = sys.modules.get("accelerate.state")
    return bool(accelerate and accelerate.AcceleratorState._shared_state)


def _is_under_trainer() -> bool:
    return "transformers.trainer" in sys.modules and _is_under_accelerate()


def _as_tensors(row: TokenRow) -> dict[str, torch.Tensor]:
    return {
        "input_ids": torch.from_numpy(np.array(row.ids, np.int64)),
        "attention_mask": (torch.arange(row.length) < row.used).long(),
        "context_mask": torch.from_numpy(prompt_mask(row.length, row.marks)),
    }
