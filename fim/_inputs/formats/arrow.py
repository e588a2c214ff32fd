"""Arrow files and streams, such as `save_to_disk` writes."""

import contextlib
from collections.abc import Collection, Iterator

import pyarrow as pa

from fim._base.records import BadRecord, Record
from fim._base.tables import batch_records, open_table, rows_at_once
from fim._inputs.formats.base import InputFormat, Numbered
from fim._inputs.sources import Piece, Source

_FILE_MAGIC = b"ARROW1"  # a stream has none
_BATCH_ROWS = 64
_UNSHARED = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class Arrow(InputFormat):
    suffixes = (".arrow", ".feather")
    magic = _FILE_MAGIC
    builder = "arrow"

    def read(self, piece: Piece, wanted: Collection[str]) -> Iterator[Numbered]:
        return enumerate(_records(piece.source.path, wanted), 1)

    def schema(self, source: Source) -> pa.Schema:
        with _open(source.path) as (schema, _):
            return schema


@contextlib.contextmanager
def _open(path: str) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with open_table(path, "Arrow") as raw:
        if raw.peek(len(_FILE_MAGIC)).startswith(_FILE_MAGIC):
            file = pa.ipc.open_file(raw)
            yield file.schema, map(file.get_batch, range(file.num_record_batches))
        else:
            reader = pa.ipc.open_stream(raw)
            yield reader.schema, iter(reader)


def _records(path: str, wanted: Collection[str]) -> Iterator[Record | BadRecord]:
    with _open(path) as (schema, batches):
        columns = [index for index, name in enumerate(schema.names) if name in wanted]
        for batch in batches:
            selected = batch.select(columns)
            selected.validate()
            step = rows_at_once(sum(map(_shared_bytes, selected.columns)), _BATCH_ROWS)
            for row in range(0, batch.num_rows, step):
                yield from batch_records(selected.slice(row, step))


def _shared_bytes(column: pa.Array) -> int:
    """What each row may decode to where rows can share a value, as in a dictionary, a run or a view."""
    if column.type in _UNSHARED or pa.types.is_primitive(column.type):
        return 0
    return int(column.get_total_buffer_size())
