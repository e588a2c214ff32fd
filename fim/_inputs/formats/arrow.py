"""Arrow files and streams, such as `save_to_disk` writes."""

import contextlib
from collections.abc import Collection, Iterator

import pyarrow as pa

from fim._base.records import BadRecord, Record
from fim._base.tables import batch_records, open_table
from fim._inputs.formats.base import InputFormat, Numbered
from fim._inputs.sources import Piece, Source

_FILE_MAGIC = b"ARROW1"  # a stream has none
_BATCH_ROWS = 64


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
        columns = [name for name in schema.names if name in wanted]
        for batch in batches:
            for row in range(0, batch.num_rows, _BATCH_ROWS):
                yield from batch_records(batch.select(columns).slice(row, _BATCH_ROWS))
