"""Building one FIM example as ids: for a whole block, or for as much of it as fits a row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fim._core.documents import Block
from fim._core.draws import Draws, draw, happens
from fim._core.layout import LAYOUTS, PIECES, adjoins, arrange
from fim._core.spans import Cut
from fim._core.transform import Transform
from fim._tokens.tokenizer import NO_IDS, Ids, Tokenizer


class Mark(NamedTuple):
    """Where an example lies in a sequence, and what it is."""

    start: int
    middle: int
    stop: int  # just past its closing token
    order: str
    span: str
    sizes: tuple[int, int, int]  # of the prefix, middle and suffix

    def moved(self, by: int) -> "Mark":
        return Mark(self.start + by, self.middle + by, self.stop + by, self.order, self.span, self.sizes)


class Example(NamedTuple):
    ids: Ids
    mark: Mark
    taken: int  # the position in the source's ids at which the fragment ends


class Tokenized:
    """A block's plain ids, closing token included, with the character offset of each."""

    def __init__(self, block: Block, ids: Ids, tokenizer: Tokenizer, spaced: bool) -> None:
        self.block = block
        self.ids = ids
        self.last = len(ids) - 1  # the closing token's position
        self._inside = tokenizer.inside
        self.offsets = np.zeros(len(ids), np.int32)
        np.cumsum(tokenizer.widths.take(ids[:-1]), out=self.offsets[1:])
        if spaced:
            np.maximum(self.offsets - 1, 0, out=self.offsets)

    def splits_character(self, position: int) -> bool:
        return bool(self._inside[self.ids[position]])

    def boundary(self, position: int) -> int:
        """The last position, up to this one and within the text, that is between characters."""
        position = max(0, min(position, self.last))
        while position and self._inside[self.ids[position]]:
            position -= 1
        return position

    def token_starts(self, start: int, stop: int) -> Sequence[int]:
        low, high = self.offsets.searchsorted(np.array([start, stop + 1], np.int32))
        starts: list[int] = np.unique(self.offsets[low:high][~self._inside[self.ids[low:high]]]).tolist()
        return starts


class _Front(NamedTuple):
    """The parts of an example that do not depend on where its suffix ends."""

    lead: Ids  # BOS, and a path that goes outside the prefix
    prefix: Ids
    middle: Ids
    order: str
    span: str
    suffix_start: int


class ExampleBuilder:
    def __init__(self, transform: Transform, tokenizer: Tokenizer, special: dict[str, int]) -> None:
        self.transform = transform
        self.tokenizer = tokenizer
        self.special = special
        preset = self._preset = transform.preset
        self.space = " " * (tokenizer.vocabulary.implicit_space and preset.leading_space)
        self._token = {role: np.array([number], np.int32) for role, number in special.items()}
        slots = {"PRE": "prefix", "SUF": "suffix", "MID": "middle"}
        self._sentinels = {slot: self.token(role) for slot, role in slots.items()}
        # The tokens that an example adds to its text, not counting BOS.
        self.overhead = {
            order: sum(slot not in PIECES for slot in LAYOUTS[layout]) + len(self.token("middle_end")) + 1
            for order, layout in (("psm", preset.psm), ("spm", preset.spm))
            if layout
        }

    def token(self, role: str) -> Ids:
        """The token that plays this role, or no ids where the preset has none."""
        return self._token.get(role, NO_IDS)

    def plain(self, block: Block) -> Ids:
        text = self.tokenizer.encode(self.space + block.text if self._spaced(block) else block.text)
        return np.concatenate([*map(self.token, block.opens), text, self.token(block.closes)])

    def tokenized(self, block: Block) -> Tokenized:
        return Tokenized(block, self.plain(block), self.tokenizer, self._spaced(block))

    def chosen(self, block: Block, offset: int) -> tuple[Draws, bool]:
        """The draws for the fragment at this character offset, and whether they ask for FIM."""
        draws = draw(block.seed, offset)
        return draws, happens(draws.apply, self.transform.rate)

    def whole(self, block: Block) -> tuple[Ids, Mark | None]:
        """A block at document level."""
        draws, wanted = self.chosen(block, 0)
        if not wanted or block.fixed or len(block.text) == block.pinned:
            return self.plain(block), None
        source = self.tokenized(block) if "token" in self.transform._kinds else None
        return self.between(block, source, (0, len(block.text)), draws, "bos" in block.opens, block.closes)

    def between(
        self, block: Block, source: Tokenized | None, ends: Cut, draws: Draws, bos: bool, closes: str
    ) -> tuple[Ids, Mark]:
        """The example for exactly these characters, however long it turns out."""
        front = self._front(block, source, ends, draws, bos)
        return self._join(front, self.tokenizer.encode(block.text[front.suffix_start : ends[1]]), closes)

    def fit(
        self, source: Tokenized, at: int, room: int, draws: Draws, bos: bool, short_closes: str = "end"
    ) -> Example | None:
        """The example for the longest fragment from position `at` that fits `room`, if any does."""
        block = source.block
        start = int(source.offsets[at])
        floor = max(start, block.pinned)
        room -= self.overhead[self.transform._order(draws)]
        # BOS may be counted both in the room and in the fragment. The suffix takes up that slack.
        end = source.boundary(at + room)
        while (stop := int(source.offsets[end])) > floor:
            front = self._front(block, source, (start, stop), draws, bos)
            budget = room - len(front.lead) - len(front.prefix) - len(front.middle)
            if found := self._suffix(source, front.suffix_start, floor, budget):
                suffix, taken = found
                closes = block.closes if taken == source.last else short_closes
                return Example(*self._join(front, suffix, closes), taken)
            end = source.boundary(end + min(budget, -1))
        return None

    def prompt(self, prefix: str, suffix: str, order: str) -> Ids:
        """The ids after which a model writes the middle."""
        encode = self.tokenizer.encode
        pieces = encode(prefix and self.space + prefix), NO_IDS, encode(suffix)
        return np.concatenate([self.token("bos"), *arrange(self._preset._layout(order), self._sentinels, *pieces)])

    def _spaced(self, block: Block) -> bool:
        return bool(self.space and block.text and block.opens == ("bos",))

    def _front(self, block: Block, source: Tokenized | None, ends: Cut, draws: Draws, bos: bool) -> _Front:
        (start, stop), text, encode = ends, block.text, self.tokenizer.encode
        floor = max(start, block.pinned)
        (a, b), span = self.transform._cut(text, floor, stop, draws, source and source.token_starts)
        order = self.transform._order(draws)
        lead = self.token("bos") if bos else NO_IDS
        if start < floor and self._preset.path == "outside":
            lead, start = np.concatenate([lead, encode(text[start:floor])]), floor
        prefix = self.space + text[start:a] if start < a else ""
        if self._preset.joint and adjoins(self._preset._layout(order)):
            both = encode(prefix + text[a:b])
            # A token that straddles the cut counts as the middle's.
            count = int(self.tokenizer.widths.take(both).cumsum().searchsorted(len(prefix), "right"))
            return _Front(lead, both[:count], both[count:], order, span, b)
        return _Front(lead, encode(prefix), encode(text[a:b]), order, span, b)

    def _suffix(self, source: Tokenized, start: int, floor: int, budget: int) -> tuple[Ids, int] | None:
        """The suffix that best fills `budget` and ends where the source's own tokens can carry on."""
        first = int(source.offsets.searchsorted(np.int32(start)))
        end = source.boundary(first + budget - (int(source.offsets[first]) > start))
        best, tried = None, set()
        while end not in tried and (stop := int(source.offsets[end])) >= start and stop > floor:
            tried.add(end)
            ids = self.tokenizer.encode(source.block.text[start:stop])
            spare = budget - len(ids)
            if spare >= 0 and (best is None or end > best[1]):
                best = ids, end
            end = source.boundary(end + spare)
        return best

    def _join(self, front: _Front, suffix: Ids, closes: str) -> tuple[Ids, Mark]:
        parts = arrange(self._preset._layout(front.order), self._sentinels, front.prefix, front.middle, suffix)
        middle_end = self.token("middle_end")
        ids = np.concatenate([front.lead, *parts, middle_end, self.token(closes)])
        middle = len(ids) - 1 - len(middle_end) - len(front.middle)
        sizes = len(front.prefix), len(front.middle), len(suffix)
        return ids, Mark(0, middle, len(ids), front.order, front.span, sizes)
