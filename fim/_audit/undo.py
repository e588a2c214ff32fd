"""Reading rows back into fragments of source text. It shares only the layout table with the transform."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fim._core.formatter import Formatter
from fim._core.layout import LAYOUTS, PIECES, SENTINELS
from fim._core.preset import Preset
from fim._packing.examples import ExampleBuilder
from fim._packing.makers import Content
from fim._vocab.ids import Ids

Part = str | bytes  # the role of a control token, or text
Layout = tuple[str, ...]

_CLOSERS = ("end", "file")
_ROLES = ("pad", "bos", *SENTINELS.values(), "middle_end", "repo", "file", "end")  # of one token's roles, the last wins


class Broken(Exception):
    """What is wrong with a row."""


class Fragment(NamedTuple):
    lead: bytes  # what stands before the prefix: a file's path
    rest: bytes  # prefix, middle and suffix, in source order
    is_example: bool
    closes: str | None
    follows_repo: bool = False  # the repository token stands before it


def sentinels_before(layout: Layout, piece: str) -> int:
    return len([slot for slot in layout[: layout.index(piece)] if slot in SENTINELS])


class Undo:
    """For rows of ids if there is a `builder`, and otherwise for rows of text."""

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
            raise Broken("it has an id outside the vocabulary")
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
        """Raises Broken unless every example among `parts` is whole."""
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
            raise Broken(f"an example is cut or malformed: its control tokens are {[*roles, closes or 'no end']}")
        # The gaps that hold the pieces, in source order. Two pieces that adjoin share one.
        piece_gaps = list(dict.fromkeys(sentinels_before(layout, piece) for piece in PIECES))
        if any(text for gap, text in enumerate(texts) if gap > 0 and gap not in piece_gaps):
            raise Broken("an example has text where its layout has none")
        lead = b"" if 0 in piece_gaps else texts[0]
        return Fragment(lead, b"".join(texts[gap] for gap in piece_gaps), True, closes)
