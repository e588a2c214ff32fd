"""The output formats. Each writes one shard's rows and reads them back, and `OUTPUT_FORMATS` lists them."""

import contextlib
import itertools
import json
import struct
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq

from fim._base.records import Record
from fim._base.tables import open_parquet
from fim._core.documents import TRAIN
from fim._packing.makers import Content, OutputRow
from fim._tokenizers.vocabulary import Ids
from fim._writers.records import Manifest, ShardEntry

LOSS_MASK = "loss_mask"  # the column's name

WriteBatch = Callable[[list[OutputRow]], None]


class Columns(NamedTuple):
    """What every row of a run holds."""

    content: str  # "input_ids", or the name of a column of text
    kept: pa.Schema  # every other column but the loss mask
    vocab_size: int  # 0 for text
    has_loss_mask: bool = False


class StoredRow(NamedTuple):
    content: Content
    kept: Record  # every other column


class PackedBatch(NamedTuple):
    """Rows of one length, as two-dimensional arrays."""

    ids: npt.NDArray[np.intc]
    masks: npt.NDArray[np.int8] | None

    def only(self, is_kept: npt.NDArray[np.bool_]) -> "PackedBatch":
        return PackedBatch(self.ids[is_kept], None if self.masks is None else self.masks[is_kept])


class Blend(NamedTuple):
    """A file beside the manifest that gives a trainer the shards and their weights."""

    name: str
    text: Callable[
        [Manifest, list[ShardEntry], Path], str
    ]  # for one split's shards, in a folder as the trainer finds it

    def name_for(self, split: str) -> str:
        return self.name if split == TRAIN else f"{split}-{self.name}"


class OutputFormat(ABC):
    suffixes: tuple[str, ...]  # of a shard's file, and of its index if it has one
    ids_only = False  # True where it holds no text and no other columns
    has_column_types = False  # True where every value of a kept column must have the column's type
    loads_in_datasets = True
    trainer_cuts: str | None = None  # how the trainer that reads it cuts rows anew, for a warning
    blend: Blend | None = None

    @abstractmethod
    def writing(self, files: Sequence[IO[bytes]], columns: Columns) -> AbstractContextManager[WriteBatch]:
        """Yields a function that writes to `files`, one per suffix. They are complete once the context is left."""

    @abstractmethod
    def read(self, path: Path, column: str) -> Iterator[StoredRow]:
        """Yields the rows, whose content is in `column`. For a damaged file it raises whatever its library does."""

    def read_packed(self, path: Path, rows_at_once: int, has_loss_mask: bool) -> Iterator[PackedBatch]:
        """Yields rows of one length in batches. It raises as `read` does."""
        stored = self.read(path, "input_ids")
        while rows := list(itertools.islice(stored, rows_at_once)):
            masks = np.array([row.kept[LOSS_MASK] for row in rows], np.int8) if has_loss_mask else None
            yield PackedBatch(np.stack([np.asarray(row.content) for row in rows]), masks)

    def can_hold(self, column_type: pa.DataType) -> bool:
        return True

    def gives_back(self, given: object, stored: object) -> bool:
        """Whether `stored` is what `read` should give for a kept value."""
        return given == stored


def _checked_ids(values: npt.NDArray[Any]) -> Ids:
    """Returns a stored row as token ids, without rounding or wrapping a wrong value into a right one."""
    ids = values.astype(np.intc)
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu") or (ids != values).any():
        raise ValueError("a row is no list of token ids")
    return ids.data


class JsonLines(OutputFormat):
    suffixes = (".jsonl",)

    @contextlib.contextmanager
    def writing(self, files: Sequence[IO[bytes]], columns: Columns) -> Iterator[WriteBatch]:
        (file,) = files

        def write(rows: list[OutputRow]) -> None:
            for row in rows:
                content = row.content if isinstance(row.content, str) else row.content.tolist()
                record = {columns.content: content}
                if columns.has_loss_mask:
                    record[LOSS_MASK] = row.loss_mask().tolist()
                record |= row.plain_columns()
                file.write(json.dumps(record, separators=(",", ":"), default=str).encode() + b"\n")

        yield write

    def read(self, path: Path, column: str) -> Iterator[StoredRow]:
        with path.open("rb") as file:  # not the reader of inputs, since a row of ids may pass its size limit
            for line in file:
                record = dict(json.loads(line))
                content = record.pop(column)
                yield StoredRow(content if column != "input_ids" else _checked_ids(np.array(content)), record)

    def gives_back(self, given: object, stored: object) -> bool:
        return json.dumps(given, default=str) == json.dumps(stored)

    def can_hold(self, column_type: pa.DataType) -> bool:
        return "binary" not in str(column_type)


_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type code, sequences, documents + 1
_MAGIC = b"MMIDIDX\0\0"
_VERSION = 1
_UINT16, _INT32 = 8, 4  # Megatron's codes for them
_TYPES: dict[int, np.dtype[Any]] = {_UINT16: np.dtype("<u2"), _INT32: np.dtype("<i4")}


def _blend_text(manifest: Manifest, shards: list[ShardEntry], folder: Path) -> str:
    """Returns the file for `--data-args-path`. Samples have one length, so a shard's weight goes with its tokens."""
    id_size = _TYPES[_type_code(manifest.vocab_size or 0)].itemsize
    lines = []
    for shard in shards:
        weight = shard.rows if manifest.settings.context_length else shard.bytes // id_size
        prefix = folder / shard.file.removesuffix(".bin")
        lines.append(f"{weight} {prefix}\n")
    return "".join(lines)


class Megatron(OutputFormat):
    """Megatron's indexed datasets. Each row is one sequence and one document."""

    suffixes = (".bin", ".idx")
    ids_only = True
    loads_in_datasets = False
    trainer_cuts = "Megatron joins documents and cuts a sample every --seq-length tokens"
    blend = Blend("blend.txt", _blend_text)

    @contextlib.contextmanager
    def writing(self, files: Sequence[IO[bytes]], columns: Columns) -> Iterator[WriteBatch]:
        data_file, index_file = files
        type_code = _type_code(columns.vocab_size)
        lengths = array("q")

        def write(rows: list[OutputRow]) -> None:
            contents: list[Any] = [row.content for row in rows]
            data_file.write(np.frombuffer(b"".join(contents), np.intc).astype(_TYPES[type_code]).tobytes())
            lengths.extend(map(len, contents))

        yield write
        index_file.write(_index(type_code, np.asarray(lengths)))

    def read(self, path: Path, column: str) -> Iterator[StoredRow]:
        index = path.with_suffix(".idx").read_bytes()
        try:
            _, _, type_code, count, _ = _HEADER.unpack_from(index)
        except struct.error as error:
            raise ValueError(error) from None
        lengths = np.frombuffer(index, "<i4", count, _HEADER.size)
        id_type = _TYPES[type_code]
        if index != _index(type_code, lengths) or path.stat().st_size != lengths.sum() * id_type.itemsize:
            raise ValueError("its index does not describe it")
        with path.open("rb") as file:
            for length in lengths.tolist():
                ids = np.frombuffer(file.read(length * id_type.itemsize), id_type)
                yield StoredRow(ids.astype(np.intc).data, {})


def _type_code(vocab_size: int) -> int:
    return _UINT16 if vocab_size < 65500 else _INT32  # Megatron's own choice


def _index(type_code: int, lengths: npt.NDArray[np.integer]) -> bytes:
    count = len(lengths)
    byte_offsets = (np.cumsum(lengths, dtype=np.int64) - lengths) * _TYPES[type_code].itemsize
    document_starts = np.arange(count + 1, dtype="<i8")
    header = _HEADER.pack(_MAGIC, _VERSION, type_code, count, count + 1)
    return header + lengths.astype("<i4").tobytes() + byte_offsets.astype("<i8").tobytes() + document_starts.tobytes()


_IDS = pa.list_(pa.field("item", pa.int32(), nullable=False))
_MASKS = pa.list_(pa.field("item", pa.int8(), nullable=False))
_READ_BATCH = 64


class Parquet(OutputFormat):
    """One row group per batch."""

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

    def read_packed(self, path: Path, rows_at_once: int, has_loss_mask: bool) -> Iterator[PackedBatch]:
        with open_parquet(str(path)) as file:
            for batch in file.iter_batches(rows_at_once, use_threads=False):
                masks = _as_matrix(batch.column(LOSS_MASK), _MASKS) if has_loss_mask else None
                yield PackedBatch(_as_matrix(batch.column("input_ids"), _IDS), masks)

    def can_hold(self, column_type: pa.DataType) -> bool:
        return "struct<>" not in str(column_type)

    def gives_back(self, given: object, stored: object) -> bool:
        return is_same_value(given, stored)


def _ids(cell: pa.ListScalar) -> Ids:
    if not isinstance(cell, pa.ListScalar) or not cell.is_valid:
        raise ValueError("a row is no list of token ids")
    return _checked_ids(np.from_dlpack(cell.values))


def _as_matrix(lists: pa.Array, list_type: pa.ListType) -> npt.NDArray[Any]:
    if not pa.types.is_list(lists.type) or lists.type.value_type != list_type.value_type:
        raise ValueError(f"a column has the type {lists.type}")
    offsets = np.from_dlpack(lists.offsets)
    if np.ptp(np.diff(offsets)):
        raise ValueError("its rows differ in length")
    return np.from_dlpack(lists.values)[offsets[0] : offsets[-1]].reshape(len(lists), -1)


def _column(values: list[Any], column_type: pa.DataType) -> pa.Array:
    if isinstance(values[0], np.ndarray):
        return _lists(column_type, values)
    return pa.array(values, column_type)


def _lists(list_type: pa.ListType, rows: list[Any]) -> pa.Array:
    """Builds a list array from buffers, as `pa.array` would load pandas. None is the absent bitmap of nulls."""
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    values = pa.Array.from_buffers(list_type.value_type, int(offsets[-1]), [None, pa.py_buffer(b"".join(rows))])
    return pa.Array.from_buffers(list_type, len(rows), [None, pa.py_buffer(offsets)], children=[values])


def is_same_value(given: object, stored: object) -> bool:
    """Returns whether a value survived its column's type.

    1 may come back as 1.0, and a struct with all its fields, null where it had none.
    """
    if isinstance(given, dict) and isinstance(stored, dict):
        return all(is_same_value(given.get(name), stored.get(name)) for name in given.keys() | stored.keys())
    if isinstance(given, list | tuple) and isinstance(stored, list | tuple):
        return len(given) == len(stored) and all(map(is_same_value, given, stored))
    if isinstance(given, bool) != isinstance(stored, bool):  # Python holds True equal to 1
        return False
    are_both_nan = given != given and stored != stored
    return bool(given == stored or are_both_nan)


# By the name that `--to` takes.
OUTPUT_FORMATS: dict[str, OutputFormat] = {
    "parquet": Parquet(),
    "jsonl": JsonLines(),
    "megatron": Megatron(),
}
