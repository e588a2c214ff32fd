"""Token healing: the end of a prompt is held back for the model to write again, so that a token can span the cursor."""

import bisect
import re
from collections.abc import Collection
from typing import NamedTuple

from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.tokens import Tokens

_PREFIX_LAST = ("spm-v2", "codestral")
# What most tokenizers keep together: a word or a line's end with the marks before it, or else marks or blanks alone.
_LAST_PIECE = re.compile(r"(?: ?[^\s\w]*\w+| ?[^\s\w]+(?:[\r\n]\s*)?|\s+)\Z")
_LONGEST_PIECE = 64  # characters
_TOKENS_IN_A_PIECE = 2  # a guess

Path = tuple[int, ...]


class Held(NamedTuple):
    """The end of a prompt that the model is not given."""

    text: str = ""
    size: int = 0  # in tokens


def ends_with_prefix(recipe: GenerationConfig) -> bool:
    """Whether the model goes on from the prefix's own text. Of servers' own layouts, only Mistral's is known to."""
    if recipe.send_suffix and recipe.backend != "mistral":
        return False
    return recipe.order == LEFT_TO_RIGHT or (recipe.order == "spm" and recipe.preset.spm in _PREFIX_LAST)


def guess_held(prefix: str) -> Held:
    """Without a tokenizer. Something is always left, since no server goes on from nothing."""
    piece = _LAST_PIECE.search(prefix, max(1, len(prefix) - _LONGEST_PIECE))
    return Held(piece.group(), _TOKENS_IN_A_PIECE) if piece else Held()


class Healer:
    """`ends` are ids that end a completion. Like control tokens, they are neither held back nor written again."""

    def __init__(self, tokens: Tokens, ends: Collection[int] = ()) -> None:
        self._tokens = tokens
        self._pieces = list(tokens.pieces)
        for number in (*ends, *tokens.stop_ids):
            if 0 <= number < len(self._pieces):
                self._pieces[number] = b""
        self._sorted_ids = sorted(range(len(self._pieces)), key=self._pieces.__getitem__)
        self._sorted = [self._pieces[number] for number in self._sorted_ids]
        self._longest = max(map(len, self._pieces))
        self._paths: dict[Path, frozenset[Path]] = {}

    def held(self, ids: list[int]) -> Held:
        """The fewest last tokens that hold every place from which a token could reach past the cursor.

        They are whole characters, and never the first token, without which a model has nothing to go on from.
        """
        start = kept = len(ids)
        tail = b""
        while start > 1 and self._pieces[ids[start - 1]] and len(tail) < self._longest:
            start -= 1
            piece = self._pieces[ids[start]]
            tail = piece + tail
            if any(self._can_grow(tail[offset:]) for offset in range(len(piece))):
                kept = start
        while 1 < kept < len(ids) and self._starts_inside_a_character(ids[kept]):
            kept -= 1
        while kept < len(ids) and self._starts_inside_a_character(ids[kept]):  # the prompt's first character
            kept += 1
        return Held(self._spelled(ids[kept:]).decode(), len(ids) - kept)

    def allowed(self, held: Path, written: Path) -> list[int] | None:
        """The tokens that may follow `written`. None once it has all the bytes of `held`."""
        rest = self._spelled(held)[len(self._spelled(written)) :]
        if not rest:
            return None
        step = len(written)
        onward = {path[step] for path in self.paths(held) if len(path) > step and path[:step] == written}
        return [*onward, *self._beginning_with(rest)]

    def paths(self, held: Path) -> frozenset[Path]:
        """The runs of tokens that may come before the one that reaches the cursor.

        They are only those that the tokenizer itself makes, before some continuation. Otherwise a model that expects a
        number would take the lone space of " foo", and go on from a spelling that it has never seen.
        """
        if held not in self._paths:
            text = self._spelled(held)
            found = (self._path(text, cut) for cut in range(1, len(text)))
            self._paths[held] = frozenset({held[:-1], *filter(None, found)})
        return self._paths[held]

    def _path(self, text: bytes, cut: int) -> Path | None:
        """The tokens of `text[:cut]`, if the tokenizer ever follows them with one that has all the rest."""
        for last in self._beginning_with(text[cut:]):
            ids = self._tokens.of_if_kept((text[:cut] + self._pieces[last]).decode(errors="ignore"))
            before, size = 0, 0
            while before < len(ids) and size < cut and self._pieces[ids[before]]:
                size += len(self._pieces[ids[before]])
                before += 1
            reaches = before < len(ids) and self._pieces[ids[before]].startswith(text[cut:])
            if reaches and self._spelled(ids[:before]) == text[:cut]:
                return tuple(ids[:before])
        return None

    def _beginning_with(self, text: bytes) -> list[int]:
        first = bisect.bisect_left(self._sorted, text)
        stop = bisect.bisect_right(self._sorted, text, first, key=lambda piece: piece[: len(text)])
        return self._sorted_ids[first:stop]

    def _can_grow(self, text: bytes) -> bool:
        after = bisect.bisect_right(self._sorted, text)
        return after < len(self._sorted) and self._sorted[after].startswith(text)

    def _starts_inside_a_character(self, number: int) -> bool:
        return b"\x80" <= self._pieces[number] < b"\xc0"

    def _spelled(self, ids: Collection[int]) -> bytes:
        pieces = self._tokens.pieces
        return b"".join(pieces[number] for number in ids if number < len(pieces))
