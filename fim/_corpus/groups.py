"""Bringing each repository's files together.

A first pass copies each unit's texts into a flat file, and indexes them. Only the index is sorted, so the texts
are written once and read once.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fim._base.files import publishing
from fim._core.documents import DOCUMENT_LIMIT, TRAIN, Document, Group
from fim._core.repository import File, Repository, file_rank
from fim._corpus.file_index import Entry, sort_index, write_index
from fim._corpus.settings import Settings
from fim._corpus.task import Task
from fim._inputs.formats.parquet import parquet_records
from fim._inputs.plan import unit_size
from fim._inputs.sources import Piece, Source, Unit

_FILE_COST = 256  # what a file counts for in memory, however short it is


def stage(settings: Settings, documents: Iterator[Document], area: Path, unit: int) -> list[Path]:
    """Writes one unit's texts and their index into `area`, and gives the two files."""
    texts_path, index_path = _texts_path(area, unit), _index_path(area, unit)
    with publishing(texts_path) as texts:

        def copy(document: Document) -> Entry:
            start = texts.tell()
            size = texts.write(document.text.encode())
            return Entry(
                repo=f"{document.repo}\n{document.tree}",  # a name has no newline
                rank=file_rank(settings.file_order, settings.transform.seed, None, document.repo, document.path),
                path=document.path,
                language=document.label,
                unit=unit,
                start=start,
                size=size,
                is_context=int(document.is_context),
            )

        write_index(index_path, map(copy, documents))
    return [texts_path, index_path]


def staged_units(staged: Sequence[Task], split: str) -> range:
    numbers = [number for number, task in enumerate(staged) if task.split == split]
    return range(numbers[0], numbers[-1] + 1)


def sorted_index(area: Path, units: range, split: str) -> Source:
    index = area / ("sorted.parquet" if split == TRAIN else f"sorted-{split}.parquet")
    if not index.exists():
        sort_index([_index_path(area, unit) for unit in units], index)
    return Source(str(index), "parquet", 0, "")


def group_size(area: Path, units: range) -> int:
    return unit_size(sum(_texts_path(area, unit).stat().st_size for unit in units))


def plan_tasks(area: Path, staged: Sequence[Task], split: str, size: int | None) -> list[Task]:
    """Whole repositories, as ranges of the split's sorted index."""
    units = staged_units(staged, split)
    index = sorted_index(area, units, split)
    size = size or group_size(area, units)
    starts = [0]
    row = 0
    filled = 0
    for files in _by_repository(parquet_records(index.path, 0, None, ("repo", "size"))):
        if filled >= size:
            starts.append(row)
            filled = 0
        row += len(files)
        filled += sum(file["size"] for file in files)
    ranges = itertools.pairwise([*starts, row])
    return [Task([Piece(index, start, stop)], split, number) for number, (start, stop) in enumerate(ranges)]


def read_groups(settings: Settings, unit: Unit, stats: Counter[str]) -> Iterator[Group]:
    """The repositories of a unit that `plan_tasks` made."""
    (piece,) = unit
    area = Path(piece.source.path).parent
    for entries in _by_repository(parquet_records(piece.source.path, piece.start, piece.stop, Entry._fields)):
        name = name_in(entries[0]["repo"])
        files = [File(entry["path"], read_text(area, entry), entry["language"]) for entry in entries]
        repository = Repository(
            name, files, order=settings.file_order, metadata_rate=settings.metadata_rate, fim_files=settings.fim_files
        )
        stats["repositories"] += 1
        yield Group(repository, dict.fromkeys(settings.keep_columns, name), f"Repository {name!r}")


def name_in(key: str) -> str:
    """A repository's name, from its key in the index."""
    name, _, _tree = key.partition("\n")
    return name


def _by_repository(entries: Iterable[Any]) -> Iterator[list[Any]]:
    """Each repository's entries. One that passes the document limit goes on as another document."""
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


def read_text(area: Path, entry: dict[str, Any]) -> str:
    with _texts_path(area, entry["unit"]).open("rb", buffering=0) as texts:
        texts.seek(entry["start"])
        return texts.read(entry["size"]).decode()


def _texts_path(area: Path, unit: int) -> Path:
    return area / f"{unit}.text"


def _index_path(area: Path, unit: int) -> Path:
    return area / f"{unit}.parquet"
