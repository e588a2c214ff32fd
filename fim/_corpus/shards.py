"""The three shard formats: writing rows, and reading them back."""

import contextlib
import json
import struct
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.errors import FimError
from fim._base.records import Record
from fim._corpus.tables import open_parquet
from fim._tokens.ids import Ids

Content: TypeAlias = "str | Ids"

SUFFIXES = {"parquet": (".parquet",), "jsonl": (".jsonl",), "megatron": (".bin", ".idx")}

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype code, sequences, documents + 1
_MAGIC = b"MMIDIDX\0\0"
_DTYPES = {8: "<u2", 4: "<i4"}


class Writer(Protocol):
    def add(self, contents: list[Any], kept: list[Record]) -> None: ...
    def close(self) -> None: ...


@contextlib.contextmanager
def writing(to: str, files: Sequence[IO[bytes]], column: str, kept: pa.Schema, vocab_size: int) -> Iterator[Writer]:
    if to == "parquet":
        content = pa.string() if column == "text" else pa.list_(pa.field("item", pa.int32(), nullable=False))
        schema = pa.schema([pa.field(column, content, nullable=False), *kept])
        file = pq.ParquetWriter(files[0], schema, compression="snappy", use_dictionary=False, write_statistics=False)
        try:
            yield (writer := _Parquet(file))
            writer.close()
        except BaseException:
            with contextlib.suppress(OSError, pa.ArrowException):
                file.close()
            file.is_open = False  # or it would try to write again when collected
            raise
    else:
        other = _Jsonl(files[0], column) if to == "jsonl" else _Megatron(files[0], files[1], vocab_size)
        yield other
        other.close()


class _Parquet:
    def __init__(self, file: pq.ParquetWriter) -> None:
        self._file = file

    def add(self, contents: list[Any], kept: list[Record]) -> None:
        first, *others = self._file.schema
        if first.name == "text":
            content = pa.array(contents, first.type)
        else:
            ids = pa.py_buffer(b"".join(contents))
            offsets = pa.py_buffer(np.cumsum([0, *map(len, contents)], dtype=np.int32))
            values = pa.Array.from_buffers(pa.int32(), len(ids) // 4, [None, ids])
            content = pa.Array.from_buffers(first.type, len(contents), [None, offsets], children=[values])
        columns = [pa.array([row[field.name] for row in kept], field.type) for field in others]
        self._file.write_batch(pa.RecordBatch.from_arrays([content, *columns], schema=self._file.schema))

    def close(self) -> None:
        self._file.close()


class _Jsonl:
    def __init__(self, file: IO[bytes], column: str) -> None:
        self._file = file
        self._column = column

    def add(self, contents: list[Any], kept: list[Record]) -> None:
        for content, fields in zip(contents, kept, strict=True):
            record = {self._column: content if isinstance(content, str) else content.tolist(), **fields}
            self._file.write(json.dumps(record, separators=(",", ":"), default=str).encode() + b"\n")

    def close(self) -> None:
        """Nothing is held back."""


class _Megatron:
    """Each row is one sequence and one document."""

    def __init__(self, data: IO[bytes], index: IO[bytes], vocab_size: int) -> None:
        self._data = data
        self._index = index
        self._code = 8 if vocab_size < 65500 else 4  # Megatron's own choice
        self._lengths = array("q")

    def add(self, contents: list[Any], kept: list[Record]) -> None:
        self._data.write(np.frombuffer(b"".join(contents), np.intc).astype(_DTYPES[self._code]).tobytes())
        self._lengths.extend(map(len, contents))

    def close(self) -> None:
        self._index.write(_megatron_index(self._code, np.asarray(self._lengths)))


def _megatron_index(code: int, lengths: npt.NDArray[np.integer]) -> bytes:
    count = len(lengths)
    offsets = (np.cumsum(lengths, dtype=np.int64) - lengths) * np.dtype(_DTYPES[code]).itemsize
    arrays = lengths.astype("<i4"), offsets.astype("<i8"), np.arange(count + 1, dtype="<i8")
    return _HEADER.pack(_MAGIC, 1, code, count, count + 1) + b"".join(part.tobytes() for part in arrays)


def read_shard(path: Path, column: str) -> Iterator[Content]:
    """The rows of a .parquet, .jsonl or .bin shard."""
    try:
        if path.suffix == ".bin":
            yield from _read_megatron(path)
        elif path.suffix == ".parquet":
            yield from _read_parquet(path, column)
        else:
            with path.open("rb") as file:  # a row of ids may pass the size limit on input records
                for content in (json.loads(line)[column] for line in file):
                    yield content if column == "text" else np.array(content, np.intc).data
    except FimError:
        raise
    except (OSError, ValueError, KeyError, TypeError, OverflowError, struct.error) as error:
        raise FimError(f"{path} is missing or damaged ({error}).") from None


def _read_parquet(path: Path, column: str) -> Iterator[Content]:
    with open_parquet(str(path)) as file:
        for batch in file.iter_batches(64, columns=[column], use_threads=False):
            for row in batch.column(column):
                yield row.as_py() if column == "text" else np.from_dlpack(row.values).astype(np.intc).data


def _read_megatron(path: Path) -> Iterator[Ids]:
    index = path.with_suffix(".idx").read_bytes()
    code, count = _HEADER.unpack_from(index)[2:4]
    lengths, dtype = np.frombuffer(index, "<i4", count, _HEADER.size), np.dtype(_DTYPES[code])
    if index != _megatron_index(code, lengths) or path.stat().st_size != lengths.sum() * dtype.itemsize:
        raise ValueError("its index does not describe it")
    with path.open("rb") as file:
        for length in lengths.tolist():
            yield np.frombuffer(file.read(length * dtype.itemsize), dtype).astype(np.intc).data
