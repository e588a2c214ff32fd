"""Putting the pieces of best-fit rows back in source order."""

from collections.abc import Iterable, Iterator

from fim._audit.undo import Broken
from fim._packing.makers import Content, OutputRow


def in_source_order(rows: Iterable[OutputRow]) -> Iterator[Content]:
    """The rows' `pieces` only say where to cut and how to sort. Every id is passed on, so wrong ones hide nothing."""
    waiting: dict[int, Content] = {}
    next_number = 0
    for row in rows:
        start = 0
        stops = [*(piece.start for piece in row.pieces[1:]), len(row.content)]
        for piece, stop in zip(row.pieces, stops, strict=True):
            if piece.number < next_number or piece.number in waiting:
                raise Broken("it holds a piece of a document twice")
            waiting[piece.number] = row.content[start:stop]
            start = stop
        while next_number in waiting:
            yield waiting.pop(next_number)
            next_number += 1
    if waiting:
        raise Broken("a piece of a document is missing before it")
