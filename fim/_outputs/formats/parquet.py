"""Parquet shards, with one row group a batch."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.tables import open_parquet
from fim._outputs.formats.base import LOSS_MASK, Columns, OutputFormat, StoredRow, WriteBatch, checked_ids
from fim._packing.makers import OutputRow
from fim._vocab.ids import Ids

_IDS = pa.list_(pa.field("item", pa.int32(), nullable=False))
_MASKS = pa.list_(pa.field("item", pa.int8(), nullable=False))
_READ_BATCH = 64


class Parquet(OutputFormat):
    suffixes = (".parquet",)
    has_column_types = True

    @contextlib.contextmanager
    def writing(self, files: Sequence[IO[bytes]], columns: Columns) -> Iterator[WriteBatch]:
        (file,) = files
        content_type = pa.string() if columns.content != "input_ids" else _IDS
        own_fields = [pa.field(columns.content, content_type, nullable=False)]
        if columns.has_loss_mask:
            own_fields.append(pa.field(LOSS_MASK, _MASKS, nullable=False))
        schema = pa.schema([*own_fields, *columns.kept])
        writer = pq.ParquetWriter(file, schema, compression="snappy", use_dictionary=False, write_statistics=False)

        def write(rows: list[OutputRow]) -> None:
            contents = [row.content for row in rows]
            own = [pa.array(contents, pa.string()) if columns.content != "input_ids" else _lists(_IDS, contents)]
            if columns.has_loss_mask:
                own.append(_lists(_MASKS, [row.loss_mask() for row in rows]))
            kept = [_column([row.kept[field.name] for row in rows], field.type) for field in columns.kept]
            writer.write_batch(pa.RecordBatch.from_arrays([*own, *kept], schema=schema))

        try:
            yield write
            writer.close()
        except BaseException:
            with contextlib.suppress(OSError, pa.ArrowException):
                writer.close()
            writer.is_open = False  # or it would try to write again when collected
            raise

    def read(self, path: Path, column: str) -> Iterator[StoredRow]:
        with open_parquet(str(path)) as file:
            for batch in file.iter_batches(_READ_BATCH, use_threads=False):
                others = batch.drop_columns([column])
                for index, cell in enumerate(batch.column(column)):
                    content = cell.as_py() if column != "input_ids" else _ids(cell)
                    yield StoredRow(content, {name: others[name][index].as_py() for name in others.schema.names})

    def can_hold(self, column_type: pa.DataType) -> bool:
        return "struct<>" not in str(column_type)

    def gives_back(self, given: object, stored: object) -> bool:
        return _is_same(given, stored)


def _ids(cell: pa.ListScalar) -> Ids:
    if not isinstance(cell, pa.ListScalar) or not cell.is_valid:
        raise ValueError("a row is no list of ids")
    return checked_ids(np.from_dlpack(cell.values))


def _column(values: list[Any], column_type: pa.DataType) -> pa.Array:
    if isinstance(values[0], np.ndarray):
        return _lists(column_type, values)
    return pa.array(values, column_type)


def _lists(list_type: pa.ListType, rows: list[Any]) -> pa.Array:
    """Built from buffers, because `pa.array` would load pandas. None is the absent bitmap of nulls."""
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    values = pa.Array.from_buffers(list_type.value_type, int(offsets[-1]), [None, pa.py_buffer(b"".join(rows))])
    return pa.Array.from_buffers(list_type, len(rows), [None, pa.py_buffer(offsets)], children=[values])


def _is_same(given: object, stored: object) -> bool:
    """A column has one type: 1 may come back as 1.0, and a struct with all its fields, null where it had none."""
    if isinstance(given, dict) and isinstance(stored, dict):
        return all(_is_same(given.get(name), stored.get(name)) for name in given.keys() | stored.keys())
    if isinstance(given, list | tuple) and isinstance(stored, list | tuple):
        return len(given) == len(stored) and all(map(_is_same, given, stored))
    if isinstance(given, bool) != isinstance(stored, bool):  # Python holds True equal to 1
        return False
    are_both_nan = given != given and stored != stored
    return bool(given == stored or are_both_nan)
