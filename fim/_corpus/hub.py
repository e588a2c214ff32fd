"""Datasets as the `datasets` library knows them: on the Hub, or in a folder with a card."""

import hashlib
import json
from collections.abc import Collection, Iterator
from typing import Any

from fim._base.errors import FimError

_OURS = {"json": "jsonl", "parquet": "parquet", "arrow": "arrow"}


def resolve(name: str, config: str | None, split: str | None) -> tuple[str, list[str], str]:
    """The kind of a split's parts, their paths, and their version. Our readers take the formats they know."""
    import datasets

    try:
        builder = datasets.load_dataset_builder(name, config)
        split = pick_split(name, builder.config.data_files, split)
        files = builder.config.data_files[split]
        selects = any(getattr(builder.config, option, None) for option in ("field", "filters", "columns"))
        if builder.name in _OURS and not selects and not any(file.endswith(".zip") for file in files):
            return _OURS[builder.name], list(files), ""
        shards = builder.as_streaming_dataset(split).num_shards
    except FimError:
        raise
    except Exception as error:  # the library passes on its HTTP client's errors
        raise FimError(
            f"{name} is not a file, and `datasets` could not open it ({type(error).__name__}: "
            f"{str(error)[:300]}). Check the name, --dataset-config and the network."
        ) from None
    version = hashlib.sha256(repr((list(files), files.origin_metadata)).encode()).hexdigest()[:16]
    return "stream", [json.dumps([name, config, split, shard]) for shard in range(shards)], version


def pick_split(name: str, splits: Collection[str], wanted: str | None) -> str:
    names = [str(split) for split in splits]
    split = wanted or (names[0] if len(names) == 1 else "train")
    if split not in names:
        raise FimError(f"{name} has no split {split!r}. Give --split with one of: {', '.join(names)}.")
    return split


def stream(path: str) -> Iterator[dict[str, Any]]:
    import datasets

    name, config, split, shard = json.loads(path)
    dataset = datasets.load_dataset(name, config, split=split, streaming=True)
    yield from dataset.shard(dataset.num_shards, shard)
