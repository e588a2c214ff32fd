"""Rows, and the marks that say where their examples lie."""

from typing import NamedTuple

from fim._vocab.ids import Ids, join


class Mark(NamedTuple):
    """Where an example lies in a row or a text, and what it is."""

    start: int
    middle: int
    stop: int  # just past its closing token
    order: str
    span: str
    sizes: tuple[int, int, int]  # of the prefix, middle and suffix

    def moved(self, distance: int) -> "Mark":
        if not distance:
            return self
        start, middle, stop, order, span, sizes = self
        return Mark(start + distance, middle + distance, stop + distance, order, span, sizes)


class Row:
    __slots__ = ("_parts", "length", "marks", "used")

    def __init__(self, length: int) -> None:
        self.length = length
        self.used = 0  # the rest is padding
        self.marks: list[Mark] = []  # one that runs over the row's edge is an example cut apart
        self._parts: list[Ids] = []

    def put(self, ids: Ids, mark: Mark | None = None) -> int:
        """Append what fits, and return how many ids did not."""
        if mark:
            self.marks.append(mark.moved(self.used))
        part = ids[: self.length - self.used]
        self._parts.append(part)
        self.used += len(part)
        return len(ids) - len(part)

    def ends_with(self, number: int) -> bool:
        return self.used > 0 and self._parts[-1][-1] == number

    def pad(self, token: Ids) -> None:
        self._parts.append(join([token] * (self.length - self.used)))

    @property
    def ids(self) -> Ids:
        if len(self._parts) == 1:
            return self._parts[0]
        return join(self._parts)
