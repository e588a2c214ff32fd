"""Finding the texts of some sets of problems in a document, however a copy is escaped or its lines are marked."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from fim._base.errors import FimError
from fim._base.text import without_surrogates
from fim._core.documents import content_hash
from fim._inputs.problems.records import CUT_FROM, read_problems
from fim._inputs.problems.texts import DESCRIPTION_LEAST, SOLUTION_LEAST, Text, texts_of
from fim._inputs.problems.unwrap import stable_letters, unescaped, unescaped_stable_letters, without_word_marks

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
