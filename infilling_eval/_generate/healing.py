"""Token healing: the end of a prompt is held back for the model to write again, so that a token can span the cursor.

Where a sentinel follows the prefix, it is moved up to the end of the line above, for a middle of whole lines or the
rest of one. The task then has the shape of an editor's request at the end of a finished line, which `fim pairs` trains.
"""

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from infilling_eval._benchmarks.catalog import PROMPTING
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT, Pieces
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.tokens import PrefixIndex, Tokens
from infilling_eval._records import Problem

_PREFIX_LAST = ("spm-v2", "codestral")
# What most tokenizers keep together: a word or a line's end with the marks before it, or else marks or blanks alone.
_LAST_PIECE = re.compile(r"(?: ?[^\s\w]*\w+| ?[^\s\w]+(?:[\r\n]\s*)?|\s+)\Z")
_LONGEST_PIECE = 64  # characters
_TOKENS_IN_A_PIECE = 2  # a guess

# For deciding whether a run heals, where the user has not said.
_MANY = 0.2  # a share of the tasks
_MOST_TRIED = 200  # tasks
_AROUND = 200  # characters on each side of the cursor
_OFTEN_ONE_TOKEN = re.compile(r"\w\w|\n[ \t]| \w")  # the characters on either side of it

TokenIds = tuple[int, ...]


class Held(NamedTuple):
    """The end of a prompt that the model is not given."""

    text: str = ""
    size: int = 0  # in tokens of the prompt; none for newlines that its prefix has lost already


class Healer:
    """Decides what to hold back of a prompt, and which tokens may write it again.

    `ends` are token ids that end a completion. Like control tokens, they are neither held back nor written again.
    """

    def __init__(self, tokens: Tokens, ends: Collection[int] = ()) -> None:
        self._tokens = tokens
        self._pieces = list(tokens.pieces)
        for token_id in (*ends, *tokens.stop_ids):
            if 0 <= token_id < len(self._pieces):
                self._pieces[token_id] = b""
        self._index = PrefixIndex(self._pieces)
        self._paths: dict[TokenIds, frozenset[TokenIds]] = {}

    def held(self, ids: list[int]) -> Held:
        """Returns the fewest last tokens that hold every place from which a token could reach past the cursor.

        They are whole characters, and never the first token, without which a model has nothing to go on from.
        """
        start = kept = len(ids)
        tail = b""
        while start > 1 and self._pieces[ids[start - 1]] and len(tail) < self._index.longest:
            start -= 1
            piece = self._pieces[ids[start]]
            tail = piece + tail
            if any(self._index.can_grow(tail[offset:]) for offset in range(len(piece))):
                kept = start
        while 1 < kept < len(ids) and self._starts_inside_a_character(ids[kept]):
            kept -= 1
        while kept < len(ids) and self._starts_inside_a_character(ids[kept]):  # the prompt's first character
            kept += 1
        return Held(self._bytes_of(ids[kept:]).decode(), len(ids) - kept)

    def allowed(self, held: TokenIds, written: TokenIds) -> list[int] | None:
        """Returns the token ids that may follow `written`, or None once it has all the bytes of `held`."""
        rest = self._bytes_of(held)[len(self._bytes_of(written)) :]
        if not rest:
            return None
        step = len(written)
        onward = {path[step] for path in self.paths(held) if len(path) > step and path[:step] == written}
        return [*onward, *self._index.starting_with(rest)]

    def paths(self, held: TokenIds) -> frozenset[TokenIds]:
        """Returns the runs of tokens that may come before the one that reaches the cursor.

        They are only those that the tokenizer itself makes, before some continuation. Otherwise a model that expects a
        number would take the lone space of " foo", and go on from a tokenization that it has never seen.
        """
        if held not in self._paths:
            text = self._bytes_of(held)
            found = (self._path(text, cut) for cut in range(1, len(text)))
            self._paths[held] = frozenset({held[:-1], *filter(None, found)})
        return self._paths[held]

    def _path(self, text: bytes, cut: int) -> TokenIds | None:
        """Returns the tokens of `text[:cut]`, if the tokenizer ever follows them with one that has all the rest."""
        for last in self._index.starting_with(text[cut:]):
            ids = self._tokens.of_if_kept((text[:cut] + self._pieces[last]).decode(errors="ignore"))
            before, size = 0, 0
            while before < len(ids) and size < cut and self._pieces[ids[before]]:
                size += len(self._pieces[ids[before]])
                before += 1
            reaches = before < len(ids) and self._pieces[ids[before]].startswith(text[cut:])
            if reaches and self._bytes_of(ids[:before]) == text[:cut]:
                return tuple(ids[:before])
        return None

    def _starts_inside_a_character(self, token_id: int) -> bool:
        return b"\x80" <= self._pieces[token_id] < b"\xc0"

    def _bytes_of(self, ids: Collection[int]) -> bytes:
        pieces = self._tokens.pieces
        return b"".join(pieces[token_id] for token_id in ids if token_id < len(pieces))


def guess_held(prefix: str) -> Held:
    """Returns what to hold back without a tokenizer. Something is left, since no server goes on from nothing."""
    piece = _LAST_PIECE.search(prefix, max(1, len(prefix) - _LONGEST_PIECE))
    return Held(piece.group(), _TOKENS_IN_A_PIECE) if piece else Held()


def needs_healing(
    config: GenerationConfig, tokens: Tokens | None, problems: Iterable[Problem], pieces_of: Callable[[Problem], Pieces]
) -> bool:
    """Returns whether the cursor is inside a token in many tasks, with a model that was not trained for that."""
    if not ends_with_prefix(config) or is_published_unhealed(config):
        return False
    if config.order != LEFT_TO_RIGHT and not config.preset.joint:  # it was trained with a token boundary there
        return False
    known = [problem for problem in problems if problem.canonical_solution]
    tried = known[:: len(known) // _MOST_TRIED + 1]
    count = sum(_token_spans_cursor(tokens, pieces_of(each).prefix, each.canonical_solution or "") for each in tried)
    return count > len(tried) * _MANY


def ends_with_prefix(config: GenerationConfig) -> bool:
    """Returns whether the prompt ends with the prefix. Of servers' own layouts, only Mistral's is known to."""
    if config.send_suffix and config.backend != "mistral":
        return False
    return config.order == LEFT_TO_RIGHT or (config.order == "spm" and config.preset.spm in _PREFIX_LAST)


def is_whole_lines(problem: Problem) -> bool:
    return problem.prompt.endswith("\n") and (problem.canonical_solution or "").endswith("\n")


def joins_newlines(tokens: Tokens | None) -> bool:
    """Returns whether the tokenizer puts a newline and the next line's indentation in one token, or may."""
    return tokens is None or _token_spans_cursor(tokens, "a\n", "        b")


def is_published_unhealed(config: GenerationConfig) -> bool:
    """Returns whether the protocol has published scores, which were all made without healing."""
    return PROMPTING[config.protocol].max_tokens is not None


def _token_spans_cursor(tokens: Tokens | None, prefix: str, middle: str) -> bool:
    if tokens is None:
        return _OFTEN_ONE_TOKEN.fullmatch(prefix[-1:] + middle[:1]) is not None
    alone = tokens.of_if_kept(prefix[-_AROUND:])
    return tokens.of_if_kept(prefix[-_AROUND:] + middle[:_AROUND])[: len(alone)] != alone
