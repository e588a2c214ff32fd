"""Bringing each repository's files together.

A first pass copies the texts into flat files and indexes them. DuckDB sorts the index, spilling to disk
as it needs to, so the texts themselves never pass through the sort.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.files import publishing
from fim._core.repository import Repository, file_rank
from fim._corpus.plan import Piece, Unit, unit_size
from fim._corpus.producer import Item
from fim._corpus.reader import DOCUMENT_LIMIT, Entry
from fim._corpus.settings import Settings
from fim._corpus.sources import Source
from fim._corpus.tables import open_parquet, parquet_records

_BATCH = 8192
_INDEX = pa.schema(
    [(name, pa.string()) for name in ("repo", "rank", "path", "language")]
    + [(name, pa.int64()) for name in ("unit", "start", "size")]
)
# Repositories keep the order of their first files in the input.
_SORT = """
    SELECT * EXCLUDE (rank) FROM staged JOIN (
        SELECT repo, min((unit << 40) + start) AS first FROM staged GROUP BY repo
    ) USING (repo) ORDER BY first, rank, unit, start
"""


def stage(settings: Settings, entries: Iterator[Entry], area: Path, index: int) -> list[Path]:
    paths = [area / f"{index}.text", area / f"{index}.parquet"]
    rank = functools.partial(file_rank, settings.file_order, settings.transform.seed, None)
    with (
        publishing(paths[0]) as texts,
        publishing(paths[1]) as file,
        pq.ParquetWriter(file, _INDEX) as writer,
    ):
        rows = (
            (
                e.group,
                rank(e.repo, e.path),
                e.path,
                e.language,
                index,
                texts.tell(),
                texts.write(e.text.encode()),
            )
            for e in entries
        )
        while batch := list(itertools.islice(rows, _BATCH)):
            writer.write_batch(pa.record_batch(list(map(list, zip(*batch, strict=True))), schema=_INDEX))
    return paths


def group(area: Path, count: int, size: int | None) -> list[Unit]:
    """Units over the `count` staged ones, each made of whole repositories."""
    index = area / "sorted.parquet"
    if not index.exists():
        _sort(area, count, index)
    size = size or unit_size(sum((area / f"{unit}.text").stat().st_size for unit in range(count)))
    bounds, row, filled = [0], 0, 0
    for files in _documents(parquet_records(str(index), 0, None, ("repo", "size"))):
        if filled >= size:
            bounds.append(row)
            filled = 0
        row, filled = row + len(files), filled + sum(file["size"] for file in files)
    source = Source(str(index), "parquet", 0, "")
    return [[Piece(source, start, stop)] for start, stop in itertools.pairwise([*bounds, row])]


def repositories(settings: Settings, unit: Unit, stats: Counter[str]) -> Iterator[Item]:
    source, start, stop = unit[0]
    area = Path(source.path).parent
    for files in _documents(parquet_records(source.path, start, stop, _INDEX.names)):
        name = files[0]["repo"].partition("\n")[0]
        texts = [(file["path"], _text(area, file), file["language"]) for file in files]
        repository = Repository(name, texts, order=settings.file_order, metadata_rate=settings.metadata_rate)
        stats["repositories"] += 1
        yield Item(repository, dict.fromkeys(settings.keep_columns, name), f"Repository {name!r}")


def _sort(area: Path, count: int, index: Path) -> None:
    import duckdb

    def staged() -> Iterator[pa.RecordBatch]:  # a `pyarrow.dataset` would read far ahead of the sort
        for unit in range(count):
            with open_parquet(str(area / f"{unit}.parquet")) as file:
                yield from file.iter_batches(_BATCH, use_threads=False)

    config: dict[str, Any] = {"memory_limit": "256MB", "threads": 1, "temp_directory": str(area / "spill")}
    try:
        with duckdb.connect(config=config) as database, publishing(index) as file:
            database.execute("SET enable_progress_bar = false")
            database.register("stream", pa.RecordBatchReader.from_batches(_INDEX, staged()))
            database.execute("CREATE TEMPORARY TABLE staged AS FROM stream")
            batches = database.sql(_SORT).to_arrow_reader(_BATCH)
            with pq.ParquetWriter(file, batches.schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)
    except duckdb.IOException as error:
        raise OSError(str(error)) from None


def _documents(rows: Iterable[Any]) -> Iterator[list[Any]]:
    """Each repository's files. One that passes the document limit goes on as another document."""
    for _, members in itertools.groupby(rows, lambda row: row["repo"]):
        files: list[Any] = []
        size = 0
        for row in members:
            if files and size + row["size"] > DOCUMENT_LIMIT:
                yield files
                files, size = [], 0
            files.append(row)
            size += row["size"] + 256  # a file's own cost in memory, however short it is
        yield files


def _text(area: Path, file: dict[str, Any]) -> str:
    with (area / f"{file['unit']}.text").open("rb", buffering=0) as texts:
        texts.seek(file["start"])
        return texts.read(file["size"]).decode()
