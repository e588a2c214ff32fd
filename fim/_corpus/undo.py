"""Reading rows back into fragments of source text. It shares only the layout table with the transform."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fim._core.documents import Block
from fim._core.layout import LAYOUTS, PIECES, SENTINELS
from fim._core.preset import Preset, as_text
from fim._corpus.shards import Content
from fim._tokens.encoder import Encoder

Part = str | bytes  # the role of a control token, or text

_CLOSERS = ("end", "file")


class Broken(Exception):
    """What is wrong with a row."""


class Fragment(NamedTuple):
    lead: bytes  # what stands before the prefix: a file's path
    rest: bytes  # prefix, middle and suffix, in source order
    is_example: bool
    closes: str | None


class Undo:
    def __init__(self, preset: Preset, encoder: Encoder | None) -> None:
        self._encoder = encoder
        self.spaced = bool(encoder._builder.space) if encoder else preset._spaced
        self._layouts = {
            tuple(
                [SENTINELS[slot] for slot in LAYOUTS[name] if slot in SENTINELS]
                + ["middle_end"] * bool(preset.middle_end)
            ): name
            for name in filter(None, (preset.spm, preset.psm))
        }
        names = ("pad", "bos", *SENTINELS.values(), "middle_end", "repo", "file", "end")  # the last role wins
        ids = encoder.special_ids if encoder else {}
        self._roles = {ids[role]: role for role in names if role in ids}
        self._spelled = {as_text(token): role for role in names if (token := getattr(preset, role))}
        self._splitter = re.compile(f"({'|'.join(map(re.escape, self._spelled))})")

    def parts(self, row: Content) -> list[Part]:
        if isinstance(row, str):
            return [self._spelled.get(part) or part.encode() for part in self._splitter.split(row) if part]
        assert self._encoder
        tokenizer = self._encoder._builder.tokenizer
        if len(row) and not 0 <= np.min(row) <= np.max(row) < self._encoder.vocab_size:
            raise Broken("it has an id outside the vocabulary")
        parts: list[Part] = []
        start = 0
        for at in tokenizer.controls(row):
            parts += [
                tokenizer.decode(row[start:at]),
                self._roles.get(row[at], f"control token {row[at]}"),
            ]
            start = at + 1
        return [part for part in (*parts, tokenizer.decode(row[start:])) if part]

    def layout_of(self, parts: Iterable[Part]) -> tuple[str, ...] | None:
        name = self._layouts.get(tuple(p for p in parts if isinstance(p, str) and p not in (*_CLOSERS, "bos")))
        return LAYOUTS[name] if name else None

    def fragments(self, parts: Iterable[Part]) -> Iterator[Fragment]:
        """Raises Broken unless every example among `parts` is whole."""
        held: list[Part] = []
        for part in parts:
            if part in _CLOSERS:
                yield self._fragment(held, str(part))
                held = []
            elif held or part not in ("bos", "repo"):
                held.append(part)
        if held:
            yield self._fragment(held, None)

    def _fragment(self, parts: list[Part], closes: str | None) -> Fragment:
        roles = [part for part in parts if isinstance(part, str)]
        gaps: list[list[bytes]] = [[]]
        for part in parts:
            gaps.append([]) if isinstance(part, str) else gaps[-1].append(part)
        texts = [b"".join(gap) for gap in gaps]
        if not roles:
            return Fragment(b"", texts[0], False, closes)
        layout = self.layout_of(roles)
        if not layout or not closes or "bos" in roles:
            raise Broken(f"an example is cut or malformed: its control tokens are {[*roles, closes or 'no end']}")
        gap_of = {piece: sum(slot in SENTINELS for slot in layout[: layout.index(piece)]) for piece in PIECES}
        order = list(dict.fromkeys(gap_of.values()))
        if any(text for gap, text in enumerate(texts) if gap and gap not in order):
            raise Broken("an example has text where its layout has none")
        return Fragment(b"" if 0 in order else texts[0], b"".join(texts[gap] for gap in order), True, closes)


class Matcher:
    """Checks that fragments spell out the expected blocks, and end where they end."""

    def __init__(self, blocks: Iterator[Block], spaced: bool, may_carry: bool) -> None:
        self._blocks = blocks
        self._spaced = spaced
        self._may_carry = may_carry
        self._block: Block | None = None
        self._text = b""
        self._closed = True
        self._places = {0}  # several only while a space may be the tokenizer's own

    def take(self, fragment: Fragment) -> None:
        lead, rest, is_example, closes = fragment
        unfinished = self._may_carry and self._block and len(self._text) not in self._places
        if closes == "end" and (self._closed or unfinished) and not (lead or rest or is_example):
            return  # padding, or BOS, that doubles as the end token
        self._closed = closes == "end"
        if not self._block:
            if not (block := next(self._blocks, None)):
                raise Broken("it holds more than the inputs do")
            self._block, self._text, self._places = block, block.text.encode(), {0}
        readings = [lead + rest, *([lead + rest[1:]] if self._spaced and rest.startswith(b" ") else [])]
        places = {at + len(text) for at in self._places for text in readings if self._text.startswith(text, at)}
        if not places:
            raise Broken(f"it differs from the input document that starts {self._block.text[:40]!r}")
        self._places = places
        if closes == self._block.closes and len(self._text) in places:
            self._block = None
        elif closes and not (self._may_carry and is_example and closes == "end"):
            raise Broken(f"it ends the input document that starts {self._block.text[:40]!r} wrongly")

    def finish(self) -> None:
        if block := self._block or next(self._blocks, None):
            raise Broken(f"the input document that starts {block.text[:40]!r} is missing or unfinished after it")
