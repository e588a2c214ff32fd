"""The round trip: reading rows back into fragments of text, and matching those against the input's blocks.

It shares only the layout table with the transform.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fim._core.blocks import Block
from fim._core.presets import LAYOUTS, PIECES, SENTINELS, Formatter, Preset
from fim._packing.examples import ExampleBuilder
from fim._packing.makers import Content, OutputRow
from fim._tokenizers.vocabulary import Ids

Part = str | bytes  # the role of a control token, or text
Layout = tuple[str, ...]

_CLOSERS = ("end", "file")
_ROLES = ("pad", "bos", *SENTINELS.values(), "middle_end", "repo", "file", "end")  # of one token's roles, the last wins


class BadRow(Exception):
    """What is wrong with a row."""


class Fragment(NamedTuple):
    lead: bytes  # what stands before the prefix: a file's path
    rest: bytes  # prefix, middle and suffix, in source order
    is_example: bool
    closes: str | None
    follows_repo: bool = False  # the repository token stands before it


def sentinels_before(layout: Layout, piece: str) -> int:
    return len([slot for slot in layout[: layout.index(piece)] if slot in SENTINELS])


class RowParser:
    """Reads rows back into fragments: rows of token ids if there is a `builder`, and otherwise rows of text."""

    def __init__(self, preset: Preset, builder: ExampleBuilder | None) -> None:
        formatter = Formatter(preset)
        self._builder = builder
        self.is_spaced = bool(builder.space) if builder else formatter.is_spaced
        # By the roles of an example's tokens. PSM and SPM-v2 have the same, and reading either as PSM undoes it.
        self._layouts: dict[tuple[str, ...], Layout] = {}
        for name in formatter.layouts.values():
            roles = [SENTINELS[slot] for slot in LAYOUTS[name] if slot in SENTINELS]
            if preset.middle_end:
                roles.append("middle_end")
            self._layouts.setdefault(tuple(roles), LAYOUTS[name])
        ids = builder.special if builder else {}
        self._part_of_id: dict[int, Part] = {ids[role]: role for role in _ROLES if role in ids}
        self._part_of_id |= {ids[marker]: marker.encode() for marker in preset.header if marker in ids}
        self._role_of_text = {
            formatter.as_text(getattr(preset, role)): role for role in _ROLES if getattr(preset, role)
        }
        self._any_token = re.compile(f"({'|'.join(map(re.escape, self._role_of_text))})")

    def parts(self, row: Content) -> list[Part]:
        if isinstance(row, str):
            if self._any_token.match(" " + row):  # a token that opens a text is written without its space
                row = " " + row
            return [self._role_of_text.get(text) or text.encode() for text in self._any_token.split(row) if text]
        return [part for part in self._parts_of_ids(row) if part]

    def _parts_of_ids(self, row: Ids) -> Iterator[Part]:
        assert self._builder
        tokenizer = self._builder.tokenizer
        if len(row) and (np.min(row) < 0 or np.max(row) >= tokenizer.size):
            raise BadRow("it has a token id outside the vocabulary")
        start = 0
        for position in tokenizer.controls(row):
            yield tokenizer.decode(row[start:position])
            yield self._part_of_id.get(row[position], f"control token {row[position]}")
            start = position + 1
        yield tokenizer.decode(row[start:])

    def layout_of(self, parts: Iterable[Part]) -> Layout | None:
        roles = [part for part in parts if isinstance(part, str) and part not in (*_CLOSERS, "bos", "repo")]
        return self._layouts.get(tuple(roles))

    def fragments(self, parts: Iterable[Part]) -> Iterator[Fragment]:
        """Yields the fragments, and raises BadRow unless every example among `parts` is whole."""
        held: list[Part] = []
        follows_repo = False
        for part in parts:
            if part in _CLOSERS:
                yield self._fragment(held, str(part))._replace(follows_repo=follows_repo)
                held = []
                follows_repo = False
            elif held or part not in ("bos", "repo"):
                held.append(part)
            elif part == "repo":
                follows_repo = True
        if held:
            yield self._fragment(held, None)

    def _fragment(self, parts: list[Part], closes: str | None) -> Fragment:
        roles = []
        gaps: list[list[bytes]] = [[]]  # the text before each control token, and after the last
        for part in parts:
            if isinstance(part, str):
                roles.append(part)
                gaps.append([])
            else:
                gaps[-1].append(part)
        texts = [b"".join(gap) for gap in gaps]
        if not roles:
            return Fragment(b"", texts[0], False, closes)
        layout = self.layout_of(roles)
        if not layout or not closes or "bos" in roles or "repo" in roles:
            raise BadRow(f"an example is cut or malformed: its control tokens are {[*roles, closes or 'no end']}")
        # The gaps that hold the pieces, in source order. Two pieces that adjoin share one.
        piece_gaps = list(dict.fromkeys(sentinels_before(layout, piece) for piece in PIECES))
        if any(text for gap, text in enumerate(texts) if gap > 0 and gap not in piece_gaps):
            raise BadRow("an example has text where its layout has none")
        lead = b"" if 0 in piece_gaps else texts[0]
        return Fragment(lead, b"".join(texts[gap] for gap in piece_gaps), True, closes)


class Matcher:
    """Checks that fragments give the input's blocks, and end where they end.

    With `is_spaced`, a fragment's first space may be the tokenizer's own. With `may_carry`, an example may end before
    its block does. With `may_repeat`, an example may repeat its repository's opening and its path.
    """

    def __init__(self, blocks: Iterator[Block], is_spaced: bool, may_carry: bool, may_repeat: bool) -> None:
        self._may_repeat = may_repeat
        self._opening: bytes | None = None  # the text of the block that opened the repository
        self._follows_a_repeat = False
        self._blocks = blocks
        self._is_spaced = is_spaced
        self._may_carry = may_carry
        self._block: Block | None = None  # the one that is being matched
        self._text = b""
        self._matched = {0}  # how many of its bytes are; several only while a fragment has several readings
        self._follows_an_end = True
        self._ambiguous_spaces = 0  # at the end of the last block; by another reading, they are still to come

    def take(self, fragment: Fragment) -> None:
        if self._is_filler(fragment):
            return
        self._follows_an_end = fragment.closes == "end"
        if self._settles_spaces(fragment):
            return
        block = self._block or self._open_next_block()
        if self._follows_a_repeat and not fragment.is_example:
            raise BadRow(f"it repeats the repository's opening within {_named(block)}, and no example follows")
        self._follows_a_repeat = self._repeats_the_opening(fragment, block)
        if self._follows_a_repeat:
            return
        readings = self._readings(fragment, block)
        self._matched = {
            count + len(text) for count in self._matched for text in readings if self._text.startswith(text, count)
        }
        if not self._matched:
            raise BadRow(f"it differs from {_named(block)}")
        is_carried_on = self._may_carry and fragment.is_example and fragment.closes == "end"
        if fragment.closes == block.closes and len(self._text) in self._matched:
            self._block = None
            self._ambiguous_spaces = len(self._text) - min(self._matched) if is_carried_on else 0
        elif fragment.closes and not is_carried_on:
            raise BadRow(f"it ends {_named(block)} wrongly")

    def finish(self) -> None:
        block = self._block or next(self._blocks, None)
        if block:
            raise BadRow(f"{_named(block)} is missing or unfinished after it")

    def _settles_spaces(self, fragment: Fragment) -> bool:
        """Whether it is the rest of a run of spaces that seemed finished, with each implicit space taken for text."""
        text = fragment.lead + fragment.rest
        own = max(len(text) - 1, 1) if fragment.is_example else len(text)
        if text.strip(b" ") or not 0 < own <= self._ambiguous_spaces:
            self._ambiguous_spaces = 0
            return False
        self._ambiguous_spaces -= own
        return True

    def _readings(self, fragment: Fragment, block: Block) -> list[bytes]:
        """Returns what the fragment may stand for in the block's text."""
        readings = [fragment.lead + fragment.rest]
        if self._is_spaced and fragment.rest.startswith(b" "):
            readings.append(fragment.lead + fragment.rest.removeprefix(b" "))
        if self._may_repeat and fragment.is_example and block.has_path and 0 not in self._matched:
            path_line = block.text[: block.pinned].encode()
            readings += [text.removeprefix(path_line) for text in readings if text.startswith(path_line)]
        return readings

    def _repeats_the_opening(self, fragment: Fragment, block: Block) -> bool:
        if not self._may_repeat or block.fixed or fragment.is_example or fragment.closes != "file":
            return False
        if fragment.rest != self._opening:
            return False
        if self._opening:
            return fragment.follows_repo
        return len(self._text) not in self._matched  # or the token is the file's own closer

    def _is_filler(self, fragment: Fragment) -> bool:
        """Whether it is only padding, or BOS, that has the EOS token's id."""
        if fragment.lead or fragment.rest or fragment.is_example or fragment.closes != "end":
            return False
        is_within_a_block = self._block is not None and len(self._text) not in self._matched
        return self._follows_an_end or (self._may_carry and is_within_a_block)

    def _open_next_block(self) -> Block:
        self._block = next(self._blocks, None)
        if self._block is None:
            raise BadRow("it holds more than the inputs do")
        self._text = self._block.text.encode()
        self._matched = {0}
        if "bos" in self._block.opens:
            self._opening = self._text if self._block.is_opening else None
        return self._block


def _named(block: Block) -> str:
    return f"the input document that starts {block.text[:40]!r}"


def in_source_order(rows: Iterable[OutputRow]) -> Iterator[Content]:
    """Yields the pieces of best-fit rows in source order.

    The rows' `pieces` only say where to cut and how to sort. Every token is passed on, so wrong ones hide nothing.
    """
    waiting: dict[int, Content] = {}
    next_number = 0
    for row in rows:
        start = 0
        stops = [*(piece.start for piece in row.pieces[1:]), len(row.content)]
        for piece, stop in zip(row.pieces, stops, strict=True):
            if piece.number < next_number or piece.number in waiting:
                raise BadRow("it holds a piece of a document twice")
            waiting[piece.number] = row.content[start:stop]
            start = stop
        while next_number in waiting:
            yield waiting.pop(next_number)
            next_number += 1
    if waiting:
        raise BadRow("a piece of a document is missing before it")
