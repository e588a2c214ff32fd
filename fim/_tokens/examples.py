"""Building one FIM example as ids: for a whole block, or for as much of it as fits a row."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fim._core.documents import Block
from fim._core.draws import Draws, draw, happens
from fim._core.layout import LAYOUTS, PIECES, SENTINELS, adjoins, arrange
from fim._core.spans import Cut
from fim._core.transform import Transform
from fim._tokens.ids import NO_IDS, Ids, ids_of, join
from fim._tokens.tokenizer import Tokenizer


class Mark(NamedTuple):
    """Where an example lies in a sequence, and what it is."""

    start: int
    middle: int
    stop: int  # just past its closing token
    order: str
    span: str
    sizes: tuple[int, int, int]  # of the prefix, middle and suffix

    def moved(self, by: int) -> "Mark":
        return Mark(self.start + by, self.middle + by, self.stop + by, *self[3:]) if by else self


class Tokenized:
    """A block's plain ids, closing token included, with the character offset of each."""

    def __init__(self, block: Block, ids: Ids, tokenizer: Tokenizer, spaced: bool) -> None:
        self.block = block
        self.ids = ids
        self.last = len(ids) - 1  # the closing token's position
        self._inside = tokenizer.inside
        self.offsets = tokenizer.offsets(ids, spaced)

    def splits_character(self, position: int) -> bool:
        return bool(self._inside[self.ids[position]])

    def boundary(self, position: int) -> int:
        """The last position, up to this one and within the text, that is between characters."""
        if position >= self.last:
            return self.last
        while position > 0 and self._inside[self.ids[position]]:
            position -= 1
        return position if position > 0 else 0

    def token_starts(self, start: int, stop: int) -> Sequence[int]:
        low, high = bisect_left(self.offsets, start), bisect_left(self.offsets, stop + 1)
        return sorted({self.offsets[i] for i in range(low, high) if not self._inside[self.ids[i]]})


# The parts of an example that do not depend on where its suffix ends: what leads it (BOS, and a path that
# goes outside the prefix), the prefix, the middle, the kind of span, and where the suffix starts.
_Front = tuple[Ids, Ids, Ids, str, int]


class ExampleBuilder:
    def __init__(self, transform: Transform, tokenizer: Tokenizer, special: dict[str, int]) -> None:
        self.transform = transform
        self.tokenizer = tokenizer
        self.special = special
        preset = self._preset = transform.preset
        self.space = " " * (tokenizer.vocabulary.implicit_space and preset.leading_space)
        self._token = {role: ids_of([number]) for role, number in special.items()}
        self._sentinels = {slot: self.token(role) for slot, role in SENTINELS.items()}
        self._middle_end = self.token("middle_end")
        self._layouts = {order: name for order, name in (("psm", preset.psm), ("spm", preset.spm)) if name}
        self._joint = {order for order, name in self._layouts.items() if preset.joint and adjoins(name)}
        # The tokens that an example adds to its text, not counting BOS.
        self.overhead = {
            order: sum(slot not in PIECES for slot in LAYOUTS[name]) + len(self._middle_end) + 1
            for order, name in self._layouts.items()
        }

    def token(self, role: str) -> Ids:
        """The token that plays this role, or no ids where the preset has none."""
        return self._token.get(role, NO_IDS)

    def plain(self, block: Block) -> Ids:
        text = self.tokenizer.encode(self.space + block.text if self._spaced(block) else block.text)
        return join([*map(self.token, block.opens), text, self._token[block.closes]])

    def tokenized(self, block: Block) -> Tokenized:
        return Tokenized(block, self.plain(block), self.tokenizer, self._spaced(block))

    def chosen(self, block: Block, offset: int) -> tuple[Draws, bool]:
        """The draws for the fragment at this character offset, and whether they ask for FIM."""
        draws = draw(block.seed, offset)
        return draws, happens(draws.apply, self.transform.rate)

    def whole(self, block: Block) -> tuple[Ids, Mark | None]:
        """A block at document level."""
        draws, wanted = self.chosen(block, 0)
        if not wanted or block.fixed:
            return self.plain(block), None
        source = self.tokenized(block) if "token" in self.transform._kinds else None
        return self.between(block, source, (0, len(block.text)), draws, "bos" in block.opens)

    def between(self, block: Block, source: Tokenized | None, ends: Cut, draws: Draws, bos: bool) -> tuple[Ids, Mark]:
        """The example for exactly these characters, however long it turns out."""
        order = self.transform._order(draws)
        front = self._front(block, source, *ends, draws, order, bos)
        return self._join(front, self.tokenizer.encode(block.text[front[-1] : ends[1]]), order, block.closes)

    def fit(
        self, source: Tokenized, at: int, room: int, draws: Draws, bos: bool, short_closes: str = "end"
    ) -> tuple[Ids, Mark, int] | None:
        """The example for the longest fragment from position `at` that fits `room`, and where that ends."""
        block, offsets = source.block, source.offsets
        start = offsets[at]
        floor = start if start > block.pinned else block.pinned
        order = self.transform._order(draws)
        room -= self.overhead[order]
        # BOS may be counted both in the room and in the fragment. The suffix takes up that slack.
        end = source.boundary(at + room)
        while (stop := offsets[end]) > floor:
            lead, prefix, middle, _, rest = front = self._front(block, source, start, stop, draws, order, bos)
            budget = room - len(lead) - len(prefix) - len(middle)
            if found := self._suffix(source, at, rest, floor, budget):
                suffix, taken = found
                closes = block.closes if taken == source.last else short_closes
                return *self._join(front, suffix, order, closes), taken
            end = source.boundary(end + min(budget, -1))
        return None

    def prompt(self, prefix: str, suffix: str, order: str) -> Ids:
        """The ids after which a model writes the middle."""
        encode = self.tokenizer.encode
        pieces = encode(prefix and self.space + prefix), NO_IDS, encode(suffix)
        return join([self.token("bos"), *arrange(self._preset._layout(order), self._sentinels, *pieces)])

    def _spaced(self, block: Block) -> bool:
        return bool(self.space and block.text and block.opens == ("bos",))

    def _front(
        self,
        block: Block,
        source: Tokenized | None,
        start: int,
        stop: int,
        draws: Draws,
        order: str,
        bos: bool,
    ) -> _Front:
        text, encode = block.text, self.tokenizer.encode
        floor = start if start > block.pinned else block.pinned
        (a, b), span = self.transform._cut(block, floor, stop, draws, source.token_starts if source else None)
        lead = self._token.get("bos", NO_IDS) if bos else NO_IDS
        if start < floor and self._preset.path == "outside":
            lead, start = join([lead, encode(text[start:floor])]), floor
        prefix = self.space + text[start:a] if start < a else ""
        if order in self._joint:
            both = encode(prefix + text[a:b])
            # A token that straddles the cut counts as the middle's.
            count = int(self.tokenizer.widths.take(np.asarray(both)).cumsum().searchsorted(len(prefix), "right"))
            return lead, both[:count], both[count:], span, b
        return lead, encode(prefix), encode(text[a:b]), span, b

    def _suffix(self, source: Tokenized, at: int, start: int, floor: int, budget: int) -> tuple[Ids, int] | None:
        """The suffix that best fills `budget` and ends where the source's own tokens can carry on."""
        offsets = source.offsets
        first = bisect_left(offsets, start, at)
        end = source.boundary(first + budget - (offsets[first] > start))
        best, tried = None, []
        while end not in tried and (stop := offsets[end]) >= start and stop > floor:
            tried.append(end)
            ids = self.tokenizer.encode(source.block.text[start:stop])
            spare = budget - len(ids)
            if not spare:
                return ids, end
            if spare > 0 and (best is None or end > best[1]):
                best = ids, end
            end = source.boundary(end + spare)
        return best

    def _join(self, front: _Front, suffix: Ids, order: str, closes: str) -> tuple[Ids, Mark]:
        lead, prefix, middle, span, _ = front
        parts = arrange(self._layouts[order], self._sentinels, prefix, middle, suffix)
        ids = join([lead, *parts, self._middle_end, self._token[closes]])
        middle_start = len(ids) - 1 - len(self._middle_end) - len(middle)
        return ids, Mark(0, middle_start, len(ids), order, span, (len(prefix), len(middle), len(suffix)))
