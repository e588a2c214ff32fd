"""Finding licence notices, on which no example is spent."""

import posixpath
import re
from collections.abc import Iterator

_SEARCHED = 8192  # characters at the top of a file
_FILE = re.compile(r"(un)?(licen[cs]e|copying|copyright|notice)s?([-_.][\w.-]*)?")
_WORDS = re.compile(
    r"copyright|licen[cs]ed (?:under|to)|spdx-|all rights reserved|warrant(?:y|ies)|permission (?:is hereby|to use)"
    r"|redistribut|public licen[cs]e|@license|license file|under the [\w. -]{0,30}licen[cs]e|licen[cs]e:"
)
_COMMENT = re.compile(
    r"""
    ^[ \t\ufeff]*(?:<\?php\s*)?(?:
        /\*.*?(?:\*/|\Z)
      | <!--.*?(?:-->|\Z)
      | \(\*\s.*?(?:\*\)|\Z)
      | \{-\s.*?(?:-\}|\Z)
      | (?://|\#(?![a-z])|--|;|%|!\s)[^\n]*(?:\n[ \t]*(?://|\#(?![a-z])|--|;|%|!\s)[^\n]*)*
    )
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)
_DOCSTRING = re.compile(r"""^\ufeff?r?(?:\"\"\".*?\"\"\"|'''.*?''')""", re.DOTALL | re.MULTILINE)


def is_licence_file(path: str, language: str | None) -> bool:
    is_prose = language in (None, "text", "markdown")
    return is_prose and bool(_FILE.fullmatch(posixpath.basename(path).lower()))


def notices(text: str) -> Iterator[tuple[int, int]]:
    """Where the comments near the top lie that speak of copyright or a licence, and such a docstring."""
    head = text[:_SEARCHED]
    if not _WORDS.search(head.lower()):
        return
    docstring = _DOCSTRING.search(head)
    for comment in [*_COMMENT.finditer(head), *filter(None, [docstring])]:
        if _WORDS.search(comment.group().lower()):
            yield comment.span()
