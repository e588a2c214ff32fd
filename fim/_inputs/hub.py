"""Datasets as the `datasets` library knows them: on the Hub, in a folder with a card, or saved to disk."""

import hashlib
import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._inputs.formats import INPUT_FORMATS
from fim._inputs.formats.dataset_shard import shard_path
from fim._inputs.sources import Source, describe

_CARD_WITH_CONFIGS = re.compile(rb"---\r?\n(?:(?!---).*\n)*?configs:")


def dataset_sources(name: str, config: str | None, split: str | None) -> list[Source]:
    """A split's files where one of our formats reads them, and otherwise its shards as `datasets` streams them."""
    import datasets

    try:
        builder = datasets.load_dataset_builder(name, config)
        split = _pick_split(name, builder.config.data_files, split)
        files = builder.config.data_files[split]
        kind = _our_kind(builder, files)
        if kind:
            return [describe(path, kind) for path in files]
        shards = builder.as_streaming_dataset(split).num_shards
    except FimError:
        raise
    except Exception as error:  # the library passes on its HTTP client's errors
        raise FimError(
            f"{name} is not a file, and `datasets` could not open it ({type(error).__name__}: "
            f"{str(error)[:300]}). Check the name, --dataset-config and the network."
        ) from None
    version = hashlib.sha256(repr((list(files), files.origin_metadata)).encode()).hexdigest()[:16]
    return [Source(shard_path(name, config, split, shard), "stream", 0, version) for shard in range(shards)]


def _our_kind(builder: Any, files: Collection[str]) -> str | None:
    selects_part = any(getattr(builder.config, option, None) for option in ("field", "filters", "columns"))
    if selects_part or any(file.endswith(".zip") for file in files):
        return None
    for kind, input_format in INPUT_FORMATS.items():
        if input_format.builder == builder.name:
            return kind
    return None


def saved_sources(folder: Path, split: str | None) -> list[Source]:
    """The Arrow files of a `save_to_disk` folder, in their order. None for any other folder."""
    try:
        if (folder / "dataset_dict.json").is_file():
            splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            folder /= _pick_split(str(folder), splits, split)
        if not ((folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()):
            return []
        files = json.loads((folder / "state.json").read_bytes())["_data_files"]
        return [describe(str(folder / file["filename"]), "arrow") for file in files]
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise FimError(f"{folder} is a damaged save_to_disk folder ({error!r}). Save it again.") from None


def has_card(folder: Path) -> bool:
    """Whether a dataset card says which files make up which split."""
    card = folder / "README.md"
    return card.is_file() and bool(_CARD_WITH_CONFIGS.match(card.read_bytes()[: 2**16]))


def _pick_split(name: str, splits: Collection[str], wanted: str | None) -> str:
    names = [str(split) for split in splits]
    default = names[0] if len(names) == 1 else "train"
    split = wanted or default
    if split not in names:
        raise FimError(f"{name} has no split {split!r}. Give --split with one of: {', '.join(names)}.")
    return split
