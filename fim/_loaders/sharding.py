"""Dividing a source among loader workers and ranks.

The unit is a *chunk*, which is packed on its own. In a sequence, such as a list, it is a run of documents whose
number depends on the data alone, so the rows are the same for any number of workers. A stream is one chunk per
worker, and `datasets` does the dividing.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fim._base.errors import FimError
from fim._loaders.source import blocks_of_item, independent_copy, is_sequence, is_stream
from fim._loaders.state import STATE, loader_identity
from fim._loaders.stream import RowStream
from fim._packing.examples import ExampleBuilder
from fim._packing.packer import Packing
from fim._packing.rows import TokenRow

# The rows depend on these four, through the size of a chunk.
_SAMPLED_DOCUMENTS = 64
_CHARACTERS_PER_POSITION = 512  # per token of row length: some 150 rows per chunk, of which the last is padded
_BEST_FIT_FACTOR = 4  # best-fit needs more documents to choose from
_CHARACTERS_PER_BLOCK = 3  # stands for its EOS token

# Each epoch shuffles a stream's shards, so a rank may get only empty ones for several cycles. It must not end for that.
_EMPTY_STREAM_CYCLES = 32


class ShardIndex(NamedTuple):
    """One of several loader workers, or of several ranks."""

    number: int
    total: int


class WorkerShard:
    """One loader worker's rows, for `divide="rows"`. Chunks go to workers round-robin.

    Every rank packs the same rows, and keeps one in every `world_size`. That costs some tokenising, and lets all ranks
    end together without talking to each other.

    With `repeat`, the round-robin carries on into the next epoch, so that no worker's documents are seen more often
    than another's.
    """

    def __init__(
        self, texts: Any, builder: ExampleBuilder, packing: Packing, epoch: int, worker: ShardIndex, repeat: bool
    ) -> None:
        self.first_epoch = epoch
        self._epoch = epoch
        self._repeat = repeat
        self._texts = texts
        self._builder = builder
        self._packing = packing
        self._worker = worker
        self._chunk_size = _documents_per_chunk(texts, builder, packing) if is_sequence(texts) else None
        self._move_to(self._first_chunk())

    def rows_for_rank(self, rank: ShardIndex) -> Iterator[TokenRow]:
        """Yields this rank's row of each step. Where the last step has too few, that is a row of padding."""
        rows = self._rows()
        while step := list(itertools.islice(rows, rank.total)):
            if rank.number < len(step):
                yield step[rank.number]
            else:
                yield self._padding_row()

    def identity(self) -> dict[str, Any]:
        identity = loader_identity(self._builder, self._packing, None) | {
            "documents": None if self._chunk_size is None else len(self._texts),
            "workers": self._worker.total,
        }
        if self._repeat:
            identity["repeat"] = True
        return identity

    def state(self) -> dict[str, Any]:
        return STATE.stamp(
            {
                "identity": self.identity(),
                "epoch": self._epoch,
                "stretch": self._chunk,
                "stretch_size": self._chunk_size,
                "packer": self._stream.state(),
            }
        )

    def load(self, state: Mapping[str, Any]) -> None:
        if self._chunk_size is not None:  # the saved chunk number counts chunks of the saved size
            self._chunk_size = state["stretch_size"] or self._chunk_size
        self._epoch = state["epoch"]
        self._move_to(state["stretch"])
        self._stream.load(state["packer"], self._packing)

    def _rows(self) -> Iterator[TokenRow]:
        empty_chunks = 0  # consecutive ones; a worker that has no documents must not repeat them for ever
        has_given_rows = False
        while empty_chunks <= self._max_empty_chunks():
            empty_chunks += 1
            for row in self._stream:
                empty_chunks = 0
                has_given_rows = True
                yield row
            next_chunk = self._next_chunk()
            if next_chunk >= self._chunks_per_epoch() and not self._repeat:
                return
            self._stream.rewind_source()
            self._move_to(next_chunk)
        if has_given_rows and self._worker.total == 1:
            raise FimError(
                f"The source, a {type(self._texts).__name__}, gave no text after its first epoch, so it cannot "
                "be repeated. Give one that starts over each time it is iterated, such as a list."
            )

    def _move_to(self, chunk: int) -> None:
        """Opens a chunk. Its number counts from the start of the epoch in progress, and may lie in a later one."""
        if self._repeat:
            epochs, chunk = divmod(chunk, self._chunks_per_epoch())
            self._epoch += epochs
        self._chunk = chunk
        self._stream = self._open_stream() if self._chunk_size is None else self._open_slice(self._chunk_size)

    def _open_slice(self, size: int) -> RowStream:
        first = self._chunk * size
        documents = (self._texts[index] for index in range(first, min(first + size, len(self._texts))))
        return RowStream(documents, self._builder, self._packing, self._epoch, first_index=first)

    def _padding_row(self) -> TokenRow:
        row = TokenRow(self._packing.length)
        row.pad(self._builder.token("pad"))
        return row

    def _chunks_per_epoch(self) -> int:
        if self._chunk_size is None:
            return self._chunks_per_stream()
        return max(1, math.ceil(len(self._texts) / self._chunk_size))

    # RankShard overrides the methods from here on, to assign chunks across ranks too.

    def _chunks_per_stream(self) -> int:
        return self._worker.total

    def _first_chunk(self) -> int:
        return self._worker.number

    def _next_chunk(self) -> int:
        return self._chunk + self._worker.total

    def _max_empty_chunks(self) -> int:
        """Returns after how many chunks this worker has had every one that it ever gets."""
        return self._chunks_per_epoch()

    def _open_stream(self) -> RowStream:
        source = independent_copy(self._texts) if is_stream(self._texts) else self._texts
        if hasattr(source, "set_epoch"):
            source.set_epoch(self._epoch)
        return RowStream(source, self._builder, self._packing, (self._epoch, self._chunk), first_index=0)


class RankShard(WorkerShard):
    """One loader worker's rows, for `divide="documents"`: each rank packs only its own chunks.

    A sequence's chunks go round-robin to the workers of all ranks. A stream has one chunk per rank, which `datasets`
    divides among that rank's workers.

    It always repeats. How many rows a chunk makes is unknown until it is tokenised, so ranks could not agree on an
    epoch's last step without talking to each other.
    """

    def __init__(
        self, texts: Any, builder: ExampleBuilder, packing: Packing, epoch: int, worker: ShardIndex, rank: ShardIndex
    ) -> None:
        self._rank = rank
        if is_sequence(texts):
            self._shard = ShardIndex(worker.number * rank.total + rank.number, worker.total * rank.total)
        elif is_stream(texts) and hasattr(texts, "shard"):
            self._shard = rank
        else:
            raise FimError(
                f'With divide="documents", the source is a {type(texts).__name__}, which cannot be divided. Give a '
                "list, a `datasets.Dataset` or a `datasets.IterableDataset`."
            )
        super().__init__(texts, builder, packing, epoch, worker, repeat=True)

    def rows_for_rank(self, rank: ShardIndex) -> Iterator[TokenRow]:
        return self._rows()

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"divide": "documents", "world_size": self._rank.total, "rank": self._rank.number}

    def _chunks_per_stream(self) -> int:
        return self._rank.total

    def _first_chunk(self) -> int:
        return self._own_chunk_from(0)

    def _next_chunk(self) -> int:
        return self._own_chunk_from(self._chunk + 1)

    def _max_empty_chunks(self) -> int:
        if is_stream(self._texts) and self._worker.number == 0:  # the one worker that always gets a part of a stream
            return _EMPTY_STREAM_CYCLES * self._chunks_per_epoch()
        return 2 * self._chunks_per_epoch()  # one whole cycle, wherever in the one before it we began

    def _open_stream(self) -> RowStream:
        from datasets.distributed import split_dataset_by_node

        source = independent_copy(split_dataset_by_node(independent_copy(self._texts), self._chunk, self._rank.total))
        source.set_epoch(self._epoch)
        key = (self._epoch, self._chunk, self._worker.number)
        return RowStream(source, self._builder, self._packing, key, first_index=0)

    def _own_chunk_from(self, chunk: int) -> int:
        """Returns the first chunk, from this one on, that is this shard's.

        Chunks go to shards round-robin across epochs, and the assignment rotates by one each time that it would
        repeat. So every shard gets each chunk equally often, and a short chunk is not seen more often than a long one.
        """
        shard, chunks = self._shard, self._chunks_per_epoch()
        epoch_start = self._epoch * chunks
        period = math.lcm(chunks, shard.total)
        numbers = itertools.count(epoch_start + chunk)
        own = next(number for number in numbers if (number + number // period) % shard.total == shard.number)
        return own - epoch_start


def _documents_per_chunk(texts: Any, builder: ExampleBuilder, packing: Packing) -> int:
    """Returns the size of a sequence's chunks, from a sample of its documents' lengths."""
    sample = range(0, len(texts), max(1, len(texts) // _SAMPLED_DOCUMENTS))
    characters = 0
    for index in sample:
        for block in blocks_of_item(builder, texts[index], index, None):
            characters += len(block.text) + _CHARACTERS_PER_BLOCK
    wanted = _CHARACTERS_PER_POSITION * packing.length
    if packing.is_best_fit:
        wanted *= _BEST_FIT_FACTOR
    return max(1, wanted * len(sample) // max(characters, 1))
