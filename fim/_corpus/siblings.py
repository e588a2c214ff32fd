"""Staged files one by one, each with the rest of its repository at hand, for cross-file context.

The training split has an index of its own, so nothing in it can come from a held-out file. The validation split's
index has the files of both, as an editor would see them.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fim._core.documents import Document
from fim._corpus import groups
from fim._corpus.file_index import Entry
from fim._corpus.task import Task
from fim._inputs.formats.parquet import parquet_records
from fim._inputs.sources import Piece
from fim._syntax.languages import language_named


@dataclass(frozen=True)
class StagedRepository:
    """Equal in every task that it reaches into, so that a process prepares its search only once."""

    run: str
    index: str
    key: str
    entries: list[Any] = field(compare=False)
    paths: list[str] = field(compare=False)

    def text(self, number: int) -> str:
        return groups.read_text(Path(self.index).parent, self.entries[number])


def plan_tasks(area: Path, staged: Sequence[Task], split: str, size: int | None) -> list[Task]:
    """Ranges of the sorted index. A large repository is divided, so that workers can share it."""
    own = groups.staged_units(staged, split)
    index = groups.sorted_index(area, range(own.stop), split)
    size = size or groups.group_size(area, own)
    tasks: list[Task] = []
    filled = size
    start = 0  # the row at which a repository starts
    for entries in _by_repository(Piece(index), ("repo", "unit", "size", "is_context")):
        stop = start + len(entries)
        for row, entry in enumerate(entries, start):
            if entry["unit"] not in own or entry["is_context"]:
                continue
            if filled >= size:
                first_row, first_around = row, start
                tasks.append(Task([], split, len(tasks)))
                filled = 0
            filled += entry["size"]
            pieces = [Piece(index, first_row, row + 1)]
            tasks[-1] = Task(pieces, split, len(tasks) - 1, Piece(index, first_around, stop), own.start)
        start = stop
    return tasks


def read_documents(task: Task, run: str) -> Iterator[Document]:
    assert task.around
    (piece,) = task.pieces
    assert piece.stop
    start = task.around.start
    for entries in _by_repository(task.around, Entry._fields):
        key = entries[0]["repo"]
        repository = StagedRepository(run, piece.source.path, key, entries, [entry["path"] for entry in entries])
        name = groups.name_in(key)
        for number, entry in enumerate(entries):
            gives_pairs = entry["unit"] >= task.first_staged and not entry["is_context"]
            if gives_pairs and piece.start <= start + number < piece.stop:
                yield Document(
                    text=repository.text(number),
                    language=language_named(entry["language"]),
                    label=entry["language"],
                    path=entry["path"],
                    repo=name,
                    origin=f"{entry['path']} of repository {name!r}",
                    siblings=repository,
                )
        start += len(entries)


def _by_repository(piece: Piece, columns: Sequence[str]) -> Iterator[list[Any]]:
    entries: Iterator[Any] = parquet_records(piece.source.path, piece.start, piece.stop, columns)
    for _, members in itertools.groupby(entries, lambda entry: entry["repo"]):
        yield list(members)
