"""Dropping code and data whose layout was squeezed out."""

import re

from fim._core.documents import Document
from fim._inputs.filters.named import NamedFilter

_NAME = re.compile(r"[.-]min\.(?:[cm]?js|css|html|json|svg)\Z", re.IGNORECASE)
_SHORTEST_FILE = 2000  # characters
_LONG_LINE = 500  # characters
_NORMAL_LINES = 10  # so many short lines make a normal file, even if one or two long lines outweigh them
_FEW_LONG_LINES = 2
_OVERWHELMING_SHARE = 0.9  # unless the long lines are this much of it, as under a library's licence

_SAMPLE = 2000  # characters of a line that tell prose from code
_CODE_SIGNS = '{}[]<>=;_|\\"'
_MOST_SIGNS_IN_PROSE = 0.04
_LEAST_LETTERS_IN_PROSE = 0.5
_LEAST_SPACES_IN_PROSE = 0.05


class Minified(NamedFilter):
    name = "minified"
    statistic = "minified_files"
    description = "minified files"

    def reason_by_path(self, path: str) -> str | None:
        if _NAME.search(path):
            return "it is named as a minified file"
        return None

    def reason_by_text(self, document: Document) -> str | None:
        text = document.text
        if len(text) < _SHORTEST_FILE or not _may_have_long_line(text):
            return None
        lines = text.split("\n" if "\n" in text else "\r")
        long_lines = [line for line in lines if len(line) > _LONG_LINE and not _is_prose(line)]
        share = sum(map(len, long_lines)) / len(text)
        if share <= 0.5:
            return None
        has_normal_body = len(long_lines) <= _FEW_LONG_LINES and len(lines) - len(long_lines) >= _NORMAL_LINES
        if has_normal_body and share < _OVERWHELMING_SHARE:
            return None
        return f"{share:.0%} of it is in lines of over {_LONG_LINE} characters"


def _may_have_long_line(text: str) -> bool:
    """Hops from newline to newline, which is several times as fast as splitting the text."""
    start = 0
    while start + _LONG_LINE < len(text):
        newline = text.rfind("\n", start, start + _LONG_LINE + 1)
        if newline < 0:
            return True
        start = newline + 1
    return False


def _is_prose(line: str) -> bool:
    start = max(0, (len(line) - _SAMPLE) // 2)  # the middle, as minified code may begin with its licence
    sample = line[start : start + _SAMPLE]
    if sum(map(sample.count, _CODE_SIGNS)) > _MOST_SIGNS_IN_PROSE * len(sample):
        return False
    if len(sample.encode("ascii", "ignore")) < len(sample) / 2:  # a script that may be written without spaces
        return True
    if sample.count(" ") < _LEAST_SPACES_IN_PROSE * len(sample):
        return False
    return sum(map(str.isalpha, sample)) >= _LEAST_LETTERS_IN_PROSE * len(sample)
