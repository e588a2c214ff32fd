"""Encoding a document's header, whose markers are tokens where the vocabulary has them."""

import re
from typing import NamedTuple

from fim._vocab.ids import NO_IDS, Ids, ids_of, join
from fim._vocab.tokenizer import Tokenizer


class Head(NamedTuple):
    """Some text through its last marker. What follows is encoded as usual."""

    ids: Ids
    stop: int  # the offset after it


class Markers:
    def __init__(self, ids: dict[str, int], tokenizer: Tokenizer) -> None:
        """`ids` has the markers that are tokens."""
        self._ids = ids
        self._tokenizer = tokenizer
        self._any_marker = re.compile("|".join(map(re.escape, ids)))
        self.widths = {number: len(marker) for marker, number in ids.items()}  # in characters, by id

    def head(self, text: str, start: int, header_stop: int) -> Head:
        """The part of text[start:header_stop] that holds markers."""
        if not self._ids:
            return Head(NO_IDS, start)
        parts = []
        for marker in self._any_marker.finditer(text, start, header_stop):
            parts.append(self._tokenizer.encode(text[start : marker.start()]))
            parts.append(ids_of([self._ids[marker.group()]]))
            start = marker.end()
        return Head(join(parts), start)
