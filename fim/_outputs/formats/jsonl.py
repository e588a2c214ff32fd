"""JSON Lines shards."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from fim._outputs.formats.base import LOSS_MASK, Columns, OutputFormat, StoredRow, WriteBatch, checked_ids
from fim._packing.makers import OutputRow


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
                yield StoredRow(content if column != "input_ids" else checked_ids(np.array(content)), record)

    def gives_back(self, given: object, stored: object) -> bool:
        return json.dumps(given, default=str) == json.dumps(stored)

    def can_hold(self, column_type: pa.DataType) -> bool:
        return "binary" not in str(column_type)
