"""No command replaces one of its inputs, or a file of another kind than it writes."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.jsonl import scan
from fim._base.records import Record


class FileKind(NamedTuple):
    name: str  # with its article
    is_one: Callable[[Path], bool]


def refuse_to_replace(output: Path, kind: FileKind, inputs: Iterable[object] = ()) -> None:
    """Inputs that are not paths are passed over. A pipe, a device and an empty file hold nothing to lose."""
    if output.is_dir():
        raise FimError(f"{output} is a folder, and would have to be {kind.name}. Choose another -o.")
    if not output.is_file():
        return
    for source in inputs:
        if is_same_file(output, source):
            raise FimError(f"Writing {output} would replace the input {source}. Choose another -o.")
    if output.stat().st_size and not kind.is_one(output):
        raise FimError(
            f"Writing {output} would replace a file that is not {kind.name}. Choose another -o, or remove that file."
        )


def is_same_file(path: Path, source: object) -> bool:
    """By any name: a link, a hard link or another spelling."""
    return isinstance(source, str | os.PathLike) and path.exists() and os.path.exists(source) and path.samefile(source)


def holds_only(path: Path, is_of_the_kind: Callable[[Record], bool]) -> bool:
    """Whether a file has records, all of one kind. Its last line may be cut off."""
    has_records = False
    has_a_bad_line = False
    try:
        for _line, record in scan(path):
            if record is None:
                continue
            if has_a_bad_line:
                return False
            if not isinstance(record, dict):
                has_a_bad_line = True
            elif is_of_the_kind(record):
                has_records = True
            else:
                return False
    except FimError:  # it is not JSON Lines
        return False
    return has_records
