"""Opening Parquet and Arrow files, and turning their batches into records."""

import contextlib
import io
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.errors import FimError
from fim._base.records import BadRecord, Record
from fim._base.streams import BLOCK, open_raw, refuse_lfs_pointer

_DECODED_LIMIT = 64 * 2**20


@contextlib.contextmanager
def open_table(path: str, kind: str) -> Iterator[io.BufferedReader]:
    """Opens a file's bytes, and turns what pyarrow raises meanwhile into a FimError that names the file."""
    with open_raw(path) as raw:
        try:
            yield raw
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if raw.seekable():
                raw.seek(0)
                refuse_lfs_pointer(path, raw.peek(BLOCK))
            raise FimError(f"{path} is cut off, damaged or not {kind} ({error}). Copy or write it again.") from None


@contextlib.contextmanager
def open_parquet(path: str) -> Iterator[pq.ParquetFile]:
    with open_table(path, "Parquet") as raw:
        yield parquet_file(raw)


def parquet_file(raw: io.BufferedReader) -> pq.ParquetFile:
    return pq.ParquetFile(raw, buffer_size=BLOCK, pre_buffer=False, page_checksum_verification=True)


def rows_at_once(row_size: int, most: int) -> int:
    """Returns how many rows to decode together, if each may take `row_size` bytes."""
    return min(max(_DECODED_LIMIT // max(row_size, 1), 1), most)


def numbered_rows(file: pq.ParquetFile, path: str, columns: list[str] | None = None) -> Iterator[tuple[int, Record]]:
    """Yields each row with its number, from 1. Raises FimError at the first bad one."""
    rows = (row for batch in file.iter_batches(256, columns=columns) for row in batch_records(batch))
    for number, row in enumerate(rows, 1):
        if isinstance(row, BadRecord):
            raise FimError(f"{path}, row {number}: {row}")
        yield number, row


def batch_records(batch: pa.RecordBatch) -> list[Record | BadRecord]:
    try:
        return list(batch.to_pylist())
    except (ValueError, OverflowError) as error:
        if batch.num_rows > 1:
            return [record for row in range(batch.num_rows) for record in batch_records(batch.slice(row, 1))]
        if isinstance(error, UnicodeDecodeError):
            return [BadRecord("the text is not valid UTF-8. Repair the row or remove it.")]
        return [BadRecord(f"a value cannot be read ({error}). Repair the row or remove it.")]
