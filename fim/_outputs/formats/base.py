"""What an output format does: it writes one shard's rows, and reads them back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

import pyarrow as pa

from fim._packing.makers import Content, OutputRow

WriteBatch = Callable[[list[OutputRow]], None]


class Columns(NamedTuple):
    """What every row of a run holds."""

    content: str  # "text" or "input_ids"
    kept: pa.Schema
    vocab_size: int  # 0 for text


class OutputFormat(ABC):
    suffixes: tuple[str, ...]  # of a shard's file, and of its index if it has one
    ids_only = False  # True where it holds no text and no kept columns
    has_column_types = False  # True where every value of a kept column must have the column's type
    loads_in_datasets = True

    @abstractmethod
    def writing(self, files: Sequence[IO[bytes]], columns: Columns) -> AbstractContextManager[WriteBatch]:
        """`files` has one for each suffix. They are complete once the context is left without an error."""

    @abstractmethod
    def read(self, path: Path, column: str) -> Iterator[Content]:
        """The content of each row. For a damaged file it raises whatever its library does."""

    def can_hold(self, column_type: pa.DataType) -> bool:
        return True
