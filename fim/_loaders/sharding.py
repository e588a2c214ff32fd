"""One loader worker's share of an epoch, and each rank's turn within it."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fim._base.errors import FimError
from fim._loaders.source import STATE, blocks_of_item, loader_identity
from fim._loaders.stream import RowStream
from fim._packing.examples import ExampleBuilder
from fim._packing.packer import Packing
from fim._packing.rows import TokenRow

# --- One loader worker's share of an epoch, and each rank's turn within it.
# ---
# --- A sequence is packed in stretches whose size depends on the data alone, so its rows are the same for any
# --- number of workers. Every rank packs the same rows and keeps its own turn: that costs some tokenising, and
# --- lets all ranks end together without talking to each other. `rank_shares.py` has the way that costs none.

# The rows depend on these four, through the size of a stretch.
_SAMPLED_DOCUMENTS = 64
_CHARACTERS_A_SLOT = 512  # per id of row length: some 150 rows a stretch, of which the last is padded
_BEST_FIT_FACTOR = 4  # best-fit needs more documents to choose from
_CHARACTERS_A_BLOCK = 3  # stands for its end token


class Member(NamedTuple):
    """One of several loader workers, or of several ranks."""

    number: int
    total: int


def is_stream(texts: object) -> bool:
    """Whether it is a streaming `datasets` source, which divides itself among loader workers."""
    return any(
        kind.__name__ in ("IterableDataset", "IterableColumn") and kind.__module__.startswith("datasets.")
        for kind in type(texts).__mro__
    )


def is_sequence(texts: object) -> bool:
    is_torch_stream = any(kind.__name__ == "IterableDataset" for kind in type(texts).__mro__)
    return hasattr(texts, "__len__") and hasattr(texts, "__getitem__") and not (is_torch_stream or is_stream(texts))


def own_copy(stream: Any) -> Any:
    """A loaded state sticks to a stream, and its epoch lies in memory that all workers share. `copy.copy` would
    keep both in common with the original.
    """
    twin = object.__new__(type(stream))
    vars(twin).update(vars(stream), _epoch=0)
    return twin


class Share:
    """With `repeat`, it runs on into the next epoch. A sequence's stretches are then dealt out across epochs, so that
    no worker's documents come round more often than another's.
    """

    def __init__(
        self, texts: Any, builder: ExampleBuilder, packing: Packing, epoch: int, worker: Member, repeat: bool
    ) -> None:
        self.first_epoch = epoch
        self._epoch = epoch
        self._repeat = repeat
        self._texts = texts
        self._builder = builder
        self._packing = packing
        self._workers = worker.total
        self._stretch_size = self._measure_stretch() if is_sequence(texts) else None
        self._move_to(self._first_stretch(worker))

    @property
    def _stretches(self) -> int:
        """How many there are in an epoch."""
        if self._stretch_size is None:
            return self._stretches_of_a_stream()
        return max(1, math.ceil(len(self._texts) / self._stretch_size))

    def turns(self, rank: Member) -> Iterator[TokenRow]:
        rows = self._rows()
        while turn := list(itertools.islice(rows, rank.total)):
            if rank.number < len(turn):
                yield turn[rank.number]
            else:
                yield self._padding_row()

    def identity(self) -> dict[str, Any]:
        identity = loader_identity(self._builder, self._packing, None) | {
            "documents": None if self._stretch_size is None else len(self._texts),
            "workers": self._workers,
        }
        if self._repeat:
            identity["repeat"] = True
        return identity

    def state(self) -> dict[str, Any]:
        return STATE.stamp(
            {
                "identity": self.identity(),
                "epoch": self._epoch,
                "stretch": self._stretch,
                "stretch_size": self._stretch_size,
                "packer": self._stream.state(),
            }
        )

    def load(self, state: Mapping[str, Any]) -> None:
        if self._stretch_size is not None:  # the saved place counts in stretches of the saved size
            self._stretch_size = state["stretch_size"] or self._stretch_size
        self._epoch = state["epoch"]
        self._move_to(state["stretch"])
        self._stream.load(state["packer"], self._packing)

    def _rows(self) -> Iterator[TokenRow]:
        without_rows = 0  # stretches in a row; a worker that has no documents must not repeat them for ever
        has_given_rows = False
        while without_rows <= self._longest_round():
            without_rows += 1
            for row in self._stream:
                without_rows = 0
                has_given_rows = True
                yield row
            next_stretch = self._next_stretch()
            if next_stretch >= self._stretches and not self._repeat:
                return
            self._stream.rewind_source()
            self._move_to(next_stretch)
        if has_given_rows and self._workers == 1:
            raise FimError(
                f"The source, a {type(self._texts).__name__}, gave no text after its first epoch, so it cannot "
                "be repeated. Give one that starts over each time it is iterated, such as a list."
            )

    def _stretches_of_a_stream(self) -> int:
        """A source that is no sequence is one stretch a worker."""
        return self._workers

    def _first_stretch(self, worker: Member) -> int:
        """It and the next are counted from the start of the epoch in progress, and may lie in a later one."""
        return worker.number

    def _next_stretch(self) -> int:
        return self._stretch + self._workers

    def _longest_round(self) -> int:
        """After so many stretches, this worker has had every one that it ever gets."""
        return self._stretches

    def _move_to(self, stretch: int) -> None:
        if self._repeat:
            self._epoch += stretch // self._stretches
            stretch %= self._stretches
        self._stretch = stretch  # the one in progress
        self._stream = self._open_stretch()

    def _open_stretch(self) -> RowStream:
        if self._stretch_size is None:
            source = own_copy(self._texts) if is_stream(self._texts) else self._texts
            if hasattr(source, "set_epoch"):
                source.set_epoch(self._epoch)
            return RowStream(source, self._builder, self._packing, (self._epoch, self._stretch), first_index=0)
        first = self._stretch * self._stretch_size
        indices = range(first, min(first + self._stretch_size, len(self._texts)))
        documents = (self._texts[index] for index in indices)
        return RowStream(documents, self._builder, self._packing, self._epoch, first_index=first)

    def _measure_stretch(self) -> int:
        """How many documents make a stretch, from a sample of their lengths."""
        count = len(self._texts)
        sample = range(0, count, max(1, count // _SAMPLED_DOCUMENTS))
        characters = 0
        for index in sample:
            for block in blocks_of_item(self._builder, self._texts[index], index, None):
                characters += len(block.text) + _CHARACTERS_A_BLOCK
        wanted = _CHARACTERS_A_SLOT * self._packing.length
        if self._packing.is_best_fit:
            wanted *= _BEST_FIT_FACTOR
        return max(1, wanted * len(sample) // max(characters, 1))

    def _padding_row(self) -> TokenRow:
        row = TokenRow(self._packing.length)
        row.pad(self._builder.token("pad"))
        return row


# --- An endless share in which a rank packs only its own documents.
# ---
# --- How many rows a part makes is unknown until it is tokenised, so ranks cannot agree on an epoch's last step without
# --- talking to each other. In an endless pass none runs out.

# Each epoch shuffles a stream's shards, so a rank may get only empty ones for several rounds. It must not end for that.
_ROUNDS_OF_A_STREAM = 32


class RankShare(Share):
    """A sequence's stretches are dealt to the workers of all ranks. A stream has one stretch a rank, which `datasets`
    divides among that rank's workers.
    """

    def __init__(
        self, texts: Any, builder: ExampleBuilder, packing: Packing, epoch: int, worker: Member, rank: Member
    ) -> None:
        self._rank = rank
        self._worker = worker
        if is_sequence(texts):
            self._hand = Member(worker.number * rank.total + rank.number, worker.total * rank.total)
        elif is_stream(texts) and hasattr(texts, "shard"):
            self._hand = rank
        else:
            raise FimError(
                f'With divide="documents", the source is a {type(texts).__name__}, which cannot be divided. Give a '
                "list, a `datasets.Dataset` or a `datasets.IterableDataset`."
            )
        super().__init__(texts, builder, packing, epoch, worker, repeat=True)

    def turns(self, rank: Member) -> Iterator[TokenRow]:
        return self._rows()

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"divide": "documents", "world_size": self._rank.total, "rank": self._rank.number}

    def _stretches_of_a_stream(self) -> int:
        return self._rank.total

    def _first_stretch(self, worker: Member) -> int:
        return self._own_stretch_from(0)

    def _next_stretch(self) -> int:
        return self._own_stretch_from(self._stretch + 1)

    def _longest_round(self) -> int:
        if is_stream(self._texts) and self._worker.number == 0:  # the one worker that always has a shard
            return _ROUNDS_OF_A_STREAM * self._stretches
        return 2 * self._stretches  # one whole round, wherever in the one before it we began

    def _own_stretch_from(self, stretch: int) -> int:
        """Stretches are dealt in turn, epoch after epoch. Whenever the deal would repeat itself, it moves on by one
        hand. So every hand gets each stretch equally often, and a short one does not come round more than a long one.
        """
        epoch_start = self._epoch * self._stretches
        period = math.lcm(self._stretches, self._hand.total)
        numbers = itertools.count(epoch_start + stretch)
        own = next(number for number in numbers if (number + number // period) % self._hand.total == self._hand.number)
        return own - epoch_start

    def _open_stretch(self) -> RowStream:
        if is_sequence(self._texts):
            return super()._open_stretch()
        from datasets.distributed import split_dataset_by_node

        source = own_copy(split_dataset_by_node(own_copy(self._texts), self._stretch, self._rank.total))
        source.set_epoch(self._epoch)
        key = (self._epoch, self._stretch, self._worker.number)
        return RowStream(source, self._builder, self._packing, key, first_index=0)
