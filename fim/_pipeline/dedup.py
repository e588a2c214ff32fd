"""Choosing across the whole run: which documents are copies, and which split each of the others goes to.

A first pass filters each unit, and writes the hashes of each document that is left. One process then compares them
in SQLite, and lists for each unit and split the documents that later passes are to read.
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
from fim._base.text import without_surrogates
from fim._core.documents import TRAIN, VALIDATION, Document, content_hash
from fim._core.draws import below, draw, fingerprint
from fim._core.input_options import DUPLICATES
from fim._filters.near_duplicates import are_near_duplicates, bands_of, signature_of
from fim._pipeline.config import RunConfig
from fim._pipeline.scratch import read_table, scratch_database, write_table
from fim._readers.reader import DocumentKey, Listener, LocatedDocument, RecordLocation
from fim._readers.sources import Unit
from fim._writers.folder import Folder
from fim._writers.records import DedupReceipt, Holdout
from fim._writers.shards import listing

_HASH_RANGE = 2**62
_MAIN_LANGUAGE = 0.1  # the least share of the characters
_MOST_HELD_OUT = 0.2  # of a language's files, for --holdout-files

_KEYS = pa.schema([("piece", pa.int64()), ("ordinal", pa.int64()), ("is_context", pa.bool_())])
_HASHES = pa.schema(
    [(name, pa.int64()) for name in ("unit", "piece", "ordinal", "number", "rank", "characters")]
    + [(name, pa.string()) for name in ("repo", "tree", "path", "language")]
    + [("hash", pa.binary()), ("signature", pa.binary()), ("is_held_out", pa.bool_())]
)
_TABLES = f"""
    CREATE TABLE files ({", ".join(_HASHES.names)});
    CREATE TABLE bands (band PRIMARY KEY, file) WITHOUT ROWID;
    CREATE TABLE originals (hash PRIMARY KEY, file, is_held_out) WITHOUT ROWID;
    CREATE TABLE copies (file INTEGER PRIMARY KEY, original, is_exact);
    CREATE TABLE mostly_own (repo, tree, PRIMARY KEY (repo, tree)) WITHOUT ROWID;
"""
_ADD_FILE = f"INSERT INTO files VALUES ({', '.join('?' * len(_HASHES))})"
_LANGUAGES = "SELECT language, count(DISTINCT rank), sum(characters) FROM files GROUP BY language"
_HOLD_OUT_THE_FIRST = """
    UPDATE files SET is_held_out = 1
    WHERE rank IN (SELECT DISTINCT rank FROM files WHERE language = ? ORDER BY rank LIMIT ?)
"""
_SIGNATURES = "SELECT rowid, signature FROM files WHERE is_held_out = ? ORDER BY rowid"
_CANDIDATES = "SELECT rowid, signature FROM files WHERE rowid IN (SELECT file FROM bands WHERE band IN ({})) ORDER BY 1"
_REPOSITORIES = "SELECT count(DISTINCT repo) FROM files WHERE repo != '' AND is_held_out >= ?"
# Among equal documents, the original is the first that is held out, or else the first. So a new copy never takes a
# file out of the validation split. A near-copy of a held-out file stays one, whatever else it is a copy of.
_FIND_DUPLICATES = """
    INSERT OR IGNORE INTO originals
    SELECT hash, rowid, is_held_out FROM files WHERE hash IN (SELECT hash FROM files GROUP BY hash HAVING count(*) > 1)
    ORDER BY hash, is_held_out DESC, rowid;
    INSERT OR REPLACE INTO copies SELECT files.rowid, file, 1 FROM files JOIN originals USING (hash)
    WHERE file != files.rowid AND originals.is_held_out;
    INSERT OR IGNORE INTO copies SELECT files.rowid, file, 1 FROM files JOIN originals USING (hash)
    WHERE file != files.rowid;
"""
_FIND_MOSTLY_OWN = """
    INSERT INTO mostly_own SELECT repo, tree FROM files LEFT JOIN copies ON file = files.rowid
    GROUP BY repo, tree HAVING 2 * count(original) <= count(*)
"""
_WITH_ORIGINALS = """
    SELECT files.unit, files.piece, files.ordinal, files.number, files.path, files.is_held_out,
        mostly_own.repo IS NOT NULL, original.rowid IS NOT NULL, is_exact,
        original.repo = files.repo AND original.tree = files.tree,
        original.is_held_out, original.unit, original.piece, original.repo, original.path
    FROM files LEFT JOIN mostly_own USING (repo, tree)
    LEFT JOIN copies ON copies.file = files.rowid
    LEFT JOIN files AS original ON original.rowid = copies.original
    WHERE files.rowid > ? AND files.rowid <= ? AND files.is_held_out = ? ORDER BY files.rowid
"""


class _Compared(NamedTuple):
    unit: int
    piece: int
    ordinal: int
    number: int
    path: str
    is_held_out: bool
    is_repository_mostly_own: bool
    is_copy: bool  # without it, the rest are null
    is_exact: bool
    is_original_in_same_repository: bool
    is_original_held_out: bool
    original_unit: int
    original_piece: int
    original_repo: str
    original_path: str


def split_of_document(document: Document, share: float, by: str | None) -> str:
    return VALIDATION if _rank(document, by) < int(share * _HASH_RANGE) else TRAIN


def _rank(document: Document, by: str | None) -> int:
    """Returns its place in the order of holding out: a hash of a name, so stable across seeds, edits and new files.

    A path falls on one side in every repository, so a fork's edited files stay with their originals.
    """
    if by == "repository" and document.repo:
        name = fingerprint(0, ("holdout", "repository"), document.repo)
    else:
        name = fingerprint(0, ("holdout", "file"), document.path or document.text)
    return below(draw(name).apply, _HASH_RANGE)


def write_hashes(config: RunConfig, documents: Iterable[LocatedDocument], area: Path, unit: int) -> list[Path]:
    """Writes one unit's hashes into `area`, and returns the file."""

    def row(found: LocatedDocument) -> tuple[object, ...]:
        key, place, document = found
        signature = b""
        is_held_out = False
        if config.holdout:
            signature = signature_of(document.text)
            is_held_out = split_of_document(document, config.holdout, config.holdout_by) == VALIDATION
        rank = _rank(document, config.holdout_by) if config.holdout_files else 0
        numbers = unit, key.piece, key.ordinal, place.number, rank, len(document.text)
        names = document.repo, without_surrogates(document.tree), document.path, document.label or ""
        return *numbers, *names, content_hash(document.text), signature, is_held_out

    write_table(_hashes_path(area, unit), _HASHES, map(row, documents))
    return [_hashes_path(area, unit)]


def select_documents(config: RunConfig, units: Sequence[Unit], folder: Folder) -> None:
    """Lists the copies and each unit's keys, once every unit is hashed, and leaves one receipt."""
    area = folder.hashed.folder
    stats: Counter[str] = Counter()
    with scratch_database(area / "hashes.sqlite") as database:
        database.executescript(_TABLES)
        bounds = _load(database, area, len(units))
        if config.holdout_files:
            _hold_out_enough_files(database, config.holdout_files)
        holdout = _describe_holdout(config, database, bounds[-1])
        if config.holdout:
            _find_near_copies(database)
        database.executescript(_FIND_DUPLICATES)
        if config.lays_out_repositories:
            database.execute(_FIND_MOSTLY_OWN)
        for index, (start, stop) in enumerate(itertools.pairwise(bounds)):
            with listing(folder, index) as listener:
                for split in config.splits:
                    cursor = database.execute(_WITH_ORIGINALS, [start, stop, split == VALIDATION])
                    with contextlib.closing(cursor) as rows:
                        keys = _kept(config, map(_Compared._make, rows), units, listener, stats)
                        write_table(_keys_path(area, index, split), _KEYS, keys)
    files = [_keys_path(area, index, split) for index in range(len(units)) for split in config.splits]
    folder.deduplicated.write(0, DedupReceipt(folder.describe(files), stats, holdout))


def selected_keys(area: Path, unit: int, split: str) -> Iterator[DocumentKey]:
    for rows in read_table(_keys_path(area, unit, split)):
        yield from map(DocumentKey._make, rows)


def _load(database: sqlite3.Connection, area: Path, units: int) -> list[int]:
    """Returns how many files come before each unit, and how many there are in all."""
    bounds = [0]
    for unit in range(units):
        count = 0
        for rows in read_table(_hashes_path(area, unit)):
            database.executemany(_ADD_FILE, rows)
            count += len(rows)
        bounds.append(bounds[-1] + count)
    return bounds


def _hold_out_enough_files(database: sqlite3.Connection, wanted: int) -> None:
    """Holds out, in each main language, the files that a larger share would take next."""
    languages = database.execute(_LANGUAGES).fetchall()
    total = sum(characters for _language, _files, characters in languages)
    for language, files, characters in languages:
        if characters >= _MAIN_LANGUAGE * total:
            database.execute(_HOLD_OUT_THE_FIRST, [language, min(wanted, int(_MOST_HELD_OUT * files))])


def _describe_holdout(config: RunConfig, database: sqlite3.Connection, files: int) -> Holdout:
    """Returns what the manifest says of the split."""
    (repositories,) = database.execute(_REPOSITORIES, [False]).fetchone()
    held_out = 0
    if config.holdout_by == "repository":
        if files and not repositories:
            raise FimError("--holdout-by repository finds no record that names one. Name that field with --repo-field.")
        (held_out,) = database.execute(_REPOSITORIES, [True]).fetchone()
    return Holdout(config.holdout_by or "file", repositories, held_out)


def _find_near_copies(database: sqlite3.Connection) -> None:
    """Adds to `copies` each training file that is a near-copy of a held-out one.

    A band keeps only its first file, so a search takes the same time however many files share some boilerplate.
    """
    for file, signature in database.execute(_SIGNATURES, [True]):
        database.executemany(
            "INSERT OR IGNORE INTO bands VALUES (?, ?)", [(band, file) for band in bands_of(signature)]
        )
    for file, signature in database.execute(_SIGNATURES, [False]):
        bands = list(bands_of(signature))
        for candidate, other in database.execute(_CANDIDATES.format(",".join("?" * len(bands))), bands).fetchall():
            if are_near_duplicates(signature, other):
                database.execute("INSERT INTO copies VALUES (?, ?, 0)", [file, candidate])
                break


def _kept(
    config: RunConfig,
    files: Iterable[_Compared],
    units: Sequence[Unit],
    listener: Listener,
    stats: Counter[str],
) -> Iterator[DocumentKey]:
    for file in files:
        if file.is_original_held_out and not file.is_held_out:
            stats["held_out_copies"] += 1
            listener(DUPLICATES, _entry(file, units))
        elif file.is_copy and DUPLICATES in config.filter and not _belongs_in_its_repository(file):
            stats["duplicate_files"] += 1
            listener(DUPLICATES, _entry(file, units))
            if config.has_context:
                yield DocumentKey(file.piece, file.ordinal, is_context=True)
        else:
            yield DocumentKey(file.piece, file.ordinal)


def _belongs_in_its_repository(file: _Compared) -> bool:
    """A repository that is laid out whole keeps the helper that it shares with another. A fork does not."""
    return file.is_repository_mostly_own and not file.is_original_in_same_repository


def _entry(file: _Compared, units: Sequence[Unit]) -> Record:
    original = "/".join(filter(None, [file.original_repo, file.original_path]))
    if not file.original_path:
        original = f"a document in {units[file.original_unit][file.original_piece].source.path}"
    reason = f"it is a {'duplicate' if file.is_exact else 'near-copy'} of {original}"
    if file.is_original_held_out:
        reason += ", which is held out"
    place = RecordLocation(units[file.unit][file.piece], file.number)
    return place.to_json() | {"path": file.path, "filter": DUPLICATES, "reason": reason}


def _hashes_path(area: Path, unit: int) -> Path:
    return area / f"{unit}.hashes.parquet"


def _keys_path(area: Path, unit: int, split: str) -> Path:
    return area / f"{unit}.{split}.parquet"
