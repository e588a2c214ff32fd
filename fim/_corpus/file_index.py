"""The index of staged files, and sorting it in bounded memory."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.files import publishing
from fim._base.tables import open_parquet

_BATCH = 8192


class Entry(NamedTuple):
    """One file. Its text is `size` bytes from `start` in its unit's staged texts."""

    repo: str
    rank: str  # what orders it within its repository
    path: str
    language: str | None
    unit: int
    start: int
    size: int


_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("repo", "rank", "path", "language")]
    + [(name, pa.int64()) for name in ("unit", "start", "size")]
)
# The database is scratch that one process uses, and needs no journal. SQLite sorts within its cache, and spills
# the rest to TMPDIR.
_SET_UP = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA cache_size = -65536; -- KiB
    CREATE TABLE repositories (number INTEGER PRIMARY KEY, repo TEXT UNIQUE);
    CREATE TABLE files (number, rank, path, language, unit, start, size);
"""
_ADD_REPOSITORY = "INSERT OR IGNORE INTO repositories (repo) VALUES (?)"
_ADD_FILE = "INSERT INTO files VALUES ((SELECT number FROM repositories WHERE repo = ?), ?, ?, ?, ?, ?, ?)"
_IN_ORDER = """
    SELECT repo, rank, path, language, unit, start, size FROM files CROSS JOIN repositories USING (number)
    ORDER BY files.number, rank, unit, start
"""


def write_index(path: Path, entries: Iterator[Sequence[Any]]) -> None:
    with publishing(path) as file, pq.ParquetWriter(file, _SCHEMA) as writer:
        while batch := list(itertools.islice(entries, _BATCH)):
            columns = [list(column) for column in zip(*batch, strict=True)]
            writer.write_batch(pa.record_batch(columns, schema=_SCHEMA))


def sort_index(parts: Iterable[Path], target: Path) -> None:
    """Repositories keep the order of their first files in `parts`. Within one, files go by rank."""
    scratch = target.with_suffix(".sqlite")
    scratch.unlink(missing_ok=True)
    address = f"{scratch.absolute().as_uri()}?nolock=1"  # a shared file system may lack SQLite's kind of lock
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.executescript(_SET_UP)
            for part in parts:
                _load(database, part)
            write_index(target, database.execute(_IN_ORDER))
    except sqlite3.OperationalError as error:
        raise OSError(f"{error}, while sorting in {scratch} and in TMPDIR") from None
    finally:
        scratch.unlink(missing_ok=True)


def _load(database: sqlite3.Connection, part: Path) -> None:
    with open_parquet(str(part)) as file:
        for batch in file.iter_batches(_BATCH, use_threads=False):
            columns = batch.to_pydict()
            database.executemany(_ADD_REPOSITORY, [(repo,) for repo in dict.fromkeys(columns["repo"])])
            database.executemany(_ADD_FILE, zip(*columns.values(), strict=True))
