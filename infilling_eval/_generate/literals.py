"""Where the strings and comments of Python code lie. The code need not parse."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_LITERAL = re.compile(
    r"""
    (?P<comment> \# [^\n]* )
    | (?P<long> "{3} | '{3} ) (?: \\. | . )*? (?: (?P<long_end> (?P=long) ) | \Z )
    | (?P<short> ["'] ) (?: \\. | [^\n] )*? (?: (?P<short_end> (?P=short) ) | $ )
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


class Literal(NamedTuple):
    start: int
    end: int
    is_comment: bool
    is_closed: bool  # by its quotes, so never for a comment


def literal_at(code: str, position: int) -> Literal | None:
    """The string or comment that text put in at `position` would be a part of."""
    for literal in _literals(code):
        if literal.start >= position:
            break
        if position < literal.end or (position == literal.end and not literal.is_closed):
            return literal
    return None


def has_open_string(code: str, position: int) -> bool:
    """Whether a string at or after `position` is never closed."""
    unclosed = (literal for literal in _literals(code) if not literal.is_comment and not literal.is_closed)
    return any(literal.end >= position for literal in unclosed)


def _literals(code: str) -> Iterator[Literal]:
    for match in _LITERAL.finditer(code):
        is_closed = bool(match["long_end"] or match["short_end"])
        yield Literal(match.start(), match.end(), is_comment=bool(match["comment"]), is_closed=is_closed)
