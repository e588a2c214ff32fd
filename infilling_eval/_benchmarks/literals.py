"""Where the strings and comments of a problem's code lie. The code need not parse."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from infilling_eval._benchmarks.languages import has_c_comments, our_name
from infilling_eval._records import Problem, has_its_own_program

_PYTHON = re.compile(
    r"""
    (?P<comment> \# [^\n]* )
    | (?P<long> "{3} | '{3} ) (?: \\. | . )*? (?: (?P<long_end> (?P=long) ) | \Z )
    | (?P<short> ["'] ) (?: \\. | [^\n] )*? (?: (?P<short_end> (?P=short) ) | $ )
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
# A single quote after a word, `&` or `<` is an apostrophe, or one of Rust's lifetimes.
_QUOTED = r"""(?P<short> " | (?<![\w&<]) ' ) (?: \\. | [^\n] )*? (?: (?P<short_end> (?P=short) ) | $ )"""
_LIKE_C = re.compile(rf"(?P<comment> // [^\n]* | /\* .*? (?: \*/ | \Z ) ) | {_QUOTED}", _PYTHON.flags)
_ANY_OTHER = re.compile(_QUOTED, _PYTHON.flags)
_LONG_QUOTES = re.compile(r"\"{3}|'{3}")
_BEFORE_AN_OPENING = re.compile(r"(?:[:=(\[{,+%]|\b(?:[rbfuRBFU]{1,2}|return)|\#.*)$")


class Literal(NamedTuple):
    start: int
    end: int
    is_comment: bool
    is_closed: bool  # by its quotes, so never for a comment


def is_python(problem: Problem) -> bool:
    return our_name(problem.language) == "python"


def code_before(problem: Problem) -> str:
    """Returns the prefix, with the opening quotes put back if it was trimmed to start within a docstring."""
    quotes = _LONG_QUOTES.search(problem.prompt)
    if has_its_own_program(problem) or not is_python(problem) or quotes is None:
        return problem.prompt
    last_line = problem.prompt[: quotes.start()].rstrip().rpartition("\n")[2]
    ends_line = problem.prompt.startswith(("\n", "\r", ")"), quotes.end())
    if last_line and ends_line and not _BEFORE_AN_OPENING.search(last_line):
        return quotes.group() + problem.prompt
    return problem.prompt


def literal_at(problem: Problem, code: str, position: int) -> Literal | None:
    """The string or comment that text put in at `position` would be a part of."""
    for literal in _literals(problem, code):
        if literal.start >= position:
            break
        if position < literal.end or (position == literal.end and not literal.is_closed):
            return literal
    return None


def has_open_string(problem: Problem, code: str, position: int) -> bool:
    """Whether a string at or after `position` is never closed."""
    unclosed = (literal for literal in _literals(problem, code) if not literal.is_comment and not literal.is_closed)
    return any(literal.end >= position for literal in unclosed)


def _literals(problem: Problem, code: str) -> Iterator[Literal]:
    for match in _pattern_for(problem).finditer(code):
        parts = match.groupdict()
        is_closed = bool(parts.get("long_end") or parts["short_end"])
        yield Literal(match.start(), match.end(), is_comment=bool(parts.get("comment")), is_closed=is_closed)


def _pattern_for(problem: Problem) -> re.Pattern[str]:
    if is_python(problem):
        return _PYTHON
    return _LIKE_C if has_c_comments(problem.language) else _ANY_OTHER
