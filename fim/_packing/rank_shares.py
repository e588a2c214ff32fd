"""An endless share in which a rank packs only its own documents.

How many rows a part makes is unknown until it is tokenised, so ranks cannot agree on an epoch's last step without
talking to each other. In an endless pass none runs out.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from fim._base.errors import FimError
from fim._packing.examples import ExampleBuilder
from fim._packing.rows import Row
from fim._packing.rules import Packing
from fim._packing.shares import Member, Share, is_sequence, is_stream, own_copy
from fim._packing.stream import RowStream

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

    def turns(self, rank: Member) -> Iterator[Row]:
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
