"""Parquet files, streamed."""

import io
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.records import BadRecord, Record
from fim._base.streams import BLOCK
from fim._base.tables import batch_records, open_parquet, open_table, parquet_file, rows_at_once
from fim._inputs.formats.base import COMPRESSION_RATIO, InputFormat, Numbered
from fim._inputs.sources import Piece, Source

_BATCH_BYTES = 2 * 2**20
_BATCH_ROWS = 256
_FEW_ROWS = 2048  # in a group; up to here, assuming the worst of a dictionary costs less time than looking at it
_LARGE_VALUE = 16 * 2**20  # the most that is assumed of a value in a large group where looking would not tell
_SLICES = 4  # a reader decodes a row group from its start, so more slices would waste more than they spread


class Parquet(InputFormat):
    suffixes = (".parquet", ".pq")
    magic = b"PAR1"
    builder = "parquet"

    def read(self, piece: Piece, wanted: Collection[str]) -> Iterator[Numbered]:
        return enumerate(parquet_records(piece.source.path, piece.start, piece.stop, wanted), 1)

    def weight(self, source: Source) -> float:
        return source.size * COMPRESSION_RATIO

    def bounds(self, source: Source, size: int) -> list[int]:
        with open_parquet(source.path) as file:
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        bounds = {0}
        row = 0
        filled = 0
        for group in groups:
            slices = min(_SLICES, group.total_byte_size // size)
            bounds.update(row + group.num_rows * index // slices for index in range(1, slices))
            row += group.num_rows
            filled += group.total_byte_size
            if filled >= size:
                bounds.add(row)
                filled = 0
        return sorted({*bounds, row})

    def schema(self, source: Source) -> pa.Schema:
        with open_parquet(source.path) as file:
            return file.schema_arrow


def parquet_records(path: str, start: int, stop: int | None, wanted: Collection[str]) -> Iterator[Record | BadRecord]:
    """Rows start..stop-1, with only the wanted columns."""
    with open_table(path, "Parquet") as raw:
        file = parquet_file(raw)
        columns = [name for name in file.schema_arrow.names if name in wanted]
        if stop is None:
            stop = file.metadata.num_rows
        group_stop = 0
        for index in range(file.num_row_groups):
            group = file.metadata.row_group(index)
            row = group_stop  # the number of the next batch's first row
            group_stop += group.num_rows
            if max(row, start) >= min(group_stop, stop):
                continue
            rows_that_fit = _BATCH_BYTES * group.num_rows // max(group.total_byte_size, 1)
            batch_size = min(max(rows_that_fit, 1), rows_at_once(_shared_bytes(raw, file, index, columns), _BATCH_ROWS))
            for batch in file.iter_batches(batch_size, [index], columns, use_threads=False):
                if start <= row and row + batch.num_rows <= stop:
                    yield from batch_records(batch)
                elif row + batch.num_rows > start:
                    yield from batch_records(batch[max(0, start - row) : stop - row])
                row += batch.num_rows
                if row >= stop:
                    break


def _shared_bytes(raw: io.BufferedReader, file: pq.ParquetFile, index: int, columns: list[str]) -> int:
    """What each row of a group may decode to through values that are stored once, which the group's size hides."""
    group = file.metadata.row_group(index)
    total = 0
    for chunk in map(group.column, range(group.num_columns)):
        name = chunk.path_in_schema
        if chunk.physical_type != "BYTE_ARRAY" or not (name in columns or name.partition(".")[0] in columns):
            continue
        size = chunk.total_uncompressed_size
        has_dictionary = any("DICTIONARY" in encoding for encoding in chunk.encodings)
        repeats_prefixes = "DELTA_BYTE_ARRAY" in chunk.encodings
        if not (has_dictionary or repeats_prefixes):
            continue
        if group.num_rows <= _FEW_ROWS or rows_at_once(size, _BATCH_ROWS) == _BATCH_ROWS:
            total += size
        elif repeats_prefixes or name not in columns:  # a nested column is not looked at
            total += min(size, _LARGE_VALUE)
        else:
            total += _longest_in_dictionary(raw, file, index, name)
    return total


def _longest_in_dictionary(raw: io.BufferedReader, file: pq.ParquetFile, index: int, name: str) -> int:
    """In bytes. A column that is read undecoded brings its whole dictionary with its first row."""
    import pyarrow.compute as pc

    undecoded = pq.ParquetFile(raw, metadata=file.metadata, read_dictionary=[name], buffer_size=BLOCK, pre_buffer=False)
    column = next(undecoded.iter_batches(1, [index], [name], use_threads=False)).column(0)
    if not pa.types.is_dictionary(column.type) or len(column.dictionary) == 0:
        return _LARGE_VALUE
    return int(pc.max(pc.binary_length(column.dictionary)).as_py())
