"""The blend file, which lists the shards with their weights for a trainer.

Its paths depend on where the folder lies, so the manifest does not list it, and any run may write it again.
"""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.files import publishing
from fim._outputs.folder import Folder, split_of
from fim._outputs.formats import OUTPUT_FORMATS


class _Wanted(NamedTuple):
    path: Path
    content: bytes
    is_relative: bool


def write_blend(folder: Folder, manifest: dict[str, Any]) -> list[str]:
    """Gives notes for the user. A file that someone else wrote or edited is left alone; a copy of ours tells."""
    return [note for wanted in _wanted(folder, manifest) for note in _write(folder, wanted)]


def _write(folder: Folder, wanted: _Wanted) -> list[str]:
    copy = folder.state / wanted.path.stem
    if _content(wanted.path) not in (None, wanted.content, _content(copy)):
        return [
            f"{wanted.path} is not as a run wrote it, so it was left alone. For one that lists this folder's shards, "
            "move it away and run this command again."
        ]
    for path in (wanted.path, copy):
        if _content(path) != wanted.content:
            with publishing(path, folder.state) as file:
                file.write(wanted.content)
    if wanted.is_relative:
        return [
            f"The trainer cannot take whitespace or unprintable characters in a path, so {wanted.path} has paths "
            "relative to its folder. Start the trainer there, or move the folder and run this command again with "
            "the new -o."
        ]
    return []


def doubts_about_blend(folder: Folder, manifest: dict[str, Any]) -> list[str]:
    """What `fim verify` cannot vouch for. It is no fault, since the file may be meant for another machine."""
    return [
        f"that {wanted.path.name} leads the trainer to these shards: it names another folder, or was edited. To "
        "write it anew, delete it and run the same `fim transform` command with this folder as -o"
        for wanted in _wanted(folder, manifest)
        if _content(wanted.path) not in (None, wanted.content)
    ]


def _wanted(folder: Folder, manifest: dict[str, Any]) -> Iterator[_Wanted]:
    """One for each split."""
    blend = OUTPUT_FORMATS[manifest["settings"]["to"]].blend
    if blend is None:
        return
    place = folder.path.resolve()
    is_relative = " " in str(place) or not str(place).isprintable()  # no other whitespace is printable
    for split, shards in itertools.groupby(manifest["shards"], split_of):
        text = blend.text(manifest | {"shards": list(shards)}, Path() if is_relative else place)
        yield _Wanted(folder.path / blend.name_for(split), text.encode(), is_relative)


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None
