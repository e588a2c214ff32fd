"""Opening Parquet and Arrow files, and turning their batches into records."""

import contextlib
import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.errors import FimError
from fim._base.records import BadRecord, Record
from fim._base.streams import BLOCK, open_raw


@contextlib.contextmanager
def open_table(path: str, kind: str) -> Iterator[io.BufferedReader]:
    """The file's bytes. What pyarrow raises while it is open is put down to the file."""
    with open_raw(path) as raw:
        try:
            yield raw
        except (pa.ArrowException, OSError) as error:
            raise FimError(f"{path} is cut off, damaged or not {kind} ({error}). Copy or write it again.") from None


@contextlib.contextmanager
def open_parquet(path: str) -> Iterator[pq.ParquetFile]:
    with open_table(path, "Parquet") as raw:
        yield pq.ParquetFile(raw, buffer_size=BLOCK, pre_buffer=False)


def batch_records(batch: pa.RecordBatch) -> list[Record | BadRecord]:
    try:
        return list(batch.to_pylist())
    except UnicodeDecodeError:
        if batch.num_rows == 1:
            return [BadRecord("the text is not valid UTF-8. Repair the row or remove it.")]
        return [record for row in range(batch.num_rows) for record in batch_records(batch.slice(row, 1))]
