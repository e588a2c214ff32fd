"""Dropping documents that hold a benchmark's problems."""

import functools
import hashlib
import html
import os
import re
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ahocorasick_rs import BytesAhoCorasick, Implementation

from fim._base.errors import FimError, short_repr
from fim._base.records import Record
from fim._base.text import without_surrogates
from fim._core.documents import Document, content_hash
from fim._filters.base import Filter
from fim._filters.problem_texts import CUT_FROM, DESCRIPTION_LEAST, SOLUTION_LEAST, Text, read_problems, texts_of

# --- Undoing the escapes that a copy of some code may be wrapped in.
# ---
# --- Nothing here knows how often a text was escaped, or whether it was at all. A problem goes through the same steps
# --- as a
# --- document, so an escape that is part of its own code is undone on both sides. Every step takes linear time.

_ROUNDS = 4  # undoing one kind of escape can bring another to light

_BACKSLASHES = re.compile(rb"\\\\+")
_ESCAPED_NEWLINE = re.compile(rb"\\n")
_ESCAPED_SPACE = re.compile(rb"\\[trfv]")
_ESCAPED_CHARACTERS = re.compile(
    rb"""\\(?:
        (?P<units> u[0-9a-fA-F]{4} (?:\\u[0-9a-fA-F]{4})*+ )
        | (?P<point> U[0-9a-fA-F]{8} | [ux]\{[0-9a-fA-F]{1,6}\} )
        | (?P<bytes> (?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}) (?:\\(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}))*+ )
    )""",
    re.VERBOSE,
)
_ESCAPED_AMPERSAND = re.compile(rb"&(?:amp;|#0*38;|#[xX]0*26;)++")
_ENTITY = re.compile(rb"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
_HIGHLIGHTING = re.compile(rb"<(?:/?span\b[^<>\n]{0,200}+|br ?/?)>")
# Unicode's spaces, the characters that have no width, and APL's comment mark. A pattern that opens with one fixed
# byte is found many times faster, so there is one for each first byte.
_WIDE_MARKS = {
    b"\xc2": re.compile(rb"\xc2[\x85\xa0]"),
    b"\xe1": re.compile(rb"\xe1\x9a\x80"),
    b"\xe2": re.compile(rb"\xe2(?:\x80[\x80-\x8b\xa8\xa9\xaf]|\x81[\x9f\xa0]|\x8d\x9d)"),
    b"\xe3": re.compile(rb"\xe3\x80\x80"),
    b"\xef": re.compile(rb"\xef\xbb\xbf"),
}

# The marks that are made of letters or digits: those of batch files, m4, J and Fortran, line numbers, and the prefixes
# of Python's strings. Before one may stand a comment mark, a bracket, or what parts the strings of a list.
_INDENT = rb" *+\t*+(?=[@RrdNCcbu0-9\"'#/\[])"
_WORD = rb"(?:# *+|// *+|\[ *+)?+(?=[@RrdNCcbu0-9])(?:@?REM|@?[Rr]em|dnl|NB\.|[Cc]|[0-9]++|[bu](?=[\"']))(?!\w)\]?+"
_WORD_MARK = re.compile(rb"\n%s(?:\[?+[\"'](?:,\s*+[\"']?+)?+ *+)?+%s" % (_INDENT, _WORD))
# Only the first of the two may open a list. Much ordinary code has strings on two lines, and a second look takes time.
_TWO_WORD_MARKS = re.compile(
    rb"%s[^\n]*+\n[\r\n]*+%s(?:[\"'],\s*+[\"']?+ *+)?+%s" % (_WORD_MARK.pattern, _INDENT, _WORD)
)

# The letters that no mark holds, nor \n and \r. Only the escapes and tags that open in these ways add or remove any.
_STABLE_LETTERS = set(string.ascii_letters) - set(r"REM Rem rem dnl NB C c b u \n \r")
_OPENINGS = ["\\" + sign for sign in "tfvuUx0123"] + ["&" + sign for sign in "#" + string.ascii_letters]
_OTHER_ESCAPES = BytesAhoCorasick([opening.encode() for opening in (*_OPENINGS, "<span", "</span", "<br")])
_STRETCH = 1000  # bytes that are unescaped at once, at the least
_IS_STABLE = bytes(chr(byte) in _STABLE_LETTERS for byte in range(256))


def unescaped(text: str) -> bytes:
    """The text in UTF-8, with the escapes of strings and of HTML undone."""
    return _unescaped(_utf8(text))


def _unescaped(data: bytes) -> bytes:
    for _ in range(_ROUNDS):
        decoded = 0
        if b"\\" in data:
            data = _BACKSLASHES.sub(rb"\\", data)
            data = _ESCAPED_SPACE.sub(b" ", _ESCAPED_NEWLINE.sub(b"\n", data))
            data, decoded = _ESCAPED_CHARACTERS.subn(_characters, data)
        before = data
        if b"&" in data:
            data = _ENTITY.sub(_entity, _ESCAPED_AMPERSAND.sub(b"&", data))
        if not decoded and data == before:
            break
    if b"<" in data:
        data = _HIGHLIGHTING.sub(b" ", data)
    for first_byte, mark in _WIDE_MARKS.items():
        if first_byte in data:
            data = mark.sub(b" ", data)
    return data


def without_word_marks(data: bytes) -> bytes | None:
    """Without the marks such as REM, or the numbers, that open its lines. None unless two lines in a row have one."""
    lines = b"\n" + data
    return _WORD_MARK.sub(b"\n", lines) if _TWO_WORD_MARKS.search(lines) else None


def stable_letters(data: bytes) -> bytes:
    """Returns the letters that no mark holds. numpy drops the other bytes faster than `bytes.translate` does."""
    is_stable = np.frombuffer(data.translate(_IS_STABLE), bool)
    return np.frombuffer(data, np.uint8).compress(is_stable).tobytes()


def unescaped_stable_letters(text: str) -> bytes:
    """Returns `stable_letters(unescaped(text))`. It unescapes only the stretches of lines where that can matter."""
    data = _utf8(text)
    parts = []
    done = 0
    for _number, opening, _end in _OTHER_ESCAPES.find_matches_as_indexes(data):
        if opening >= done:
            start = max(done, data.rfind(b"\n", done, opening))
            newline = data.find(b"\n", opening + _STRETCH)
            stop = len(data) if newline < 0 else newline
            parts += [data[done:start], _unescaped(data[start:stop])]
            done = stop
    return stable_letters(b"".join([*parts, data[done:]]))


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _characters(escapes: re.Match[bytes]) -> bytes:
    if escapes["units"]:
        units = bytes.fromhex(escapes["units"].translate(None, b"\\u").decode())
        return _utf8(units.decode("utf-16-be", "surrogatepass"))
    if escapes["point"]:
        point = int(escapes["point"].strip(b"Uux{}"), 16)
        return _utf8(chr(point)) if point <= 0x10FFFF else escapes[0]
    characters = escapes[0].decode("unicode_escape")
    try:
        return _utf8(characters.encode("latin-1").decode())  # a byte string spells UTF-8
    except UnicodeDecodeError:
        return _utf8(characters)


def _entity(entity: re.Match[bytes]) -> bytes:
    return _utf8(html.unescape(entity[0].decode()))


# --- Finding the texts of some sets of problems in a document, however a copy is escaped or its lines are marked.

_WHITESPACE = bytes(range(33))
_ALL_BUT_WORDS = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_COMMON_MARKS = _WHITESPACE + b"#/*-+<>;%!|.:,'\"\\"
# The bytes to ignore on both sides, from most to fewest. A text takes the first that leaves enough of it, so one that
# is mostly punctuation is not taken for its few letters.
_IGNORED = (_ALL_BUT_WORDS, _COMMON_MARKS, _WHITESPACE)
_DFA_LIMIT = 2**17  # bytes of patterns; a DFA is four times as fast, and takes up to 1 KB for each
_LEAST_STABLE_LETTERS = 6  # of each pattern; with fewer, most documents would pass the prefilter


class Found(NamedTuple):
    problem_set: str
    task_id: str


class Coverage(NamedTuple):
    """What one set of problems gave to search for."""

    name: str
    problems: int
    texts: dict[str, int]  # how many different ones, by the field that each came from
    without_texts: list[str]  # the ids of the problems that gave none


class _Table:
    """Texts that are compared without the same bytes."""

    def __init__(self, ignored: bytes, owners: dict[bytes, dict[bytes, Found]]) -> None:
        """`owners` has each pattern's texts, with the first problem that gave each."""
        self._ignored = ignored
        self._owners = list(owners.values())
        self._matcher = _matcher_for(list(owners))

    def match(self, data: bytes) -> Found | None:
        matches = self._matcher.find_matches_as_indexes(data.translate(None, self._ignored))
        if not matches:
            return None
        pattern_number, _start, _stop = matches[0]
        return _closest(self._owners[pattern_number], data)


class ProblemSearch:
    def __init__(self, problem_sets: Sequence[str]) -> None:
        self._owners: dict[bytes, dict[bytes, dict[bytes, Found]]] = {ignored: {} for ignored in _IGNORED}
        self._files: dict[bytes, Found] = {}  # that tasks were cut from, by content hash
        self._hash = hashlib.sha256()
        self.coverage = [self._read(name) for name in problem_sets]
        self.digest = self._hash.hexdigest()[:16]
        self._tables = [_Table(ignored, owners) for ignored, owners in self._owners.items() if owners]
        self._prefilter = _prefilter_for([pattern for owners in self._owners.values() for pattern in owners])

    def match(self, text: str) -> Found | None:
        if self._files:
            found = self._files.get(content_hash(without_surrogates(text)))
            if found:
                return found
        if self._prefilter and not self._prefilter.find_matches_as_indexes(unescaped_stable_letters(text)):
            return None
        data = unescaped(text)
        found = self._match(data)
        if found:
            return found
        unmarked = without_word_marks(data)  # a second look, since such a word may as well be code
        return self._match(unmarked) if unmarked else None

    def _match(self, data: bytes) -> Found | None:
        for table in self._tables:
            found = table.match(data)
            if found:
                return found
        return None

    def _read(self, name: str) -> Coverage:
        fields: dict[bytes, str] = {}  # by pattern
        without_texts = []
        count = 0
        for problem in read_problems(name):
            count += 1
            patterns = [(self._add(text, Found(name, problem.task_id)), text.field) for text in texts_of(problem)]
            if problem.cut_from:
                patterns.append((self._add_file(problem.cut_from, Found(name, problem.task_id)), CUT_FROM))
            for pattern, field in patterns:
                if pattern:
                    fields.setdefault(pattern, field)
            if not any(pattern for pattern, _ in patterns):
                without_texts.append(problem.task_id)
        if not fields:
            raise FimError(
                f"{name} has no description or solution long enough to search for: {DESCRIPTION_LEAST} and "
                f"{SOLUTION_LEAST} characters, whitespace aside. Check the file."
            )
        self._hash.update(b"end of a set")
        return Coverage(name, count, dict(Counter(fields.values())), without_texts)

    def _add_file(self, content: bytes, owner: Found) -> bytes:
        """A file is found as a whole, however short or plain it is."""
        self._files.setdefault(content, owner)
        self._hash.update(ascii((CUT_FROM, content, owner.task_id)).encode())
        return content

    def _add(self, text: Text, owner: Found) -> bytes | None:
        """The pattern by which the text will be found, unless too little of it is left."""
        data = unescaped(text.text).translate(None, _WHITESPACE)
        enough = max(text.least // 2, DESCRIPTION_LEAST * 2 // 3)
        for ignored in _IGNORED:
            pattern = data.translate(None, ignored)
            if len(pattern) >= enough:
                self._owners[ignored].setdefault(pattern, {}).setdefault(data, owner)
                self._hash.update(ascii((data, owner.task_id)).encode())
                return pattern
        return None


def _matcher_for(patterns: list[bytes]) -> BytesAhoCorasick:
    is_small = sum(map(len, patterns)) <= _DFA_LIMIT
    return BytesAhoCorasick(patterns, implementation=Implementation.DFA if is_small else None)


def _prefilter_for(patterns: list[bytes]) -> BytesAhoCorasick | None:
    """A document that holds a pattern also holds its stable letters, and one quick pass looks for those."""
    letters = list(map(stable_letters, patterns))
    if min(map(len, letters), default=0) < _LEAST_STABLE_LETTERS:
        return None
    return _matcher_for(letters)


def _closest(owners: dict[bytes, Found], data: bytes) -> Found:
    """Problems may differ in punctuation alone, as HumanEval's two on brackets do."""
    if len(owners) > 1:
        for ignored in (_WHITESPACE, _COMMON_MARKS):
            document = data.translate(None, ignored)
            for text, owner in owners.items():
                if text.translate(None, ignored) in document:
                    return owner
    return next(iter(owners.values()))


# --- Dropping documents that hold a benchmark's problems.

_IDS_SHOWN = 3


class Contamination(Filter):
    listing = "contaminated"
    statistic = "contaminated_documents"
    description = "documents with benchmark problems"

    def is_on(self) -> bool:
        return bool(self.options.problem_sets)

    def objection(self, document: Document) -> Record | None:
        found = self._search.match(document.text)
        if found is None:
            return None
        if len(self.options.problem_sets) > 1:  # their ids may be alike
            return {"task_id": found.task_id, "problems": found.problem_set}
        return {"task_id": found.task_id}

    def identity(self) -> dict[str, Any]:
        return {"problems_content": self._search.digest}

    def report(self) -> dict[str, Any]:
        return {
            each.name: {
                "problems": each.problems,
                "texts": sum(each.texts.values()),
                "fields": each.texts,
                "problems_without_texts": len(each.without_texts),
            }
            for each in self._search.coverage
        }

    def warnings(self) -> list[str]:
        return [_without_texts(each) for each in self._search.coverage if each.without_texts]

    def missing_file(self) -> str | None:
        missing = (name for name in self.options.problem_sets if name != "humaneval" and not os.path.exists(name))
        return next(missing, None)

    @functools.cached_property
    def _search(self) -> ProblemSearch:
        names = self.options.problem_sets
        return _search_for(names, tuple(map(_stamp, names)))


def _without_texts(coverage: Coverage) -> str:
    ids = ", ".join(map(short_repr, coverage.without_texts[:_IDS_SHOWN]))
    if len(coverage.without_texts) > _IDS_SHOWN:
        ids += ", ..."
    return (
        f"{len(coverage.without_texts):,} of the {coverage.problems:,} problem(s) in {coverage.name} gave no text to "
        f"search for, so their copies stay: {ids}. A description needs {DESCRIPTION_LEAST} characters and a solution "
        f"{SOLUTION_LEAST}, whitespace aside."
    )


def _stamp(name: str) -> tuple[int, int] | None:
    if not os.path.exists(name):
        return None
    status = os.stat(name)
    return status.st_mtime_ns, status.st_size


@functools.lru_cache(maxsize=1)
def _search_for(names: tuple[str, ...], stamps: object) -> ProblemSearch:
    """Built once in each process, for as long as the files stay the same."""
    return ProblemSearch(names)


# --- The public class that finds benchmark problems in a text.


class Decontaminator:
    """Finds a problem's description, or its solution if that is distinctive, in a text.

    It sees through whitespace, punctuation, comment marks, and the escapes of strings and HTML.

    Args:
        problems: "humaneval", a file of problems such as HumanEval's or MBPP's, or a list of those.

    >>> Decontaminator("humaneval").match("def add(x, y):\\n    return x + y\\n") is None
    True
    """

    def __init__(self, problems: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = "humaneval") -> None:
        given = list(problems) if isinstance(problems, list | tuple) else [problems]
        names = [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]
        if not names or len(names) < len(given):
            raise FimError(
                f"problems is {short_repr(problems)}; give 'humaneval', a file of problems, or a list of those."
            )
        self._problems = problems
        self._search = ProblemSearch(names)

    def match(self, text: str) -> str | None:
        """The id of a problem that the text contains, or None.

        Args:
            text: A document.
        """
        found = self._search.match(text)
        return found.task_id if found else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Decontaminator, (self._problems,)
