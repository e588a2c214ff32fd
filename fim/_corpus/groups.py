"""Bringing each repository's files together.

A first pass copies each unit's texts into a flat file, and indexes them. Only the index is sorted, so the texts
are written once and read once.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fim._base.files import publishing
from fim._core.documents import DOCUMENT_LIMIT, Document, Group
from fim._core.repository import File, Repository, file_rank
from fim._corpus.file_index import Entry, sort_index, write_index
from fim._corpus.settings import Settings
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
                language=document.language,
                unit=unit,
                start=start,
                size=size,
            )

        write_index(index_path, map(copy, documents))
    return [texts_path, index_path]


def plan_groups(area: Path, staged_units: int, size: int | None) -> list[Unit]:
    """Units of whole repositories, as ranges of the sorted index."""
    index = area / "sorted.parquet"
    if not index.exists():
        sort_index([_index_path(area, unit) for unit in range(staged_units)], index)
    if not size:
        size = unit_size(sum(_texts_path(area, unit).stat().st_size for unit in range(staged_units)))
    starts = [0]
    row = 0
    filled = 0
    for files in _by_repository(parquet_records(str(index), 0, None, ("repo", "size"))):
        if filled >= size:
            starts.append(row)
            filled = 0
        row += len(files)
        filled += sum(file["size"] for file in files)
    source = Source(str(index), "parquet", 0, "")
    return [[Piece(source, start, stop)] for start, stop in itertools.pairwise([*starts, row])]


def read_groups(settings: Settings, unit: Unit, stats: Counter[str]) -> Iterator[Group]:
    """The repositories of a unit that `plan_groups` made."""
    (piece,) = unit
    area = Path(piece.source.path).parent
    for entries in _by_repository(parquet_records(piece.source.path, piece.start, piece.stop, Entry._fields)):
        name, _, _tree = entries[0]["repo"].partition("\n")
        files = [File(entry["path"], _read_text(area, entry), entry["language"]) for entry in entries]
        repository = Repository(name, files, order=settings.file_order, metadata_rate=settings.metadata_rate)
        stats["repositories"] += 1
        yield Group(repository, dict.fromkeys(settings.keep_columns, name), f"Repository {name!r}")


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


def _read_text(area: Path, entry: dict[str, Any]) -> str:
    with _texts_path(area, entry["unit"]).open("rb", buffering=0) as texts:
        texts.seek(entry["start"])
        return texts.read(entry["size"]).decode()


def _texts_path(area: Path, unit: int) -> Path:
    return area / f"{unit}.text"


def _index_path(area: Path, unit: int) -> Path:
    return area / f"{unit}.parquet"
