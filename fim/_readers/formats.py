"""The input formats: JSON Lines, Parquet, Arrow, source files, and shards that `datasets` streams.

To add one, subclass `InputFormat` and add a line to `INPUT_FORMATS`, at the end of this file.
"""

import contextlib
import io
import json
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.errors import FimError, short_repr
from fim._base.git import Git
from fim._base.jsonl import can_split, lines_before, scan, scan_range
from fim._base.overwriting import is_eval_text
from fim._base.records import BadRecord, Record
from fim._base.streams import BLOCK, COMPRESSED, LFS_REMEDY, access_remedy, is_lfs_pointer, open_raw
from fim._base.tables import batch_records, open_parquet, open_table, parquet_file, rows_at_once
from fim._base.text import marked_encoding, without_surrogates
from fim._core.documents import DOCUMENT_LIMIT, DOCUMENT_TOO_LONG
from fim._readers.sources import Source, SourceRange

_COMPRESSION_RATIO = 3  # roughly how many bytes of text a compressed byte holds


class LeftOutRecord(NamedTuple):
    """A record or a file that is no document and no error, such as an empty or a binary one."""

    statistic: str  # what counts it
    reason: str | None = None  # why it could not be read; None for what has no text to read


# A record's number, from 1 at its piece's start, and what is there. None is a blank line.
NumberedRecord = tuple[int, Record | BadRecord | LeftOutRecord | None]


class InputFormat(ABC):
    """Recognises, divides and reads one kind of file."""

    suffixes: tuple[str, ...] = ()  # of its files' names, in lower case
    magic: bytes | None = None  # how its files start, whatever they are called
    builder: str | None = None  # the `datasets` builder whose files it reads as they are
    has_fields = True  # False where a file is one document, and the field options do not apply
    is_file = True  # False where a source's path is nothing that can be opened or looked at

    @abstractmethod
    def read(self, piece: SourceRange, wanted: Collection[str]) -> Iterator[NumberedRecord]:
        """Yields the piece's records. Fields that are not `wanted` may be left out."""

    def path_within(self, source: Source) -> str | None:
        """Returns the document's path if a file is one document, which is known without reading it."""
        return None

    def weight(self, source: Source) -> float:
        """Returns about how many bytes of text a source holds."""
        if source.path.lower().endswith(COMPRESSED):
            return source.size * _COMPRESSION_RATIO
        return source.size

    def bounds(self, source: Source, size: int) -> list[int]:
        """Returns where pieces of about `size` bytes start and stop, or nothing if it cannot be divided."""
        return []

    def schema(self, source: Source) -> pa.Schema | None:
        """Returns a source's columns, if it declares them."""
        return None

    def position(self, piece: SourceRange, number: int) -> Record:
        """Returns where a record lies, as the lists of left-out records give it."""
        return {"row": piece.start + number}

    def describe(self, piece: SourceRange, number: int) -> str:
        """Returns where a record lies, for a message."""
        return f"{piece.source.path}, row {piece.start + number}"


class JsonLinesInput(InputFormat):
    """JSON Lines, or one JSON array; plain or compressed."""

    suffixes = tuple(plain + packed for plain in (".jsonl", ".ndjson", ".json") for packed in ("", *COMPRESSED))
    builder = "json"

    def read(self, piece: SourceRange, wanted: Collection[str]) -> Iterator[NumberedRecord]:
        if piece.stop is None:
            return scan(piece.source.path)
        return scan_range(piece.source.path, piece.start, piece.stop)

    def bounds(self, source: Source, size: int) -> list[int]:
        if not can_split(source.path):
            return []
        count = math.ceil(source.size / size)
        return [source.size * index // count for index in range(count + 1)]

    def position(self, piece: SourceRange, number: int) -> Record:
        """Returns the line within the piece. Those of earlier pieces are added when the lists are merged."""
        return {"line": number}

    def describe(self, piece: SourceRange, number: int) -> str:
        path = piece.source.path
        return f"{path}, line {lines_before(path, piece.start) + number}"


_BATCH_BYTES = 2 * 2**20
_PARQUET_BATCH_ROWS = 256
_FEW_ROWS = 2048  # in a group; up to here, assuming the worst of a dictionary costs less time than looking at it
_LARGE_VALUE = 16 * 2**20  # the most that is assumed of a value in a large group where looking would not tell
_MAX_SLICES = 4  # a reader decodes a row group from its start, so more slices would waste more than they spread


class ParquetInput(InputFormat):
    suffixes = (".parquet", ".pq")
    magic = b"PAR1"
    builder = "parquet"

    def read(self, piece: SourceRange, wanted: Collection[str]) -> Iterator[NumberedRecord]:
        return enumerate(parquet_records(piece.source.path, piece.start, piece.stop, wanted), 1)

    def weight(self, source: Source) -> float:
        return source.size * _COMPRESSION_RATIO

    def bounds(self, source: Source, size: int) -> list[int]:
        with open_parquet(source.path) as file:
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
        bounds = {0}
        row = 0
        filled = 0
        for group in groups:
            slices = min(_MAX_SLICES, group.total_byte_size // size)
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
    """Yields rows start..stop-1, with only the wanted columns, in batches of bounded size."""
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
            batch_size = min(
                max(rows_that_fit, 1),
                rows_at_once(_parquet_shared_bytes(raw, file, index, columns), _PARQUET_BATCH_ROWS),
            )
            for batch in file.iter_batches(batch_size, [index], columns, use_threads=False):
                if start <= row and row + batch.num_rows <= stop:
                    yield from batch_records(batch)
                elif row + batch.num_rows > start:
                    yield from batch_records(batch[max(0, start - row) : stop - row])
                row += batch.num_rows
                if row >= stop:
                    break


def _parquet_shared_bytes(raw: io.BufferedReader, file: pq.ParquetFile, index: int, columns: list[str]) -> int:
    """Returns the bytes that a row may decode to through values stored once, which the group's size hides."""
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
        if group.num_rows <= _FEW_ROWS or rows_at_once(size, _PARQUET_BATCH_ROWS) == _PARQUET_BATCH_ROWS:
            total += size
        elif repeats_prefixes or name not in columns:  # a nested column is not looked at
            total += min(size, _LARGE_VALUE)
        else:
            total += _longest_in_dictionary(raw, file, index, name)
    return total


def _longest_in_dictionary(raw: io.BufferedReader, file: pq.ParquetFile, index: int, name: str) -> int:
    """Returns the bytes of the longest value in a column's dictionary.

    A column that is read undecoded brings its whole dictionary with its first row.
    """
    import pyarrow.compute as pc

    undecoded = pq.ParquetFile(raw, metadata=file.metadata, read_dictionary=[name], buffer_size=BLOCK, pre_buffer=False)
    column = next(undecoded.iter_batches(1, [index], [name], use_threads=False)).column(0)
    if not pa.types.is_dictionary(column.type) or len(column.dictionary) == 0:
        return _LARGE_VALUE
    return int(pc.max(pc.binary_length(column.dictionary)).as_py())


_ARROW_FILE_MAGIC = b"ARROW1"  # a stream has none
_ARROW_BATCH_ROWS = 64
_UNSHARED_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


class ArrowInput(InputFormat):
    """Arrow files and streams, such as `save_to_disk` writes."""

    suffixes = (".arrow", ".feather")
    magic = _ARROW_FILE_MAGIC
    builder = "arrow"

    def read(self, piece: SourceRange, wanted: Collection[str]) -> Iterator[NumberedRecord]:
        return enumerate(_arrow_records(piece.source.path, wanted), 1)

    def schema(self, source: Source) -> pa.Schema:
        with _open_arrow(source.path) as (schema, _):
            return schema


@contextlib.contextmanager
def _open_arrow(path: str) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with open_table(path, "Arrow") as raw:
        if raw.peek(len(_ARROW_FILE_MAGIC)).startswith(_ARROW_FILE_MAGIC):
            file = pa.ipc.open_file(raw)
            yield file.schema, map(file.get_batch, range(file.num_record_batches))
        else:
            reader = pa.ipc.open_stream(raw)
            yield reader.schema, iter(reader)


def _arrow_records(path: str, wanted: Collection[str]) -> Iterator[Record | BadRecord]:
    with _open_arrow(path) as (schema, batches):
        columns = [index for index, name in enumerate(schema.names) if name in wanted]
        for batch in batches:
            selected = batch.select(columns)
            selected.validate()
            step = rows_at_once(sum(map(_arrow_shared_bytes, selected.columns)), _ARROW_BATCH_ROWS)
            for row in range(0, batch.num_rows, step):
                yield from batch_records(selected.slice(row, step))


def _arrow_shared_bytes(column: pa.Array) -> int:
    """Returns the bytes that a row may decode to if rows share values, as in a dictionary, a run or a view."""
    if column.type in _UNSHARED_TYPES or pa.types.is_primitive(column.type):
        return 0
    return int(column.get_total_buffer_size())


BINARY_PROBE = 8192  # a NUL within this many bytes marks a binary file, much as git judges it
MOST_BYTES = 4 * (DOCUMENT_LIMIT + 1)  # that a document within the limit takes, with a byte order mark
# Among all that chardet knows, half of the short files with one Western accent are taken for a DOS or a Mac encoding.
_ENCODINGS = (
    *("utf-16", "utf-32", "iso-8859-2", "koi8-r", "shift_jis", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
)


class SourceFileInput(InputFormat):
    """A file of source code, which is one document with the fields text, path and repo."""

    has_fields = False

    def read(self, piece: SourceRange, wanted: Collection[str]) -> Iterator[NumberedRecord]:
        yield 1, _read_source_file(piece.source, partial(open_raw, piece.source.path))

    def path_within(self, source: Source) -> str:
        return _path_within(source)

    def position(self, piece: SourceRange, number: int) -> Record:
        return {}

    def describe(self, piece: SourceRange, number: int) -> str:
        return piece.source.path


class CommittedFileInput(SourceFileInput):
    """A source file as a commit has it. Its source's `changed` is the object's id."""

    is_file = False

    def read(self, piece: SourceRange, wanted: Collection[str]) -> Iterator[NumberedRecord]:
        source = piece.source
        (data,) = Git(source.root, "--until").contents([source.changed], MOST_BYTES)
        record = _read_source_file(source, lambda: io.BufferedReader(io.BytesIO(data)))
        yield 1, LeftOutRecord("eval_files") if isinstance(record, dict) and is_eval_text(record["text"]) else record


def _read_source_file(
    source: Source, opened: Callable[[], AbstractContextManager[io.BufferedReader]]
) -> Record | BadRecord | LeftOutRecord:
    try:
        with opened() as raw:
            head = raw.peek(BINARY_PROBE)[:BINARY_PROBE]
            if is_binary(head):
                return LeftOutRecord("binary_files")
            if is_lfs_pointer(head):
                return LeftOutRecord("binary_files", f"it is a Git LFS pointer. {LFS_REMEDY}")
            if source.size > MOST_BYTES:
                return BadRecord(DOCUMENT_TOO_LONG)
            text = decode(raw.read())
    except FimError as error:
        return BadRecord(str(error))
    if text is None:
        return LeftOutRecord("binary_files")
    return {"text": text, "path": _path_within(source), "repo": without_surrogates(os.path.basename(source.root))}


def _path_within(source: Source) -> str:
    return without_surrogates(source.path[len(source.root) :].replace(os.sep, "/").lstrip("/"))


def is_binary(head: bytes) -> bool:
    return b"\0" in head and marked_encoding(head) not in ("utf-16", "utf-32")


def decode(data: bytes) -> str | None:
    """Returns the text, or None for bytes that are text in no encoding. Line ends stay as they are."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        import chardet  # here, since it is slow to load and seldom needed

        found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS, no_match_encoding=None)
    return data.decode(found["encoding"]) if found["encoding"] else None


class StreamedShard(NamedTuple):
    """Names one shard of a dataset that `datasets` streams.

    A source's path is these fields as a JSON array, without the last two where neither is set.
    """

    name: str
    config: str | None
    split: str
    number: int
    commit: str | None = None
    data_dir: str | None = None

    @property
    def path(self) -> str:
        return json.dumps(self if self.commit or self.data_dir else self[:4])

    @classmethod
    def from_path(cls, path: str) -> "StreamedShard":
        try:
            return msgspec.convert(json.loads(path), cls)
        except (ValueError, RecursionError):
            raise FimError(f"The recorded input {short_repr(path)} is damaged. Run again, into a new folder.") from None


class StreamingInput(InputFormat):
    """A shard of a dataset in a format that only the `datasets` library reads."""

    is_file = False

    def read(self, piece: SourceRange, wanted: Collection[str]) -> Iterator[NumberedRecord]:
        import datasets

        shard = StreamedShard.from_path(piece.source.path)
        with datasets_errors(shard.name):
            dataset = datasets.load_dataset(
                shard.name,
                shard.config,
                data_dir=shard.data_dir,
                split=shard.split,
                revision=shard.commit,
                streaming=True,
            )
            yield from enumerate(dataset.shard(dataset.num_shards, shard.number), 1)

    def weight(self, source: Source) -> float:
        """Returns infinity: the size is not known, so the shard fills its unit."""
        return math.inf


@contextlib.contextmanager
def datasets_errors(name: str) -> Iterator[None]:
    """Turns what the `datasets` library raises into a FimError with a remedy."""
    try:
        yield
    except FimError:
        raise
    except Exception as error:  # the library passes on its parsers' and its HTTP client's errors
        remedy = access_remedy(f"hf://datasets/{name}", error) or (
            f"{type(error).__name__}: {str(error)[:300]} Check the name, --dataset-config, --revision, --data-dir "
            "and the network."
        )
        raise FimError(f"{name} is not a file, and `datasets` could not read it. {remedy}") from None


# Output folders store these names.
INPUT_FORMATS: dict[str, InputFormat] = {
    "jsonl": JsonLinesInput(),
    "parquet": ParquetInput(),
    "arrow": ArrowInput(),
    "source": SourceFileInput(),
    "committed": CommittedFileInput(),
    "stream": StreamingInput(),
}
