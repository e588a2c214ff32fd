"""Streaming records out of Parquet and Arrow files."""

import contextlib
from collections.abc import Collection, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.errors import FimError
from fim._base.records import BadRecord, Record
from fim._base.streams import BLOCK, open_raw

_BATCH_BYTES = 2 * 2**20


@contextlib.contextmanager
def _reading(path: str, kind: str) -> Iterator[Any]:
    with open_raw(path) as raw:
        try:
            yield raw
        except (pa.ArrowException, OSError) as error:
            raise FimError(f"{path} is cut off, damaged or not {kind} ({error}). Copy or write it again.") from None


@contextlib.contextmanager
def open_parquet(path: str) -> Iterator[pq.ParquetFile]:
    with _reading(path, "Parquet") as raw:
        yield pq.ParquetFile(raw, buffer_size=BLOCK, pre_buffer=False)


@contextlib.contextmanager
def _open_arrow(path: str) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with _reading(path, "Arrow") as raw:
        if raw.peek(6).startswith(b"ARROW1"):
            file = pa.ipc.open_file(raw)
            yield file.schema, map(file.get_batch, range(file.num_record_batches))
        else:
            reader = pa.ipc.open_stream(raw)
            yield reader.schema, iter(reader)


def schema_of(path: str, kind: str) -> pa.Schema:
    if kind == "parquet":
        with open_parquet(path) as file:
            return file.schema_arrow
    with _open_arrow(path) as (schema, _):
        return schema


def parquet_records(path: str, start: int, stop: int | None, wanted: Collection[str]) -> Iterator[Record | BadRecord]:
    """Rows start..stop-1, with only the wanted columns."""
    with open_parquet(path) as file:
        columns = [name for name in file.schema_arrow.names if name in wanted]
        stop = file.metadata.num_rows if stop is None else stop
        end = 0
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            row, end = end, end + group.num_rows
            if max(row, start) >= min(end, stop):
                continue
            count = min(max(_BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1), 1), 256)
            for batch in file.iter_batches(count, [index], columns, use_threads=False):
                if row + batch.num_rows > start:
                    yield from _records(batch[max(0, start - row) : stop - row])
                if (row := row + batch.num_rows) >= stop:
                    break


def arrow_records(path: str, wanted: Collection[str]) -> Iterator[Record | BadRecord]:
    with _open_arrow(path) as (schema, batches):
        columns = [name for name in schema.names if name in wanted]
        for batch in batches:
            for row in range(0, batch.num_rows, 64):
                yield from _records(batch.select(columns).slice(row, 64))


def _records(batch: pa.RecordBatch) -> list[Record | BadRecord]:
    try:
        return list(batch.to_pylist())
    except UnicodeDecodeError:
        if batch.num_rows == 1:
            return [BadRecord("the text is not valid UTF-8. Repair the row or remove it.")]
        return [record for row in range(batch.num_rows) for record in _records(batch.slice(row, 1))]
