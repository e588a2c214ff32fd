"""A block as plain ids. A *position* counts its tokens, and an *offset* its characters."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

import numpy as np

from fim._core.blocks import Block
from fim._vocab.ids import Ids
from fim._vocab.tokenizer import Tokenizer


class Tokenized:
    def __init__(self, block: Block, ids: Ids, tokenizer: Tokenizer, spaced: bool, closer_size: int = 1) -> None:
        """`ids` includes the tokens that open and close the block. With `spaced`, its text gained a first space."""
        self.block = block
        self.ids = ids
        self.last = len(ids) - closer_size  # where its closer starts
        self.offsets = tokenizer.offsets(ids, spaced)  # by position
        self._starts_inside = tokenizer.starts_inside

    def count_markers(self, widths: Mapping[int, int]) -> None:
        """A header's markers are control tokens that stand for text, `widths` characters each."""
        offsets = np.asarray(self.offsets)
        for position in np.flatnonzero(np.isin(self.ids, list(widths))):
            offsets[position + 1 :] += widths[self.ids[position]]

    def splits_character(self, position: int) -> bool:
        return bool(self._starts_inside[self.ids[position]])

    def boundary(self, position: int) -> int:
        """The last position, up to this one and within the text, that is between characters."""
        if position >= self.last:
            return self.last
        while position > 0 and self._starts_inside[self.ids[position]]:
            position -= 1
        return max(position, 0)

    def token_starts(self, start: int, stop: int) -> Sequence[int]:
        """The offsets in start..stop, both included, that are between two tokens."""
        positions = range(bisect_left(self.offsets, start), bisect_left(self.offsets, stop + 1))
        whole = (position for position in positions if not self._starts_inside[self.ids[position]])
        return sorted({self.offsets[position] for position in whole})
