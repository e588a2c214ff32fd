"""Finds benchmark problems in documents: the public `Decontaminator`, and the filter behind `--decontaminate`.

`problem_texts` chooses the texts to search for. Both they and the document lose their escapes (see `escapes`),
whitespace and punctuation, and Aho-Corasick then finds all the texts in one pass.
"""

import functools
import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from fim._base.errors import FimError, short_repr
from fim._base.records import Record
from fim._base.text import without_surrogates
from fim._core.documents import Document, content_hash
from fim._filters.base import Filter
from fim._filters.escapes import stable_letters, unescaped, unescaped_stable_letters, without_word_marks
from fim._filters.problem_texts import CUT_FROM, MIN_DESCRIPTION, MIN_SOLUTION, SearchText, read_problems, texts_of

_WHITESPACE = bytes(range(33))
_ALL_BUT_WORDS = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_COMMON_MARKS = _WHITESPACE + b"#/*-+<>;%!|.:,'\"\\"
# The bytes to ignore on both sides, from most to fewest. A text takes the first that leaves enough of it, so one that
# is mostly punctuation is not taken for its few letters.
_IGNORED = (_ALL_BUT_WORDS, _COMMON_MARKS, _WHITESPACE)
_DFA_LIMIT = 2**17  # bytes of patterns; a DFA is four times as fast, and takes up to 1 KB for each
_LEAST_STABLE_LETTERS = 6  # of each pattern; with fewer, most documents would pass the prefilter
_IDS_SHOWN = 3


class ProblemMatch(NamedTuple):
    problem_set: str
    task_id: str


class _Coverage(NamedTuple):
    """What one set of problems gave to search for."""

    name: str
    problems: int
    texts: dict[str, int]  # how many different ones, by the field that each came from
    without_texts: list[str]  # the ids of the problems that gave none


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
        self._search = _ProblemSearch(names)

    def match(self, text: str) -> str | None:
        """Returns the id of a problem that the text contains, or None.

        Args:
            text: A document.
        """
        found = self._search.match(text)
        return found.task_id if found else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Decontaminator, (self._problems,)


class ContaminationFilter(Filter):
    """Drops the documents that hold a benchmark's problem."""

    listing = "contaminated"
    statistic = "contaminated_documents"
    description = "documents with benchmark problems"

    def is_on(self) -> bool:
        return bool(self.options.problem_sets)

    def check_document(self, document: Document) -> Record | None:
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
    def _search(self) -> "_ProblemSearch":
        names = self.options.problem_sets
        return _search_for(names, tuple(map(_stamp, names)))


class _ProblemSearch:
    """Finds the texts of some sets of problems in a document, however a copy is escaped or its lines are marked."""

    def __init__(self, problem_sets: Sequence[str]) -> None:
        self._owners: dict[bytes, dict[bytes, dict[bytes, ProblemMatch]]] = {ignored: {} for ignored in _IGNORED}
        self._files: dict[bytes, ProblemMatch] = {}  # that tasks were cut from, by content hash
        self._hash = hashlib.sha256()
        self.coverage = [self._read(name) for name in problem_sets]
        self.digest = self._hash.hexdigest()[:16]
        self._tables = [_PatternTable(ignored, owners) for ignored, owners in self._owners.items() if owners]
        self._prefilter = _prefilter_for([pattern for owners in self._owners.values() for pattern in owners])

    def match(self, text: str) -> ProblemMatch | None:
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

    def _match(self, data: bytes) -> ProblemMatch | None:
        for table in self._tables:
            found = table.match(data)
            if found:
                return found
        return None

    def _read(self, name: str) -> _Coverage:
        fields: dict[bytes, str] = {}  # by pattern
        without_texts = []
        count = 0
        for problem in read_problems(name):
            count += 1
            patterns = [
                (self._add(text, ProblemMatch(name, problem.task_id)), text.field) for text in texts_of(problem)
            ]
            if problem.cut_from:
                patterns.append((self._add_file(problem.cut_from, ProblemMatch(name, problem.task_id)), CUT_FROM))
            for pattern, field in patterns:
                if pattern:
                    fields.setdefault(pattern, field)
            if not any(pattern for pattern, _ in patterns):
                without_texts.append(problem.task_id)
        if not fields:
            raise FimError(
                f"{name} has no description or solution long enough to search for: {MIN_DESCRIPTION} and "
                f"{MIN_SOLUTION} characters, whitespace aside. Check the file."
            )
        self._hash.update(b"end of a set")
        return _Coverage(name, count, dict(Counter(fields.values())), without_texts)

    def _add_file(self, content: bytes, owner: ProblemMatch) -> bytes:
        """Adds a file's content hash, by which it is found as a whole, however short or plain it is."""
        self._files.setdefault(content, owner)
        self._hash.update(ascii((CUT_FROM, content, owner.task_id)).encode())
        return content

    def _add(self, text: SearchText, owner: ProblemMatch) -> bytes | None:
        """Adds a text and returns the pattern that will find it, or None if too little of it is left."""
        data = unescaped(text.text).translate(None, _WHITESPACE)
        enough = max(text.min_length // 2, MIN_DESCRIPTION * 2 // 3)
        for ignored in _IGNORED:
            pattern = data.translate(None, ignored)
            if len(pattern) >= enough:
                self._owners[ignored].setdefault(pattern, {}).setdefault(data, owner)
                self._hash.update(ascii((data, owner.task_id)).encode())
                return pattern
        return None


class _PatternTable:
    """Texts that are compared without the same bytes."""

    def __init__(self, ignored: bytes, owners: dict[bytes, dict[bytes, ProblemMatch]]) -> None:
        """`owners` has each pattern's texts, with the first problem that gave each."""
        self._ignored = ignored
        self._owners = list(owners.values())
        self._matcher = _matcher_for(list(owners))

    def match(self, data: bytes) -> ProblemMatch | None:
        matches = self._matcher.find_matches_as_indexes(data.translate(None, self._ignored))
        if not matches:
            return None
        pattern_number, _start, _stop = matches[0]
        return _closest(self._owners[pattern_number], data)


def _matcher_for(patterns: list[bytes]) -> BytesAhoCorasick:
    is_small = sum(map(len, patterns)) <= _DFA_LIMIT
    return BytesAhoCorasick(patterns, implementation=Implementation.DFA if is_small else None)


def _prefilter_for(patterns: list[bytes]) -> BytesAhoCorasick | None:
    """Returns a quick matcher of the patterns' stable letters, which a document with a pattern has too."""
    letters = list(map(stable_letters, patterns))
    if min(map(len, letters), default=0) < _LEAST_STABLE_LETTERS:
        return None
    return _matcher_for(letters)


def _closest(owners: dict[bytes, ProblemMatch], data: bytes) -> ProblemMatch:
    """Returns the problem whose text fits best. Some differ only in punctuation, as HumanEval's two on brackets."""
    if len(owners) > 1:
        for ignored in (_WHITESPACE, _COMMON_MARKS):
            document = data.translate(None, ignored)
            for text, owner in owners.items():
                if text.translate(None, ignored) in document:
                    return owner
    return next(iter(owners.values()))


@functools.lru_cache(maxsize=1)
def _search_for(names: tuple[str, ...], stamps: object) -> _ProblemSearch:
    """Returns the search, which is built once per process for as long as the files stay the same."""
    return _ProblemSearch(names)


def _stamp(name: str) -> tuple[int, int] | None:
    if not os.path.exists(name):
        return None
    status = os.stat(name)
    return status.st_mtime_ns, status.st_size


def _without_texts(coverage: _Coverage) -> str:
    ids = ", ".join(map(short_repr, coverage.without_texts[:_IDS_SHOWN]))
    if len(coverage.without_texts) > _IDS_SHOWN:
        ids += ", ..."
    return (
        f"{len(coverage.without_texts):,} of the {coverage.problems:,} problem(s) in {coverage.name} gave no text to "
        f"search for, so their copies stay: {ids}. A description needs {MIN_DESCRIPTION} characters and a solution "
        f"{MIN_SOLUTION}, whitespace aside."
    )
