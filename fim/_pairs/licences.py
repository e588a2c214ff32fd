"""Finding licence notices, on which no example is spent."""

import re
from collections.abc import Iterator

from fim._base.text import with_newlines

_SEARCHED = 8192  # characters at the top of a file
_NAME = re.compile(
    r"(?:^|[^a-z])(?:(?:un)?licen[cs]es?|copying|copyright|notices?)(?:[^a-z/][^/]*)?$|(?:^|/)licen[cs]es/"
)
# All in lower case. A notice has one of the first; a line of one is likely to have one of the second.
_SURE_WORDS = re.compile(
    r"copyright|licen[cs]ed (?:under|to)|spdx-|all rights reserved|warrant(?:y|ies)|permission (?:is hereby|to use)"
    r"|redistribut|public licen[cs]e|@license|license file|under the [\w. -]{0,30}licen[cs]e|licen[cs]e:"
)
_LIKELY_WORDS = re.compile(
    r"licen[cs]e|copyright|warrant|permission|distribut|merchantab|liab(?:le|ility)|as is|conditions|free software"
    r"|gpl|damages|disclaim|rights|particular purpose|endorse|negligence|tort|such damage"
)
_PROSE = re.compile(r"[a-z]+,? [a-z]+,? [a-z]+|copyright \W*(?:c\W+)?\d{4}|spdx-|@license")
_MOST_LINES_BETWEEN = 3  # that have none of those words, within one notice
_MARKER = re.compile(r"\s*(?:[^\w\s]|rem |dnl |c )")
_COMMENT = re.compile(
    r"""
    ^[ \t\ufeff]*(?:
        /\*.*?(?:\*/|\Z)
      | <!--.*?(?:-->|\Z)
      | r?\"\"\".*?\"\"\"
      | (?://|\#(?![a-z])|--|;|%)[^\n]*(?:\n[ \t]*(?://|\#(?![a-z])|--|;|%)[^\n]*)*
    )
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


def is_licence_file(path: str, language: str | None) -> bool:
    is_prose = language in (None, "text", "markdown", "html")
    return is_prose and bool(_NAME.search(path.lower()))


def notices(text: str) -> Iterator[tuple[int, int]]:
    """Where they lie near the top: each comment that speaks of copyright or a licence, and each run of such prose."""
    head = "".join(map(_lower_in_place, with_newlines(text[:_SEARCHED]).splitlines(keepends=True)))
    if not _SURE_WORDS.search(head):
        return
    for comment in _COMMENT.finditer(head):
        if _SURE_WORDS.search(comment.group()):
            yield comment.span()
    yield from _runs_of_prose(head.splitlines(keepends=True))


def _lower_in_place(line: str) -> str:
    """A few letters grow in lower case, which would move every later place."""
    lower = line.lower()
    return lower if len(lower) == len(line) else line


def _runs_of_prose(lines: list[str]) -> Iterator[tuple[int, int]]:
    """These need no knowledge of the language's comments."""
    runs: list[list[int]] = []
    for number, line in enumerate(lines):
        if _LIKELY_WORDS.search(line) and (_PROSE.search(line) or "://" in line):
            if not runs or number - runs[-1][-1] > _MOST_LINES_BETWEEN + 1:
                runs.append([])
            runs[-1].append(number)
    for run in runs:
        first, stop = run[0], run[-1] + 1
        if not _SURE_WORDS.search("".join(lines[first:stop])):
            continue
        marker = _MARKER.match(lines[stop - 1])
        while marker and stop < len(lines) and _goes_on(lines[stop], marker.group()):
            stop += 1
        yield sum(map(len, lines[:first])), sum(map(len, lines[:stop]))


def _goes_on(line: str, marker: str) -> bool:
    return line.startswith(marker) and not line.startswith(("#include", "#if", "#define", "#pragma", "#import"))
