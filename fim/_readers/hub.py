"""Lists the files of a `datasets` dataset: on the Hub, in a folder with a card, or saved to disk."""

import contextlib
import hashlib
import itertools
import json
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.streams import is_url, open_raw, refuse_lfs_pointer
from fim._core.input_options import InputOptions
from fim._readers.formats import INPUT_FORMATS, StreamedShard, datasets_errors
from fim._readers.sources import Source, describe_source

_CARD_WITH_CONFIGS = re.compile(rb"---\r?\n(?:(?!---).*\n)*?configs:")
_DATASET_CARD = re.compile(rb"---\r?\n(?:(?!---).*\n)*?(dataset_info|task_categories|size_categories|pretty_name):")


def hub_sources(name: str, options: InputOptions, recorded: Mapping[str, Source]) -> tuple[list[Source], list[str]]:
    """Returns a Hub dataset's sources, and notes for the user. A resumed run stays at its recorded commit."""
    commit = _recorded_commit(name, recorded.values())
    sources = _sources(name, options, commit or options.revision, recorded)
    if commit and _latest_commit(name, options.revision) not in (commit, None):
        note = f"{name} has changed since this run began, which stays at commit {commit}. For the latest, use a new -o."
        return sources, [note]
    return sources, []


def folder_sources(folder: str, options: InputOptions) -> list[Source]:
    return _sources(folder, options, revision=None, recorded={})


def saved_sources(folder: Path, split: str | None) -> list[Source]:
    """Returns the Arrow files of a `save_to_disk` folder in their order, and none for any other folder."""
    try:
        if (folder / "dataset_dict.json").is_file():
            splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            folder /= _pick_split(str(folder), splits, split)
        if not ((folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()):
            return []
        files = json.loads((folder / "state.json").read_bytes())["_data_files"]
        return [describe_source(str(folder / file["filename"]), "arrow") for file in files]
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError) as error:
        raise FimError(f"{folder} is a damaged save_to_disk folder ({error!r}). Save it again.") from None


def has_configs(folder: Path) -> bool:
    """Returns whether the folder has a dataset card that says which files make up which split."""
    return bool(_CARD_WITH_CONFIGS.match(_readme(folder)))


def has_dataset_card(folder: Path) -> bool:
    """Returns whether the folder's README opens with metadata that only a dataset's has."""
    return bool(_DATASET_CARD.match(_readme(folder)))


def _readme(folder: Path) -> bytes:
    path = folder / "README.md"
    return path.read_bytes()[: 2**16] if path.is_file() else b""


def _sources(name: str, options: InputOptions, revision: str | None, recorded: Collection[str]) -> list[Source]:
    """Returns a split's files if one of our formats reads them, and otherwise its shards for streaming."""
    import datasets

    config, data_dir = options.dataset_config, options.data_dir
    with datasets_errors(name):
        builder = datasets.load_dataset_builder(name, config, data_dir=data_dir, revision=revision)
        split = _pick_split(name, builder.config.data_files, options.split)
        files = builder.config.data_files[split]
        kind = _native_kind(builder, files)
        if kind:
            return [describe_source(path, kind) for path in files]
        for path in itertools.filterfalse(is_url, files):
            with open_raw(path) as raw:
                refuse_lfs_pointer(path, raw.peek())
        count = builder.as_streaming_dataset(split).num_shards
    version = hashlib.sha256(repr((list(files), files.origin_metadata)).encode()).hexdigest()[:16]
    # A record may lack the commit. Its version then tells whether the dataset is still the same.
    commit = None if StreamedShard(name, config, split, 0).path in recorded else _commit_in(name, files[0])
    shards = (StreamedShard(name, config, split, number, commit, data_dir) for number in range(count))
    return [Source(shard.path, "stream", 0, version) for shard in shards]


def _native_kind(builder: Any, files: Collection[str]) -> str | None:
    selects_part = any(getattr(builder.config, option, None) for option in ("field", "filters", "columns"))
    if selects_part or any(file.endswith(".zip") for file in files):
        return None
    for kind, input_format in INPUT_FORMATS.items():
        if input_format.builder == builder.name:
            return kind
    return None


def _pick_split(name: str, splits: Collection[str], wanted: str | None) -> str:
    names = [str(split) for split in splits]
    default = names[0] if len(names) == 1 else "train"
    split = wanted or default
    if split not in names:
        raise FimError(f"{name} has no split {split!r}. Give --split with one of: {', '.join(names)}.")
    return split


def _recorded_commit(name: str, sources: Iterable[Source]) -> str | None:
    for source in sources:
        if source.kind == "stream":
            shard = StreamedShard.from_path(source.path)
            commit = shard.commit if shard.name == name else None
        else:
            commit = _commit_in(name, source.path)
        if commit:
            return commit
    return None


def _commit_in(name: str, path: str) -> str | None:
    found = re.search(rf"hf://datasets/{re.escape(name)}@([0-9a-f]{{40}})/", path)
    return found[1] if found else None


def _latest_commit(name: str, revision: str | None) -> str | None:
    """Returns a revision's commit, or None if the Hub does not say, as for a deleted branch."""
    from huggingface_hub import HfApi

    with contextlib.suppress(FimError), datasets_errors(name):
        return HfApi().dataset_info(name, revision=revision).sha
    return None
