"""The files that tell a loader about a folder: the dataset card, README.md, and Megatron's blend file.

The blend file's paths depend on where the folder lies, so the manifest does not list it, and any run may write it
again. Either file is left alone once someone has edited it; a copy of our last one tells.
"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from fim._base.files import atomic_write
from fim._core.documents import TRAIN
from fim._pairs.columns import PROMPT, other_columns
from fim._writers.folder import Folder
from fim._writers.formats import OUTPUT_FORMATS
from fim._writers.records import SHARD_FOLDERS, Manifest

# `datasets` caches a local folder under its name and its card, whatever the files hold. With the shards'
# hash in the card, a second folder called `out` is not served the first one's rows.
_HEADER = """---
configs:
- config_name: default
  description: {about}
  data_files:
{splits}---

"""
_SPLIT = "  - split: {split}\n    path: {files}\n"
# It names a file that is never written, so that `load_dataset` refuses half a corpus.
_NO_FILES = _SPLIT.format(split=TRAIN, files="this-run-is-unfinished.parquet")


def write_unfinished_card(folder: Folder, command: str) -> None:
    if not _was_edited(folder, command):
        _write_text(folder, folder.path / "README.md", _unfinished(command))


def write_card(folder: Folder, manifest: Manifest) -> None:
    if not _was_edited(folder, manifest.settings.command):
        text = _card(manifest)
        _write_text(folder, folder.state / "card", text)
        _write_text(folder, folder.path / "README.md", text)


def _unfinished(command: str) -> str:
    header = _HEADER.format(about="unfinished", splits=_NO_FILES)
    return f"{header}This run of `fim {command}` is unfinished. Run the same command again to resume it.\n"


def _was_edited(folder: Folder, command: str) -> bool:
    card, copy = folder.path / "README.md", folder.state / "card"
    if not card.exists():
        return False
    ours = [_unfinished(command).encode()]
    if copy.exists():
        ours.append(copy.read_bytes())
    return card.read_bytes() not in ours


def _write_text(folder: Folder, path: Path, text: str) -> None:
    with atomic_write(path, folder.scratch) as file:
        file.write(text.encode())


def _card(manifest: Manifest) -> str:
    output_format = OUTPUT_FORMATS[manifest.settings.to]
    header = ""
    if output_format.loads_in_datasets:
        splits = "".join(
            _SPLIT.format(split=split, files=f"{SHARD_FOLDERS[split]}/part-*{output_format.suffixes[0]}")
            for split in dict.fromkeys(shard.split for shard in manifest.shards)
        )
        header = _HEADER.format(about=f"shards {manifest.shards_digest}", splits=splits + _features(manifest))
    if manifest.sources:
        return header + _about_a_mix(manifest)
    return header + (_about_pairs(manifest) if manifest.settings.makes_pairs else _about_rows(manifest))


def _features(manifest: Manifest) -> str:
    """Returns the column types of JSON Lines pairs, as `datasets` cannot guess that of a list that starts empty."""
    settings = manifest.settings
    if not manifest.settings.makes_pairs or OUTPUT_FORMATS[settings.to].has_column_types:
        return ""
    fields = [pa.field(PROMPT, pa.string()), *other_columns(has_ids=True)]
    return f"dataset_info:\n  features: {json.dumps(list(map(_feature, fields)))}\n"


def _feature(field: pa.Field) -> dict[str, Any]:
    if not pa.types.is_list(field.type):
        return {"name": field.name, "dtype": str(field.type)}
    item = field.type.value_type
    return {"name": field.name, "list": list(map(_feature, item)) if pa.types.is_struct(item) else str(item)}


def _about_pairs(manifest: Manifest) -> str:
    settings, stats = manifest.settings, manifest.stats
    return (
        f"# Fill-in-the-middle pairs\n\n{stats.rows:,} prompts with their completions from {stats.documents:,} "
        f"files, written by fim-toolkit {manifest.fim_version}. Each pair has at most {settings.max_tokens:,} "
        "tokens.\n\n"
        "Train on the completion alone, with no chat template and no second end token, and let the trainer cut no "
        "row. `manifest.json` has the settings and the checksums. `fim inspect` shows the data "
        "and `fim verify` checks it.\n"
    )


def _about_rows(manifest: Manifest) -> str:
    settings, stats = manifest.settings, manifest.stats
    column = "input_ids" if settings.tokenizer else "text"
    return (
        f"# Fill-in-the-middle data\n\n{stats.rows:,} rows of `{column}` from {stats.documents:,} documents, "
        f"written by fim-toolkit {manifest.fim_version} at {settings.level} level. "
        f"{stats.fim_rate:.1%} of fragments are FIM examples, {stats.spm_share:.1%} of those in SPM order.\n\n"
    ) + _how_to_use_rows("the settings")


def _about_a_mix(manifest: Manifest) -> str:
    settings, stats = manifest.settings, manifest.stats
    return (
        f"# Fill-in-the-middle data\n\n{stats.rows:,} rows of {settings.context_length:,} `input_ids`, mixed from "
        f"{len(manifest.sources):,} folder(s) and shuffled by fim-toolkit {manifest.fim_version}.\n\n"
    ) + _how_to_use_rows("each source's share and epochs")


def _how_to_use_rows(in_the_manifest: str) -> str:
    return (
        "The data is already transformed, so train on it without a second FIM step. `manifest.json` has "
        f"{in_the_manifest}, the special ids and the checksums. `fim inspect` shows the data and `fim verify` checks "
        "it.\n"
    )


class _BlendFile(NamedTuple):
    path: Path
    content: bytes
    is_relative: bool


def write_blend(folder: Folder, manifest: Manifest) -> list[str]:
    """Writes each split's blend file, where the format has one, and returns notes for the user."""
    return [note for file in _blend_files(folder, manifest) for note in _write_blend_file(folder, file)]


def _write_blend_file(folder: Folder, file: _BlendFile) -> list[str]:
    copy = folder.state / file.path.stem
    if _content(file.path) not in (None, file.content, _content(copy)):
        return [
            f"{file.path} is not as a run wrote it, so it was left alone. For one that lists this folder's shards, "
            "move it away and run this command again."
        ]
    for path in (file.path, copy):
        if _content(path) != file.content:
            with atomic_write(path, folder.state) as stream:
                stream.write(file.content)
    if file.is_relative:
        return [
            f"The trainer cannot take whitespace or unprintable characters in a path, so {file.path} has paths "
            "relative to its folder. Start the trainer there, or move the folder and run this command again with "
            "the new -o."
        ]
    return []


def blend_warnings(folder: Folder, manifest: Manifest) -> list[str]:
    """Returns what `fim verify` cannot vouch for. It is no fault, as the file may be meant for another machine."""
    return [
        f"that {file.path.name} leads the trainer to these shards: it names another folder, or was edited. To "
        f"write it anew, delete it and run the same `fim {manifest.settings.command}` command with this folder as -o"
        for file in _blend_files(folder, manifest)
        if _content(file.path) not in (None, file.content)
    ]


def _blend_files(folder: Folder, manifest: Manifest) -> Iterator[_BlendFile]:
    """Yields each split's blend file as it should be."""
    blend = OUTPUT_FORMATS[manifest.settings.to].blend
    if blend is None:
        return
    place = folder.path.resolve()
    is_relative = " " in str(place) or not str(place).isprintable()  # no other whitespace is printable
    for split, shards in itertools.groupby(manifest.shards, lambda shard: shard.split):
        text = blend.text(manifest, list(shards), Path() if is_relative else place)
        yield _BlendFile(folder.path / blend.name_for(split), text.encode(), is_relative)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
