"""Parquet files, streamed."""

from collections.abc import Collection, Iterator

import pyarrow as pa

from fim._base.records import BadRecord, Record
from fim._base.tables import batch_records, open_parquet
from fim._inputs.formats.base import COMPRESSION_RATIO, InputFormat, Numbered
from fim._inputs.sources import Piece, Source

_BATCH_BYTES = 2 * 2**20
_BATCH_ROWS = 256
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
    with open_parquet(path) as file:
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
            batch_size = min(max(rows_that_fit, 1), _BATCH_ROWS)
            for batch in file.iter_batches(batch_size, [index], columns, use_threads=False):
                if row + batch.num_rows > start:
                    yield from batch_records(batch[max(0, start - row) : stop - row])
                row += batch.num_rows
                if row >= stop:
                    break
