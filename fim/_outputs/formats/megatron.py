"""Megatron's indexed datasets. Each row is one sequence and one document."""

import contextlib
import struct
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import numpy.typing as npt

from fim._outputs.formats.base import Blend, Columns, OutputFormat, StoredRow, WriteBatch
from fim._packing.makers import OutputRow

_HEADER = struct.Struct("<9sQBQQ")  # magic, version, type code, sequences, documents + 1
_MAGIC = b"MMIDIDX\0\0"
_VERSION = 1
_UINT16, _INT32 = 8, 4  # Megatron's codes for them
_TYPES: dict[int, np.dtype[Any]] = {_UINT16: np.dtype("<u2"), _INT32: np.dtype("<i4")}


def _blend_text(manifest: dict[str, Any], folder: Path) -> str:
    """For `--data-args-path`. Megatron draws samples of one length, so a weight goes with the shard's tokens."""
    id_size = _TYPES[_type_code(manifest["vocab_size"] or 0)].itemsize
    lines = []
    for shard in manifest["shards"]:
        if manifest["settings"]["context_length"]:
            weight = shard["rows"]
        else:
            weight = shard["bytes"] // id_size
        prefix = folder / shard["file"].removesuffix(".bin")
        lines.append(f"{weight} {prefix}\n")
    return "".join(lines)


class Megatron(OutputFormat):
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
