"""The lists of records that a run left out: one a unit while it runs, one for the whole run at the end."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from fim._base.files import publishing
from fim._base.jsonl import dump_record
from fim._base.records import Record
from fim._inputs.reader import IGNORED, Listener
from fim._inputs.sources import LeftOutPath, Unit
from fim._outputs.folder import Folder, list_names
from fim._outputs.receipts import Receipt

_BEFORE_THE_UNITS = -1


@contextlib.contextmanager
def listing(folder: Folder, index: int) -> Iterator[Listener]:
    """Writes one unit's lists. A list with no entry gets no file."""
    files: dict[str, IO[bytes]] = {}
    with contextlib.ExitStack() as stack:

        def listen(name: str, entry: Record) -> None:
            if name not in files:
                files[name] = stack.enter_context(publishing(_unit_list(folder, name, index), folder.scratch))
            files[name].write(dump_record(entry))

        yield listen


def list_unread_paths(folder: Folder, paths: Sequence[LeftOutPath]) -> None:
    with listing(folder, _BEFORE_THE_UNITS) as listener:
        for each in paths:
            listener(IGNORED, {"file": each.path, "reason": each.reason})


def merge_lists(folder: Folder, units: Sequence[Unit], receipts: Sequence[Receipt]) -> None:
    """`receipts` open with those of the pass that first read each unit."""
    earlier_lines = dict(enumerate(_earlier_lines(units, receipts[: len(units)])))
    for name in list_names():
        indices = sorted(int(path.stem) for path in (folder.state / name).glob("*.jsonl"))
        if not indices:
            continue
        with publishing(folder.path / f"{name}.jsonl", folder.scratch) as merged:
            for index in indices:
                merged.writelines(_renumbered(_unit_list(folder, name, index), earlier_lines.get(index, 0)))


def first_entry(folder: Folder, name: str) -> Record:
    """Of one unit's list. There must be one."""
    with min((folder.state / name).glob("[0-9]*.jsonl")).open("rb") as file:
        entry: Record = json.loads(file.readline())
    return entry


def _earlier_lines(units: Sequence[Unit], receipts: Sequence[Receipt]) -> Iterator[int]:
    """For each unit, how many lines of its file the units before it read. It counts lines from its own start."""
    count = 0
    for unit, receipt in zip(units, receipts, strict=True):
        if unit[0].start == 0:
            count = 0
        yield count
        count += receipt["lines"]


def _renumbered(path: Path, earlier_lines: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        for entry in map(json.loads, file):
            if "line" in entry:
                entry["line"] += earlier_lines
            yield dump_record(entry)


def _unit_list(folder: Folder, name: str, index: int) -> Path:
    return folder.state / name / f"{index}.jsonl"
