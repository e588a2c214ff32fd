"""The lists of records that a run left out: one a unit while it runs, one for the whole run at the end."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

from fim._base.files import publishing
from fim._base.jsonl import dump_record
from fim._base.records import Record
from fim._corpus.folder import LISTS, Folder
from fim._corpus.plan import Unit
from fim._corpus.reader import Listener, Place


@contextlib.contextmanager
def listing(folder: Folder, index: int) -> Iterator[Listener]:
    files: dict[str, IO[bytes]] = {}
    with contextlib.ExitStack() as stack:

        def listen(name: str, place: Place, details: Record) -> None:
            if name not in files:
                files[name] = stack.enter_context(publishing(_path(folder, name, index), folder.scratch))
            source, start, _ = place.piece
            where = {"jsonl": {"line": place.number}, "source": {}}.get(source.kind, {"row": start + place.number})
            files[name].write(dump_record({"file": source.path, **where, **details}))

        yield listen


def merge_lists(folder: Folder, units: Sequence[Unit], receipts: Sequence[dict[str, Any]]) -> None:
    """A unit that starts inside a file counts lines from its own start, so earlier units' lines are added."""
    for name in LISTS:
        if not any(_path(folder, name, index).exists() for index in range(len(units))):
            continue
        with publishing(folder.path / f"{name}.jsonl", folder.scratch) as out:
            before = 0
            for index, (unit, receipt) in enumerate(zip(units, receipts, strict=True)):
                before = before if unit[0].start else 0
                with contextlib.suppress(FileNotFoundError), _path(folder, name, index).open("rb") as file:
                    for record in map(json.loads, file):
                        out.write(dump_record(record | ({"line": before + record["line"]} if "line" in record else {})))
                before += receipt["lines"]


def _path(folder: Folder, name: str, index: int) -> Path:
    return folder.state / name / f"{index}.jsonl"
