"""Parsing the code up to a line end, and what the tree says of that cut and of later ones.

Every parse is a fresh one, since an incremental parse can recover from an error in another way.
"""

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from infilling_eval._protocols.python_cut.errors import bytes_in_error, has_error_node, has_lasting_error

if TYPE_CHECKING:
    from tree_sitter import Language, LogType, Node, Point

_CHUNK = 256  # bytes that the lexer is given at a time, where its progress is watched

# tree-sitter takes a minute over 8 kB of `-:-:-:`, and reads a run of comments again from each line of it. So its work
# is bounded, by counts that are the same on every machine. Counting takes its log, which is slow, so the start of a
# completion is free.
_FREE_BYTES = 1024
_FREE_BYTES_IN_A_PROGRAM = 512  # fewer, since every line end of it may be parsed
_FREE_BYTES_AFTER_FEW_ERRORS = 2048  # once a longer cut had no more bytes in error than that
_RECOVERIES_A_PARSE = 64  # a text that needs more is taken to have an ERROR node
_RECOVERIES_A_COMPLETION = 2048
_FREE_READS = 2**18  # bytes, in all the parses of one completion
_READS_A_BYTE = 4


class TooMuchWork(Exception):
    pass


class Parse(NamedTuple):
    is_valid: bool  # it has no ERROR node; a MISSING one is allowed
    is_hopeless: bool = False  # it has an ERROR node that no more text can mend
    clean_root: "Node | None" = None  # the tree, if it has neither


@functools.cache
def grammar() -> "Language":
    import tree_sitter
    import tree_sitter_python

    return tree_sitter.Language(tree_sitter_python.language())


class Parses:
    """Of the starts of `code`, in which the completion begins at `start`."""

    def __init__(self, code: bytes, start: int) -> None:
        self._code = code
        self._counted_from = start + _FREE_BYTES
        self._reads = 0
        self._recoveries = 0

    def up_to(self, end: int) -> Parse:
        """Raises TooMuchWork."""
        if end <= self._counted_from:
            return _uncounted_parse(self._code[:end])
        allowed_reads = _FREE_READS + _READS_A_BYTE * end - self._reads
        feed = _CountedFeed(self._code[:end], self._counted_from, allowed_reads)
        parse = _parse(feed, feed.hear)
        self._reads += feed.reads
        self._recoveries += feed.recoveries
        if feed.reads > allowed_reads or self._recoveries > _RECOVERIES_A_COMPLETION:
            raise TooMuchWork
        if feed.is_spent:
            return Parse(is_valid=False)
        return parse


class ProgramParses:
    """Of one program, with ever shorter starts of a completion in it from byte `start`."""

    def __init__(self, language: "Language", start: int) -> None:
        self._language = language
        self._start = start
        self._given_up_at: float = math.inf
        self._had_few_errors = False

    def tree(self, code: bytes, length: int) -> "Node | None":
        """`length` is the completion's, in bytes. None if the parse takes too much work."""
        root = self._parse(code, length)
        self._had_few_errors = root is not None and bytes_in_error(root) <= _FREE_BYTES_IN_A_PROGRAM
        return root

    def _parse(self, code: bytes, length: int) -> "Node | None":
        import tree_sitter

        if length <= (_FREE_BYTES_AFTER_FEW_ERRORS if self._had_few_errors else _FREE_BYTES_IN_A_PROGRAM):
            return tree_sitter.Parser(self._language).parse(code).root_node
        if self._start + length >= self._given_up_at:  # this parse would go the same way
            return None
        feed = _CountedFeed(code, self._start, _FREE_READS + _READS_A_BYTE * len(code))
        tree = tree_sitter.Parser(self._language, logger=feed.hear).parse(feed.read)
        if feed.is_spent:
            self._given_up_at = feed.given_until
            return None
        return tree.root_node


class _Feed:
    """Gives the parser its text, and notes how much of it was parsed without a look at the end.

    That much is parsed alike in any longer text. An unclosed string sends the lexer to the end, and then back.
    """

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._last_chunk = len(text) - _CHUNK
        self._has_reached_end = False
        self.unaffected_until = len(text)

    def read(self, offset: int, _point: "Point") -> bytes:
        if offset >= self._last_chunk:
            self._has_reached_end = True
        if self._has_reached_end:
            self.unaffected_until = min(self.unaffected_until, offset)
        return self._chunk_at(offset)

    def _chunk_at(self, offset: int) -> bytes:
        return self._text[offset : max(offset + _CHUNK, self._last_chunk)]


class _CountedFeed(_Feed):
    """It ends the text early once the parser has had its share of work."""

    def __init__(self, text: bytes, counted_from: int, allowed_reads: int) -> None:
        super().__init__(text)
        self._counted_from = counted_from
        self._allowed_reads = allowed_reads
        self._is_counting = False
        self.recoveries = 0
        self.reads = counted_from
        self.is_spent = False
        self.given_until = 0

    def hear(self, _kind: "LogType", message: str) -> None:
        if self._is_counting and message.startswith("resume"):  # every reading has failed, so recovery begins
            self.recoveries += 1

    def _chunk_at(self, offset: int) -> bytes:
        if offset >= self._counted_from:
            self._is_counting = True
            self.reads += _CHUNK
            self.is_spent = self.reads > self._allowed_reads or self.recoveries > _RECOVERIES_A_PARSE
        if self.is_spent:
            return b""
        self.given_until = max(self.given_until, offset + _CHUNK)
        return self._text[offset : offset + _CHUNK]


@functools.lru_cache(maxsize=8)  # a task's samples come together, and often begin alike
def _uncounted_parse(text: bytes) -> Parse:
    return _parse(_Feed(text))


def _parse(feed: _Feed, logger: "Callable[[LogType, str], None] | None" = None) -> Parse:
    language = grammar()
    import tree_sitter

    root = tree_sitter.Parser(language, logger=logger).parse(feed.read).root_node
    if not has_error_node(root):
        return Parse(is_valid=True, clean_root=None if root.has_error else root)
    return Parse(is_valid=False, is_hopeless=has_lasting_error(root, feed.unaffected_until))
