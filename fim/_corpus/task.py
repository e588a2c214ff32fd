"""A unit, with the split that it is read for."""

from typing import NamedTuple

from fim._inputs.sources import Piece, Unit


class Task(NamedTuple):
    pieces: Unit  # of the inputs, or of the sorted index where files are grouped
    split: str
    number: int  # among the tasks of its split
    around: Piece | None = None  # with cross-file context: the whole repositories that the pieces' files lie in
    first_staged: int = 0  # and the first staged unit of its split; files from earlier ones are only context
