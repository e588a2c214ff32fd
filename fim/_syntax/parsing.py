"""Parsing with a bound on the work. Every bound depends on the text alone, so each machine gives up on the same texts.

tree-sitter takes quadratic time in three ways, and each has its bound here:

- its lexer reads far ahead from each of many places, as it does for `/* /* /*`;
- it recovers from each of many errors within one statement, as in `a = ; a = ; a = ;`;
- it keeps two readings of each of many unclosed `<`, as in `a<a<a<`.

Its progress callback would count some of this work, but crashes before tree-sitter 0.27.
"""

import functools
import importlib
import math

from tree_sitter import Language, LogType, Node, Parser, Point

from fim._syntax.languages import Grammar

_CHUNK = 512  # bytes that the lexer is given at a time
_READS_A_BYTE = 64
_FREE_READS = 2**22
_FREE_READS_IN_PYTHON = 2**26  # its lexer reads the rest of a run of comments from each line of it

# Counting errors takes the parser's log, which is slow, so only a text with a stretch full of them is counted.
_SAMPLE = 160
_FIRST_SAMPLE = 1024
_SAMPLE_STRIDE = 8192
_SAMPLE_DISTANCES = (0, 500, 1000, 1500)  # one sample alone is often the prose of a comment
_SAMPLE_ERRORS = 8
_STEPS_A_BYTE = 16
_FREE_STEPS = 2**15

_UNCLOSED = b"<" * 1000
_ALL_BUT_ANGLES = bytes(byte for byte in range(256) if byte not in b"<>;}")
_SLOW_AT_ANGLES = ("java", "typescript")


@functools.cache
def language_of(grammar: Grammar) -> Language:
    module = importlib.import_module(f"tree_sitter_{grammar.module}")
    return Language(getattr(module, grammar.function)())


def bounded_parse(data: bytes, grammar: Grammar) -> Node | None:
    """The root, or None if that would take too long."""
    if grammar.module in _SLOW_AT_ANGLES and _has_many_unclosed_angles(data):
        return None
    parser = Parser(language_of(grammar))
    budget = _Budget(data, _FREE_READS_IN_PYTHON if grammar.module == "python" else _FREE_READS)
    if _has_stretch_full_of_errors(data, parser):
        parser.logger = budget.hear
    root = parser.parse(budget.read).root_node
    return None if budget.is_spent else root


def _has_many_unclosed_angles(data: bytes) -> bool:
    return _UNCLOSED in data.replace(b"<<", b"").replace(b"<=", b"").translate(None, _ALL_BUT_ANGLES)


def _has_stretch_full_of_errors(data: bytes, parser: Parser) -> bool:
    def is_full_of_errors(start: int) -> bool:
        tree = str(parser.parse(data[start : start + _SAMPLE]).root_node)
        return tree.count("(ERROR") + tree.count("(MISSING") >= _SAMPLE_ERRORS

    for start in range(_FIRST_SAMPLE, len(data), _SAMPLE_STRIDE):
        if all(is_full_of_errors(start + distance) for distance in _SAMPLE_DISTANCES):
            return True
    return False


class _Budget:
    """Feeds the parser, and ends the text early once the parser has had its share of work."""

    def __init__(self, data: bytes, free_reads: int) -> None:
        self._data = data
        self._reads_left = free_reads + _READS_A_BYTE * len(data)
        self._errors_left = 3 * math.isqrt(len(data))  # together they may cost the square of their number
        self._steps_left = _FREE_STEPS
        self._has_met_an_error = False
        self._furthest = 0
        self.is_spent = False

    def read(self, offset: int, _point: Point) -> bytes:
        self._reads_left -= _CHUNK
        if offset > self._furthest:
            self._steps_left += _STEPS_A_BYTE * (offset - self._furthest)
            self._furthest = offset
        if min(self._reads_left, self._errors_left, self._steps_left) < 0:
            self.is_spent = True
        return b"" if self.is_spent else self._data[offset : offset + _CHUNK]

    def hear(self, _kind: LogType, message: str) -> None:
        """A text that has no error spends nothing here."""
        if message.startswith("resume"):  # every reading has failed, so recovery begins
            self._has_met_an_error = True
            self._errors_left -= 1
        if self._has_met_an_error:
            self._steps_left -= 1
