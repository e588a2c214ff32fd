"""Rows, and the marks that say where their examples lie."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from msgspec import Struct, structs

from fim._tokenizers.vocabulary import Ids, join

# A statistic. Before a row maker takes the next document, it has added the last one's tokens or characters to this.
DOCUMENT_SIZE = "document_size"


class Mark(Struct, frozen=True):
    """Where an example lies in a row or a text, and what it is."""

    start: int
    middle: int
    stop: int  # just past its closing token
    order: str
    span: str
    sizes: tuple[int, int, int]  # of the prefix, middle and suffix
    began_earlier: bool = False  # chunking cut it, and this is the rest

    def moved(self, distance: int) -> "Mark":
        if not distance:
            return self
        start, middle, stop = self.start + distance, self.middle + distance, self.stop + distance
        return Mark(start, middle, stop, self.order, self.span, self.sizes, self.began_earlier)

    def after(self, count: int) -> "Mark":
        """Returns the mark for the rest of an example that starts at 0, once earlier rows took `count` of its ids."""
        if not count:
            return self
        return structs.replace(self, middle=max(self.middle - count, 0), stop=self.stop - count, began_earlier=True)


class DocumentPiece(NamedTuple):
    """A span of one document that best-fit packing put in a row."""

    number: int  # counted in source order
    start: int


class TokenRow:
    """One training sequence of `length` token ids, which is filled from the left and then padded."""

    __slots__ = ("_parts", "length", "marks", "pieces", "used")

    def __init__(self, length: int) -> None:
        self.length = length
        self.used = 0  # the rest is padding
        self.marks: list[Mark] = []  # one that runs over the sequence boundary is an example cut apart
        self.pieces: list[DocumentPiece] = []  # none where rows are in source order
        self._parts: list[Ids] = []

    def put(self, ids: Ids, mark: Mark | None = None) -> int:
        """Appends what fits, and returns how many ids did not."""
        if mark:
            self.marks.append(mark.moved(self.used))
        part = ids[: self.length - self.used]
        self._parts.append(part)
        self.used += len(part)
        return len(ids) - len(part)

    def put_piece(self, number: int, piece: "TokenRow") -> None:
        """Appends a row that is not padded, and fits."""
        self.pieces.append(DocumentPiece(number, self.used))
        self.marks += [mark.moved(self.used) for mark in piece.marks]
        self.put(piece.ids)

    def ends_with(self, number: int) -> bool:
        return self.used > 0 and self._parts[-1][-1] == number

    def pad(self, token: Ids) -> None:
        if self.used < self.length:
            self._parts.append(join([token] * (self.length - self.used)))

    @property
    def ids(self) -> Ids:
        if len(self._parts) == 1:
            return self._parts[0]
        return join(self._parts)


def prompt_mask(length: int, marks: Sequence[Mark]) -> npt.NDArray[np.bool_]:
    """Returns a mask that is true on what stands before each example's middle."""
    mask = np.zeros(length, np.bool_)
    for mark in marks:
        mask[mark.start : mark.middle] = True
    return mask
