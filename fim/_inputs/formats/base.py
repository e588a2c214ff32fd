"""What an input format does: it recognises, divides and reads one kind of file."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import NamedTuple

import pyarrow as pa

from fim._base.compression import COMPRESSED
from fim._base.records import BadRecord, Record
from fim._inputs.sources import Piece, Source

COMPRESSION_RATIO = 3  # roughly how many bytes of text a compressed byte holds


class LeftOut(NamedTuple):
    """Something that is no document and no error."""

    statistic: str  # what counts it
    reason: str | None = None  # why it could not be read; None for what has no text to read


# A record's number, from 1 at its piece's start, and what is there. None is a blank line.
Numbered = tuple[int, Record | BadRecord | LeftOut | None]


class InputFormat(ABC):
    suffixes: tuple[str, ...] = ()  # of its files' names, in lower case
    magic: bytes | None = None  # how its files start, whatever they are called
    builder: str | None = None  # the `datasets` builder whose files it reads as they are
    has_fields = True  # False where a file is one document, and the field options do not apply
    is_file = True  # False where a source's path is nothing that can be opened or looked at

    @abstractmethod
    def read(self, piece: Piece, wanted: Collection[str]) -> Iterator[Numbered]:
        """The piece's records. Fields that are not `wanted` may be left out."""

    def path_within(self, source: Source) -> str | None:
        """Where a file is one document: that document's path, which is known without reading it."""
        return None

    def weight(self, source: Source) -> float:
        """About how many bytes of text it holds."""
        if source.path.lower().endswith(COMPRESSED):
            return source.size * COMPRESSION_RATIO
        return source.size

    def bounds(self, source: Source, size: int) -> list[int]:
        """Where pieces of about `size` bytes start and stop, in order. Nothing where it cannot be divided."""
        return []

    def schema(self, source: Source) -> pa.Schema | None:
        """Its columns, where it declares them."""
        return None

    def position(self, piece: Piece, number: int) -> Record:
        """Where a record lies, as the lists of left-out records give it."""
        return {"row": piece.start + number}

    def describe(self, piece: Piece, number: int) -> str:
        """The same, for a message."""
        return f"{piece.source.path}, row {piece.start + number}"
