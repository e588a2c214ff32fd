"""A shard of a dataset in a format that only the `datasets` library reads."""

import contextlib
import json
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import msgspec

from fim._base.errors import FimError, brief
from fim._base.urls import access_remedy
from fim._inputs.formats.base import InputFormat, Numbered
from fim._inputs.sources import Piece, Source


class Shard(NamedTuple):
    """A source's path is these fields as a JSON array, without the last two where neither is set."""

    name: str
    config: str | None
    split: str
    number: int
    commit: str | None = None
    data_dir: str | None = None

    @property
    def path(self) -> str:
        return json.dumps(self if self.commit or self.data_dir else self[:4])

    @classmethod
    def from_path(cls, path: str) -> "Shard":
        try:
            return msgspec.convert(json.loads(path), cls)
        except (ValueError, RecursionError):
            raise FimError(f"The recorded input {brief(path)} is damaged. Run again, into a new folder.") from None


class DatasetShard(InputFormat):
    is_file = False

    def read(self, piece: Piece, wanted: Collection[str]) -> Iterator[Numbered]:
        import datasets

        shard = Shard.from_path(piece.source.path)
        with asking_datasets(shard.name):
            dataset = datasets.load_dataset(
                shard.name,
                shard.config,
                data_dir=shard.data_dir,
                split=shard.split,
                revision=shard.commit,
                streaming=True,
            )
            yield from enumerate(dataset.shard(dataset.num_shards, shard.number), 1)

    def weight(self, source: Source) -> float:
        """It is not known, so the shard fills its unit."""
        return math.inf


@contextlib.contextmanager
def asking_datasets(name: str) -> Iterator[None]:
    try:
        yield
    except FimError:
        raise
    except Exception as error:  # the library passes on its parsers' and its HTTP client's errors
        remedy = access_remedy(f"hf://datasets/{name}", error) or (
            f"{type(error).__name__}: {str(error)[:300]} Check the name, --dataset-config, --revision, --data-dir "
            "and the network."
        )
        raise FimError(f"{name} is not a file, and `datasets` could not read it. {remedy}") from None
