"""The index of staged files, and sorting it in bounded memory."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from fim._corpus.scratch import read_table, scratch_database, write_table


class Entry(NamedTuple):
    """One file. Its text is `size` bytes from `start` in its unit's staged texts."""

    repo: str
    rank: str  # what orders it within its repository
    path: str
    language: str | None
    unit: int
    start: int
    size: int
    is_context: int  # 1 for a duplicate that is only context


_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("repo", "rank", "path", "language")]
    + [(name, pa.int64()) for name in ("unit", "start", "size")]
    + [("is_context", pa.int8())]
)
_TABLES = """
    CREATE TABLE repositories (number INTEGER PRIMARY KEY, repo TEXT UNIQUE);
    CREATE TABLE files (number, rank, path, language, unit, start, size, is_context);
"""
_ADD_REPOSITORY = "INSERT OR IGNORE INTO repositories (repo) VALUES (?)"
_ADD_FILE = "INSERT INTO files VALUES ((SELECT number FROM repositories WHERE repo = ?), ?, ?, ?, ?, ?, ?, ?)"
_IN_ORDER = """
    SELECT repo, rank, path, language, unit, start, size, is_context FROM files CROSS JOIN repositories USING (number)
    ORDER BY files.number, rank, unit, start
"""


def write_index(path: Path, entries: Iterator[Sequence[Any]]) -> None:
    write_table(path, _SCHEMA, entries)


def sort_index(parts: Iterable[Path], target: Path) -> None:
    """Repositories keep the order of their first files in `parts`. Within one, files go by rank."""
    with scratch_database(target.with_suffix(".sqlite")) as database:
        database.executescript(_TABLES)
        for part in parts:
            for rows in read_table(part):
                repositories = dict.fromkeys(Entry(*row).repo for row in rows)
                database.executemany(_ADD_REPOSITORY, [(repo,) for repo in repositories])
                database.executemany(_ADD_FILE, rows)
        write_index(target, database.execute(_IN_ORDER))
