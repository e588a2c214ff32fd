"""What an output format does: it writes one shard's rows, and reads them back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from fim._base.records import Record
from fim._core.documents import TRAIN
from fim._packing.makers import Content, OutputRow
from fim._vocab.ids import Ids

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


class Blend(NamedTuple):
    """A file beside the manifest that gives a trainer the shards and their weights."""

    name: str
    text: Callable[[dict[str, Any], Path], str]  # from the manifest, and the folder as the trainer will find it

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
        """`files` has one for each suffix. They are complete once the context is left without an error."""

    @abstractmethod
    def read(self, path: Path, column: str) -> Iterator[StoredRow]:
        """`column` is the content's. For a damaged file it raises whatever its library does."""

    def can_hold(self, column_type: pa.DataType) -> bool:
        return True

    def gives_back(self, given: object, stored: object) -> bool:
        """Whether `stored` is what `read` should give for a kept value."""
        return given == stored


def checked_ids(values: npt.NDArray[Any]) -> Ids:
    """A stored row as ids. Converting must not round or wrap a wrong value into a right one."""
    ids = values.astype(np.intc)
    if values.ndim != 1 or (values.size and values.dtype.kind not in "iu") or (ids != values).any():
        raise ValueError("a row is no list of ids")
    return ids.data
