"""CrossCodeEval's cut for Python: the first line end at which the prefix and the completion so far parse.

CrossCodeEval's scorer parses at every character. This parses at few of the line ends, and gives the same cut.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from infilling_eval._benchmarks.parsing import PrefixParses, TooMuchWork

if TYPE_CHECKING:
    from tree_sitter import Node

# Each branch begins with one fixed character, which lets `re` skip the text in between.
_PIECE = re.compile(
    rb"""
    \( | \[ | \{ | \) | \] | \} | \n | \\\r?\n | \#[^\n]*
    | "" " (?:[^\\"]++ | \\.? | "(?!""))*+ (?:"{3})?
    | '' ' (?:[^\\']++ | \\.? | '(?!''))*+ (?:'{3})?
    | " (?:[^\\"\n]++ | \\\r?.?)*+ "?
    | ' (?:[^\\'\n]++ | \\\r?.?)*+ '?
    """,
    re.VERBOSE | re.DOTALL,
)
_NEWLINE = re.compile(rb"\n")

_SURROGATE = re.compile("[\ud800-\udfff]")
_MOST_PASSED_OVER = 1024  # looking one up takes as long as the tree is deep; of any more, the guess is trusted


class _LineEnd(NamedTuple):
    offset: int  # of the newline
    is_open: bool  # whether it seems to be in brackets, in a string or after a backslash
    bracket: int | None = None  # the offset of the outermost open bracket, unless it seems to be in a string


def first_statement(prefix: str, completion: str) -> str:
    """The shortest non-empty start of the completion that a newline follows and that parses, or else all of it."""
    if completion.find("\n", 1) < 0:
        return completion
    try:
        start = len(prefix.encode())
    except UnicodeEncodeError:  # CrossCodeEval's scorer keeps all once it meets a lone surrogate
        return completion
    code = (prefix + _SURROGATE.split(completion, maxsplit=1)[0]).encode()
    end = _first_valid_end(code, start)
    return completion if end is None else code[start:end].decode().rstrip()


def _first_valid_end(code: bytes, start: int) -> int | None:
    parses = PrefixParses(code, start)
    passed_over: list[_LineEnd] = []
    found = None
    with contextlib.suppress(TooMuchWork):
        for end in _candidates(code, start):
            if end.is_open:  # it is unlikely to parse, and a later parse may prove that it does not
                if len(passed_over) < _MOST_PASSED_OVER:
                    passed_over.append(end)
                continue
            parse = parses.up_to(end.offset)
            if parse.is_valid:
                found = end.offset
            if parse.clean_root:
                passed_over = [end for end in passed_over if not _is_within_brackets(end, parse.clean_root)]
            if parse.is_valid or parse.is_hopeless:
                break
    with contextlib.suppress(TooMuchWork):
        for end in passed_over:
            parse = parses.up_to(end.offset)
            if parse.is_valid:
                return end.offset
            if parse.is_hopeless:
                return None
    return found


def _candidates(code: bytes, start: int) -> Iterator[_LineEnd]:
    """Yields the line ends to try.

    The first is the usual answer, so the prefix is not searched for brackets and strings until it has failed.
    """
    first = next(_line_ends(code[start:], 1), None)
    if first and not first.is_open:
        start += first.offset
        yield _LineEnd(start, is_open=False)
    yield from _line_ends(code, start + 1)


def _line_ends(code: bytes, start: int) -> Iterator[_LineEnd]:
    """Yields every newline from `start` on, with a guess at what is open there."""
    brackets: list[int] = []
    for piece in _PIECE.finditer(code):
        first = code[piece.start()]
        if first in b"([{":
            brackets.append(piece.start())
        elif first in b")]}":
            del brackets[-1:]
        elif piece.end() <= start:
            continue
        elif first in b"\n":
            yield _LineEnd(piece.start(), bool(brackets), brackets[0] if brackets else None)
        else:
            for newline in _NEWLINE.finditer(code, max(start, piece.start()), piece.end()):
                yield _LineEnd(newline.start(), is_open=True)


def _is_within_brackets(end: _LineEnd, root: "Node") -> bool:
    """Whether a tree with no error shows it between two tokens within brackets.

    A cut there always leaves an ERROR node, since the bracket and the statement's end are both lacking, and tree-sitter
    supplies one token at most. A cut in a string may parse, with a MISSING quote.
    """
    if end.bracket is None:
        return False
    bracket = root.descendant_for_byte_range(end.bracket, end.bracket + 1)
    around = root.descendant_for_byte_range(end.offset, end.offset + 1)
    if not bracket or not bracket.parent or not around:
        return False
    is_text = around.type in ("string_content", "escape_sequence")
    return bracket.type in ("(", "[", "{") and end.offset < bracket.parent.end_byte and not is_text
