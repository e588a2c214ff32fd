"""A shard of a dataset in a format that only the `datasets` library reads."""

import json
import math
from collections.abc import Collection, Iterator

from fim._inputs.formats.base import InputFormat, Numbered
from fim._inputs.sources import Piece, Source


class DatasetShard(InputFormat):
    is_file = False

    def read(self, piece: Piece, wanted: Collection[str]) -> Iterator[Numbered]:
        import datasets

        name, config, split, shard = json.loads(piece.source.path)
        dataset = datasets.load_dataset(name, config, split=split, streaming=True)
        return enumerate(dataset.shard(dataset.num_shards, shard), 1)

    def weight(self, source: Source) -> float:
        """It is not known, so the shard fills its unit."""
        return math.inf


def shard_path(name: str, config: str | None, split: str, shard: int) -> str:
    return json.dumps([name, config, split, shard])
