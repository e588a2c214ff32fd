"""A folder's files, read one at a time and only when they are wanted."""

import bisect
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from fim._base.records import Record
from fim._base.terminal import start_stage
from fim._base.text import strip_space_mark
from fim._core.documents import Document, content_hash
from fim._core.draws import fingerprint
from fim._core.families import PRESETS
from fim._core.input_options import DUPLICATES, InputOptions
from fim._core.presets import Formatter
from fim._core.spans import Mix, without
from fim._pairs.lines import Lines
from fim._pairs.options import DEFAULT_MIX
from fim._pipeline.config import PairsConfig
from fim._readers.reader import SKIPPED, Listener, Reader
from fim._readers.sources import Piece, describe
from fim._readers.trees import Walk
from fim._tasks.new_lines import Baseline, NewLines

# --- The settings of `fim pairs`, as a benchmark takes them.


@dataclass(frozen=True, kw_only=True)
class TaskSettings(PairsConfig):
    """Of its transform only the seed is used, since tasks are independent of any preset."""

    # A model that says nothing would be right at every empty middle.
    default_mix: ClassVar[Mix] = without(DEFAULT_MIX, "empty")
    default_max_tokens: ClassVar[int] = 2048
    default_problem_sets: ClassVar[tuple[str, ...]] = ()

    @property
    def is_grouped(self) -> bool:
        """Every file must have a path that a prompt can hold, so that --context does not change the tasks."""
        return True

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Tasks suit any model, so they need no tokenizer, and one that is named picks no preset."""
        return cls._as_given({**options, "preset": "openai"})


# --- A folder's files, read one at a time and only when they are wanted.

LEFT_OUT = {
    "bad_records": "files that cannot be read",
    "old_files": "files with no new line",
    "foreign_files": "files that git ignores or that lie in another repository",
    "incomparable_files": "files that git does not store as their text",
}


@dataclass(frozen=True, eq=False)
class Repository:
    """The files that context may come from."""

    paths: list[str]
    texts: list[str]

    def text(self, number: int) -> str:
        return self.texts[number]


@dataclass(frozen=True)
class Candidate:
    """A file that tasks may be cut from."""

    name: str  # its path from the folder, as the system spells it
    document: Document
    new_lines: NewLines | None  # None where any line will do


class Files:
    """`vet` may raise FimError to leave a text out."""

    def __init__(self, folder: str, settings: TaskSettings, vet: Callable[[str], None] | None) -> None:
        self._folder = folder
        self._settings = settings
        self._vet = vet
        self._unfiltered = Reader(InputOptions(), skip=True)
        self.left_out: Counter[str] = Counter()
        self.unread: list[Record] = []  # each with its `file` and the `reason`
        walk = Walk()
        self.names = [os.path.relpath(file.path, folder).replace(os.sep, "/") for file in walk.source_files(folder)]
        self.left_out.update(each.statistic for each in walk.left_out)
        self.looked_at = 0

    def candidates(self, baseline: Baseline | None) -> Iterator[Candidate]:
        """In an order that is drawn from their names alone, so that no edit changes it."""
        seed = self._settings.transform.seed
        reader = self._reader(self._hear)
        reader.stats = self.left_out
        contents: set[bytes] = set()
        for name in sorted(self.names, key=lambda name: fingerprint(seed, "files", name)):
            self.looked_at += 1
            reason = self._reason_not_to_read(name, baseline)
            if reason:
                self.left_out[reason] += 1
                continue
            document = self._read(reader, name)
            if document is None:
                continue
            new_lines = baseline.new_lines(name, document.text) if baseline else None
            if baseline and new_lines is None:
                self.left_out["incomparable_files"] += 1
            elif new_lines and not new_lines.unseen:
                self.left_out["old_files"] += 1
            elif self._is_a_duplicate(document, contents):
                self.left_out["duplicate_files"] += 1
            else:
                yield Candidate(name, document, new_lines)

    def repository(self) -> Repository:
        """Every file that the filters let through, old or new. A duplicate is context too."""
        reader = self._reader(None)
        advance = start_stage("files for context", len(self.names))
        repository = Repository([], [])
        for name in self.names:
            document = self._read(reader, name)
            if document:
                repository.paths.append(document.path)
                repository.texts.append(document.text)
            advance()
        return repository

    def _reason_not_to_read(self, name: str, baseline: Baseline | None) -> str | None:
        if baseline is None:
            return None
        if name not in baseline.own_files:
            return "foreign_files"
        if name in baseline.filtered_files:
            return "incomparable_files"
        document = self._read(self._unfiltered, name)  # most files are old, and the filters take far longer
        return "old_files" if document and not baseline.may_have_new_lines(document.text) else None

    def _reader(self, listener: Listener | None) -> Reader:
        return Reader(self._settings, skip=True, listener=listener, vet=self._vet)

    def _read(self, reader: Reader, name: str) -> Document | None:
        piece = Piece(describe(self._path(name), "source", self._folder))
        return next((found.document for found in reader.sifted([piece])), None)

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _is_a_duplicate(self, document: Document, contents: set[bytes]) -> bool:
        """`contents` has the hashes of the files before it, and gains this one's."""
        content = content_hash(document.text)
        is_a_copy = content in contents
        contents.add(content)
        return is_a_copy and DUPLICATES in self._settings.filter

    def _hear(self, listing: str, entry: Record) -> None:
        if listing == SKIPPED:
            self.unread.append(entry)


# --- Text that some preset could not tell from one of its tokens. A benchmark must suit every model.

_TOKENS = sorted({strip_space_mark(token) for preset in PRESETS.values() for token in Formatter(preset).controls})
_ANY_TOKEN = re.compile("|".join(map(re.escape, _TOKENS)))


def spelled_in(text: str) -> str | None:
    found = _ANY_TOKEN.search(text)
    return found.group() if found else None


def lines_near_a_token(lines: Lines, most_tokens: int) -> set[int]:
    """Those from which a task of this length might reach one."""
    spellings = _ANY_TOKEN.finditer(lines.text, lines.starts[lines.top])
    places = [lines.tokens[lines.line_at(spelling.start())] for spelling in spellings]
    if not places:
        return set()

    def is_near(line: int) -> bool:
        first = bisect.bisect_left(places, lines.tokens[line] - most_tokens)
        return first < len(places) and places[first] <= lines.tokens[line] + most_tokens

    return set(filter(is_near, lines.worthwhile))
