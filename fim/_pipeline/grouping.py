"""Bringing each repository's files together: to lay it out whole, or as cross-file context for pairs.

A first pass *stages* each unit: it copies the texts into a flat file, and indexes them. Only the index is sorted, in
bounded memory, so the texts are written once and read once.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from fim._base.files import atomic_write
from fim._core.documents import DOCUMENT_LIMIT, TRAIN, Document, RepositoryDocument
from fim._core.repositories import File, Repository, file_rank
from fim._pipeline.config import RunConfig, TransformConfig
from fim._pipeline.scratch import ShardTask, read_table, scratch_database, write_table
from fim._readers.finding import unit_size
from fim._readers.formats import parquet_records
from fim._readers.sources import Source, SourceRange, Unit
from fim._syntax.languages import language_named


class _Entry(NamedTuple):
    """One file. Its text is `size` bytes from `start` in its unit's staged texts."""

    repo: str
    rank: str  # what orders it within its repository
    path: str
    language: str | None
    unit: int
    start: int
    size: int
    is_context: int  # 1 for a duplicate that is only context


_FILE_COST = 256  # what a file counts for in memory, however short it is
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


@dataclass(frozen=True)
class _StagedRepository:
    """The files that context may come from. It is equal in all its tasks, so a process indexes it only once."""

    run: str
    index: str
    key: str
    entries: list[Any] = field(compare=False)
    paths: list[str] = field(compare=False)

    def text(self, number: int) -> str:
        return _read_text(Path(self.index).parent, self.entries[number])


def stage(config: RunConfig, documents: Iterator[Document], area: Path, unit: int) -> list[Path]:
    """Writes one unit's texts and their index into `area`, and returns the two files."""
    texts_path, index_path = _texts_path(area, unit), _index_path(area, unit)
    order = config.file_order if isinstance(config, TransformConfig) else "random"
    with atomic_write(texts_path) as texts:

        def copy(document: Document) -> _Entry:
            start = texts.tell()
            size = texts.write(document.text.encode())
            return _Entry(
                repo=f"{document.repo}\n{document.tree}",  # a name has no newline
                rank=file_rank(order, config.transform.seed, None, document.repo, document.path),
                path=document.path,
                language=document.label,
                unit=unit,
                start=start,
                size=size,
                is_context=int(document.is_context),
            )

        write_table(index_path, _SCHEMA, map(copy, documents))
    return [texts_path, index_path]


def plan_repository_tasks(area: Path, staged: Sequence[ShardTask], split: str, size: int | None) -> list[ShardTask]:
    """Returns tasks of whole repositories, as ranges of the split's sorted index."""
    units = _staged_units(staged, split)
    index = _sorted_index(area, units, split)
    size = size or _default_size(area, units)
    starts = [0]
    row = 0
    filled = 0
    for files in _groups_by_repository(parquet_records(index.path, 0, None, ("repo", "size"))):
        if filled >= size:
            starts.append(row)
            filled = 0
        row += len(files)
        filled += sum(file["size"] for file in files)
    ranges = itertools.pairwise([*starts, row])
    return [ShardTask([SourceRange(index, start, stop)], split, number) for number, (start, stop) in enumerate(ranges)]


def read_repositories(config: TransformConfig, unit: Unit, stats: Counter[str]) -> Iterator[RepositoryDocument]:
    """Yields the repositories of a task that `plan_repository_tasks` made."""
    (piece,) = unit
    area = Path(piece.source.path).parent
    for entries in _groups_by_repository(parquet_records(piece.source.path, piece.start, piece.stop, _Entry._fields)):
        name = _name_in(entries[0]["repo"])
        files = [File(entry["path"], _read_text(area, entry), entry["language"]) for entry in entries]
        repository = Repository(
            name, files, order=config.file_order, metadata_rate=config.metadata_rate, fim_files=config.fim_files
        )
        stats["repositories"] += 1
        yield RepositoryDocument(repository, dict.fromkeys(config.keep_columns, name), f"Repository {name!r}")


def plan_context_tasks(area: Path, staged: Sequence[ShardTask], split: str, size: int | None) -> list[ShardTask]:
    """Returns tasks that are ranges of the sorted index. A large repository is divided, so that workers can share it.

    The training split has an index of its own, so nothing in it can come from a held-out file. The validation split's
    index has the files of both, as an editor would see them.
    """
    own = _staged_units(staged, split)
    index = _sorted_index(area, range(own.stop), split)
    size = size or _default_size(area, own)
    tasks: list[ShardTask] = []
    filled = size
    start = 0  # the row at which a repository starts
    for entries in _entries_by_repository(SourceRange(index), ("repo", "unit", "size", "is_context")):
        stop = start + len(entries)
        for row, entry in enumerate(entries, start):
            if entry["unit"] not in own or entry["is_context"]:
                continue
            if filled >= size:
                first_row, first_around = row, start
                tasks.append(ShardTask([], split, len(tasks)))
                filled = 0
            filled += entry["size"]
            pieces = [SourceRange(index, first_row, row + 1)]
            tasks[-1] = ShardTask(pieces, split, len(tasks) - 1, SourceRange(index, first_around, stop), own.start)
        start = stop
    return tasks


def read_with_context(task: ShardTask, run: str) -> Iterator[Document]:
    """Yields the files of a task that `plan_context_tasks` made, each with the rest of its repository."""
    assert task.around
    (piece,) = task.pieces
    assert piece.stop
    start = task.around.start
    for entries in _entries_by_repository(task.around, _Entry._fields):
        key = entries[0]["repo"]
        repository = _StagedRepository(run, piece.source.path, key, entries, [entry["path"] for entry in entries])
        name = _name_in(key)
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
                    repo_context=repository,
                )
        start += len(entries)


def _entries_by_repository(piece: SourceRange, columns: Sequence[str]) -> Iterator[list[Any]]:
    entries: Iterator[Any] = parquet_records(piece.source.path, piece.start, piece.stop, columns)
    for _, members in itertools.groupby(entries, lambda entry: entry["repo"]):
        yield list(members)


def _sort_index(parts: Iterable[Path], target: Path) -> None:
    """Joins the units' indexes. Repositories keep the order of their first files, and their files go by rank."""
    with scratch_database(target.with_suffix(".sqlite")) as database:
        database.executescript(_TABLES)
        for part in parts:
            for rows in read_table(part):
                repositories = dict.fromkeys(_Entry(*row).repo for row in rows)
                database.executemany(_ADD_REPOSITORY, [(repo,) for repo in repositories])
                database.executemany(_ADD_FILE, rows)
        write_table(target, _SCHEMA, database.execute(_IN_ORDER))


def _staged_units(staged: Sequence[ShardTask], split: str) -> range:
    numbers = [number for number, task in enumerate(staged) if task.split == split]
    return range(numbers[0], numbers[-1] + 1)


def _sorted_index(area: Path, units: range, split: str) -> Source:
    index = area / ("sorted.parquet" if split == TRAIN else f"sorted-{split}.parquet")
    if not index.exists():
        _sort_index([_index_path(area, unit) for unit in units], index)
    return Source(str(index), "parquet", 0, "")


def _default_size(area: Path, units: range) -> int:
    return unit_size(sum(_texts_path(area, unit).stat().st_size for unit in units))


def _name_in(key: str) -> str:
    """Returns a repository's name, from its key in the index."""
    name, _, _tree = key.partition("\n")
    return name


def _groups_by_repository(entries: Iterable[Any]) -> Iterator[list[Any]]:
    """Yields each repository's entries. One that passes the document limit goes on as another document."""
    for _, members in itertools.groupby(entries, lambda entry: entry["repo"]):
        files: list[Any] = []
        size = 0
        for entry in members:
            if files and size + entry["size"] > DOCUMENT_LIMIT:
                yield files
                files = []
                size = 0
            files.append(entry)
            size += entry["size"] + _FILE_COST
        yield files


def _read_text(area: Path, entry: dict[str, Any]) -> str:
    with _texts_path(area, entry["unit"]).open("rb", buffering=0) as texts:
        texts.seek(entry["start"])
        return texts.read(entry["size"]).decode()


def _texts_path(area: Path, unit: int) -> Path:
    return area / f"{unit}.text"


def _index_path(area: Path, unit: int) -> Path:
    return area / f"{unit}.parquet"
