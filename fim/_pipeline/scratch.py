"""What a run keeps between its passes: tasks, tables, and a database to sort those in bounded memory."""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.files import atomic_write
from fim._base.tables import open_parquet
from fim._readers.sources import SourceRange, Unit

_BATCH = 8192
# One process uses the database, and it needs no journal. SQLite sorts within its cache, and spills the rest to TMPDIR.
_SET_UP = """
    PRAGMA journal_mode = OFF;
    PRAGMA synchronous = OFF;
    PRAGMA cache_size = -65536; -- KiB
"""


class ShardTask(NamedTuple):
    """The work that gives one shard."""

    pieces: Unit  # of the inputs, or of the sorted index where files are grouped
    split: str
    number: int  # among the tasks of its split
    around: SourceRange | None = None  # with cross-file context: the whole repositories that the pieces' files lie in
    first_staged: int = 0  # and the first staged unit of its split; files from earlier ones are only context


def write_table(path: Path, schema: pa.Schema, rows: Iterator[Sequence[Any]]) -> None:
    with atomic_write(path) as file, pq.ParquetWriter(file, schema) as writer:
        while batch := list(itertools.islice(rows, _BATCH)):
            columns = [list(column) for column in zip(*batch, strict=True)]
            writer.write_batch(pa.record_batch(columns, schema=schema))


def read_table(path: Path) -> Iterator[list[tuple[Any, ...]]]:
    """Yields the rows, in batches."""
    with open_parquet(str(path)) as file:
        for batch in file.iter_batches(_BATCH, use_threads=False):
            yield list(zip(*batch.to_pydict().values(), strict=True))


@contextlib.contextmanager
def scratch_database(path: Path) -> Iterator[sqlite3.Connection]:
    path.unlink(missing_ok=True)
    address = f"{path.absolute().as_uri()}?nolock=1"  # a shared file system may lack SQLite's kind of lock
    try:
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.executescript(_SET_UP)
            yield database
    except sqlite3.OperationalError as error:
        raise OSError(f"{error}, while sorting in {path} and in TMPDIR") from None
    finally:
        path.unlink(missing_ok=True)
