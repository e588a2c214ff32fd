"""JSON Lines, or one JSON array; plain or compressed."""

import math
from collections.abc import Collection, Iterator

from fim._base.compression import COMPRESSED
from fim._base.jsonl import can_split, lines_before, scan, scan_range
from fim._base.records import Record
from fim._inputs.formats.base import InputFormat, Numbered
from fim._inputs.sources import Piece, Source


class JsonLines(InputFormat):
    suffixes = tuple(plain + packed for plain in (".jsonl", ".ndjson", ".json") for packed in ("", *COMPRESSED))
    builder = "json"

    def read(self, piece: Piece, wanted: Collection[str]) -> Iterator[Numbered]:
        if piece.stop is None:
            return scan(piece.source.path)
        return scan_range(piece.source.path, piece.start, piece.stop)

    def bounds(self, source: Source, size: int) -> list[int]:
        if not can_split(source.path):
            return []
        count = math.ceil(source.size / size)
        return [source.size * index // count for index in range(count + 1)]

    def position(self, piece: Piece, number: int) -> Record:
        """Counted from the piece's start. The lines of earlier pieces are added when the lists are merged."""
        return {"line": number}

    def describe(self, piece: Piece, number: int) -> str:
        path = piece.source.path
        return f"{path}, line {lines_before(path, piece.start) + number}"
