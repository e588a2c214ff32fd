"""Choosing across the whole run: which documents are copies, and which split each of the others goes to.

A first pass *sifts* each unit: it applies the filters, and writes a hash of each document that is left. One process
then compares the hashes, and lists for each unit and split the documents that later passes are to read.
"""

import contextlib
import itertools
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from fim._base.errors import FimError
from fim._base.records import Record
from fim._core.documents import TRAIN, VALIDATION, content_hash
from fim._corpus.holdout import LOTS, Census, Division, divide, lots_of
from fim._corpus.scratch import read_table, scratch_database, write_table
from fim._inputs.options import DUPLICATES, InputOptions
from fim._inputs.reader import Found, Key, Listener, Place
from fim._inputs.sources import Unit
from fim._outputs.folder import Folder
from fim._outputs.lists import listing

_KEYS = pa.schema([(name, pa.int64()) for name in Key._fields])
_HASHES = pa.schema(
    [(name, pa.int64()) for name in ("unit", *Key._fields, "number")]
    + [("repo", pa.string()), ("path", pa.string()), ("hash", pa.binary())]
    + [("by_repository", pa.int64()), ("by_file", pa.int64())]
)
_FILES = f"CREATE TABLE files ({', '.join(_HASHES.names)})"
_ADD_FILE = f"INSERT INTO files VALUES ({', '.join('?' * len(_HASHES))})"
_CENSUS = """
    SELECT count(*), (SELECT count(DISTINCT repo) FROM files WHERE repo != ''),
        coalesce(min(by_repository), 0), coalesce(min(by_file), 0)
    FROM files
"""
_HELD_OUT_REPOSITORIES = "SELECT count(DISTINCT repo) FROM files WHERE repo != '' AND by_repository < ?"
# Among equal documents, the original is the first that is held out, or else the first. So a new copy never takes a
# file out of the validation split.
_FIND_ORIGINALS = """
    CREATE TABLE originals (hash PRIMARY KEY, file) WITHOUT ROWID;
    INSERT OR IGNORE INTO originals
    SELECT hash, rowid FROM files WHERE hash IN (SELECT hash FROM files GROUP BY hash HAVING count(*) > 1)
    ORDER BY hash, by_{by} < {limit} DESC, rowid;
"""
_WITH_ORIGINALS = """
    SELECT files.unit, files.piece, files.ordinal, files.number, files.path, files.by_{by} < {limit},
        original.rowid IS NOT NULL, original.by_{by} < {limit},
        original.unit, original.piece, original.repo, original.path
    FROM files LEFT JOIN originals USING (hash)
    LEFT JOIN files AS original ON original.rowid = originals.file AND original.rowid != files.rowid
    WHERE files.rowid > ? AND files.rowid <= ? ORDER BY files.rowid
"""


class _Compared(NamedTuple):
    unit: int
    piece: int
    ordinal: int
    number: int
    path: str
    is_held_out: bool
    is_copy: bool  # without it, the rest are null
    is_original_held_out: bool
    original_unit: int
    original_piece: int
    original_repo: str
    original_path: str


def sift(documents: Iterable[Found], area: Path, unit: int) -> list[Path]:
    """Writes one unit's hashes into `area`, and gives the file."""

    def row(found: Found) -> tuple[object, ...]:
        key, place, document = found
        lots = lots_of(document)
        return unit, *key, place.number, document.repo, document.path, content_hash(document.text), *lots

    write_table(_hashes_path(area, unit), _HASHES, map(row, documents))
    return [_hashes_path(area, unit)]


def select(options: InputOptions, units: Sequence[Unit], folder: Folder) -> None:
    """Once every unit is sifted. It lists the copies, and leaves one receipt."""
    area = folder.sifted.folder
    stats: Counter[str] = Counter()
    with scratch_database(area / "hashes.sqlite") as database:
        bounds = _load(database, area, len(units))
        division, holdout = _divided(options, database)
        database.executescript(_FIND_ORIGINALS.format(**division._asdict()))
        query = _WITH_ORIGINALS.format(**division._asdict())
        for index, row_range in enumerate(itertools.pairwise(bounds)):
            with listing(folder, index) as listener:
                for split in options.splits:
                    with contextlib.closing(database.execute(query, row_range)) as rows:
                        own = (file for file in map(_Compared._make, rows) if _split_of(file) == split)
                        keys = _kept(options, own, units, listener, stats)
                        write_table(_keys_path(area, index, split), _KEYS, keys)
    files = [_keys_path(area, index, split) for index in range(len(units)) for split in options.splits]
    folder.selection.write(0, files, stats=stats, holdout=holdout)


def selected_keys(area: Path, unit: int, split: str) -> Iterator[Key]:
    for rows in read_table(_keys_path(area, unit, split)):
        yield from map(Key._make, rows)


def _load(database: sqlite3.Connection, area: Path, units: int) -> list[int]:
    """Gives how many files come before each unit, and how many there are in all."""
    database.execute(_FILES)
    bounds = [0]
    for unit in range(units):
        count = 0
        for rows in read_table(_hashes_path(area, unit)):
            database.executemany(_ADD_FILE, rows)
            count += len(rows)
        bounds.append(bounds[-1] + count)
    return bounds


def _divided(options: InputOptions, database: sqlite3.Connection) -> tuple[Division, Record]:
    """Also gives what the manifest says of it."""
    census = Census._make(database.execute(_CENSUS).fetchone())
    if options.holdout_by == "repository" and census.files and not census.repositories:
        raise FimError("--holdout-by repository finds no record that names one. Name that field with --repo-field.")
    division = divide(census, options.holdout, options.holdout_by)
    described: Record = {"by": division.by, "repositories": census.repositories, "held_out_repositories": 0}
    if division.by == "repository":
        (described["held_out_repositories"],) = database.execute(_HELD_OUT_REPOSITORIES, [division.limit]).fetchone()
    if division.is_stretched:
        described["stretched_to"] = division.limit / LOTS
    return division, described


def _split_of(file: _Compared) -> str:
    return VALIDATION if file.is_held_out else TRAIN


def _kept(
    options: InputOptions, files: Iterable[_Compared], units: Sequence[Unit], listener: Listener, stats: Counter[str]
) -> Iterator[Key]:
    for file in files:
        is_a_leak = file.is_original_held_out and not file.is_held_out
        if is_a_leak or (file.is_copy and DUPLICATES in options.filter):
            stats["held_out_copies" if is_a_leak else "duplicate_files"] += 1
            listener(DUPLICATES, _entry(file, units))
        else:
            yield Key(file.piece, file.ordinal)


def _entry(file: _Compared, units: Sequence[Unit]) -> Record:
    original = "/".join(filter(None, [file.original_repo, file.original_path]))
    if not file.original_path:
        original = f"a document in {units[file.original_unit][file.original_piece].source.path}"
    reason = f"it is a duplicate of {original}"
    if file.is_original_held_out:
        reason += ", which is held out"
    place = Place(units[file.unit][file.piece], file.number)
    return place.to_json() | {"path": file.path, "filter": DUPLICATES, "reason": reason}


def _hashes_path(area: Path, unit: int) -> Path:
    return area / f"{unit}.hashes.parquet"


def _keys_path(area: Path, unit: int, split: str) -> Path:
    return area / f"{unit}.{split}.parquet"
