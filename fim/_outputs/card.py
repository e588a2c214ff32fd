"""The dataset card, README.md, which tells `datasets` what to load."""

import hashlib
from pathlib import Path
from typing import Any

from fim._base.files import publishing
from fim._outputs.folder import Folder
from fim._outputs.formats import OUTPUT_FORMATS

# `datasets` caches a local folder under its name and its card, whatever the files hold. With the shards'
# hash in the card, a second folder called `out` is not served the first one's rows.
_HEADER = """---
configs:
- config_name: default
  description: {about}
  data_files:
  - split: train
    path: {files}
---

"""
# It names a file that is never written, so that `load_dataset` refuses half a corpus.
_UNFINISHED = (
    _HEADER.format(about="unfinished", files="this-run-is-unfinished.parquet")
    + "This run of `fim transform` is unfinished. Run the same command again to resume it.\n"
)


def write_unfinished_card(folder: Folder) -> None:
    if not _was_edited(folder):
        _write(folder, folder.path / "README.md", _UNFINISHED)


def write_card(folder: Folder, manifest: dict[str, Any]) -> None:
    if not _was_edited(folder):
        text = _card(manifest)
        _write(folder, folder.state / "card", text)
        _write(folder, folder.path / "README.md", text)


def _was_edited(folder: Folder) -> bool:
    """A card that someone has edited is left alone. A copy of our last one is kept to tell."""
    card, copy = folder.path / "README.md", folder.state / "card"
    if not card.exists():
        return False
    ours = [_UNFINISHED.encode()]
    if copy.exists():
        ours.append(copy.read_bytes())
    return card.read_bytes() not in ours


def _write(folder: Folder, path: Path, text: str) -> None:
    with publishing(path, folder.scratch) as file:
        file.write(text.encode())


def _card(manifest: dict[str, Any]) -> str:
    settings, stats = manifest["settings"], manifest["stats"]
    output_format = OUTPUT_FORMATS[settings["to"]]
    header = ""
    if output_format.loads_in_datasets:
        digest = hashlib.sha256("".join(shard["sha256"] for shard in manifest["shards"]).encode()).hexdigest()
        header = _HEADER.format(about=f"shards {digest[:16]}", files=f"data/part-*{output_format.suffixes[0]}")
    column = "input_ids" if settings["tokenizer"] else "text"
    return header + (
        f"# Fill-in-the-middle data\n\n{stats['rows']:,} rows of `{column}` from {stats['documents']:,} documents, "
        f"written by fim-toolkit {manifest['fim_version']} at {settings['level']} level. "
        f"{stats['fim_rate']:.1%} of fragments are FIM examples, {stats['spm_share']:.1%} of those in SPM order.\n\n"
        "The data is already transformed, so train on it without a second FIM step. `manifest.json` has the "
        "settings, the special ids and the checksums. `fim inspect` shows the data and `fim verify` checks it.\n"
    )
