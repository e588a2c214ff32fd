"""Where a text's strings and comments lie, found without a parser.

After an error, a parser may read the inside of one as code. These patterns do not depend on the syntax around them.
Each closing mark is optional, so that an unclosed literal runs on and no pattern goes back over the text.
"""

import bisect
import functools
import re

_NESTING = 4

_LINE_COMMENT = r"//[^\r\n]*+"
_BLOCK_COMMENT = r"/\*.*?(?:\*/|\Z)"
_COMMENTS = (_LINE_COMMENT, _BLOCK_COMMENT)


def _quoted(quote: str) -> str:
    """Returns the pattern of a quoted literal on one line, which a backslash may continue."""
    return rf"{quote}(?:[^{quote}\\\r\n]|\\\r\n|\\.)*+{quote}?"


def _triple(quote: str) -> str:
    return rf"{quote}{{3}}(?:[^{quote}\\]|\\.|{quote}(?!{quote}{{2}}))*+(?:{quote}{{3}})?"


_STRING = _quoted('"')
_CHARACTER = _quoted("'")


def _nested_comment() -> str:
    comment = _BLOCK_COMMENT
    for _ in range(_NESTING):
        comment = rf"/\*(?:{comment}|[^*]|\*(?!/))*+(?:\*/)?"
    return comment


def _template() -> str:
    template = r"`(?:[^`\\]|\\.)*+`?"
    for _ in range(_NESTING):
        code = rf"(?:{_STRING}|{_CHARACTER}|{template}|\{{[^{{}}`]*+\}}|[^}}])*+"
        template = rf"`(?:\$\{{{code}|[^`\\]|\\.)*+`?"
    return template


# A slash opens a regular expression where no value stands before it.
_REGEX = (
    r"(?:(?<=[(,=:\[!&|?;])|(?<=[(,=:\[!&|?;>] )|(?<=return ))"
    r"/(?:[^/\\\[\r\n]|\\[^\r\n]|\[(?:[^\]\\\r\n]|\\[^\r\n])*+\]?)*+/?[a-z]*+"
)
C = (
    r"//(?:\\\r?\n|[^\r\n])*+",
    _BLOCK_COMMENT,
    rf"\#[ \t]*+(?:define|pragma|error|warning)\b(?:\\\r?\n|{_STRING}|{_LINE_COMMENT}|{_BLOCK_COMMENT}|[^\r\n])*+",
    r'\b(?:u8|[uUL])?R"(?P<delimiter>[^\s()\\]{0,16})\(.*?(?:\)(?P=delimiter)"|\Z)',
    r"\b[0-9]\w*+'[\w']*+",  # 1'000, which opens no character
    rf"(?:\b(?:u8|[uUL]))?(?:{_STRING}|{_CHARACTER})",
)
JAVASCRIPT = (*_COMMENTS, _STRING, _CHARACTER, _template(), _REGEX)
_PYTHON_STRING = "|".join([_triple('"'), _triple("'"), _STRING, _CHARACTER])
PYTHON = (r"\#[^\r\n]*+", rf"(?:\b[rRbBuUfFtT]{{1,2}})?(?:{_PYTHON_STRING})")
JAVA = (*_COMMENTS, _triple('"'), _STRING, _CHARACTER)
CSHARP = (
    *_COMMENTS,
    r'\$?@\$?"(?:[^"]|"")*+"?',
    r'\${0,8}(?P<quotes>"{3,16}+).*?(?:(?P=quotes)|\Z)',
    rf'\$"(?:\{{\{{|\{{(?:{_STRING}|[^"}}\r\n])*+|[^"\\\r\n]|\\.)*+"?',
    _STRING,
    _CHARACTER,
)
GO = (*_COMMENTS, r"`[^`]*+`?", _STRING, _CHARACTER)
RUST = (
    _LINE_COMMENT,
    _nested_comment(),
    r'\b[bc]?r(?P<hashes>\#{0,255}+)".*?(?:"(?P=hashes)|\Z)',
    r'(?:\b[bc])?"(?:[^"\\]|\\.)*+"?',
    r"(?:\bb)?'(?:[^'\\\x80-\xff]|[\x80-\xff]{2,4}|\\.[^'\r\n]{0,9})'",  # a lifetime has no closing mark
)


@functools.cache
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[bytes]:
    return re.compile("|".join(patterns).encode(), re.DOTALL)


class Literals:
    """The byte ranges of a text's strings and comments."""

    def __init__(self, data: bytes, patterns: tuple[str, ...]) -> None:
        self._spans = [match.span() for match in _compiled(patterns).finditer(data)]

    def surround(self, offset: int) -> bool:
        """Returns whether a cut at this byte would fall inside a string or a comment."""
        before = bisect.bisect_left(self._spans, (offset, 0))
        return before > 0 and offset < self._spans[before - 1][1]
