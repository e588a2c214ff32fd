"""The files that tasks may be cut from, read one at a time and only when they are wanted.

A benchmark must suit every model, so no task may hold text that some preset could not tell from one of its tokens.
"""

import bisect
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fim._base.records import Record
from fim._base.terminal import start_stage
from fim._base.text import strip_space_mark
from fim._core.documents import Document, content_hash
from fim._core.draws import fingerprint
from fim._core.families import PRESETS
from fim._core.input_options import DUPLICATES, InputOptions
from fim._core.presets import Formatter
from fim._filters import SOURCE_FILTERS
from fim._filters.options import filters_with
from fim._pairs.lines import Lines
from fim._readers.reader import SKIPPED, DocumentReader, Listener
from fim._readers.sources import SourceRange, describe_source
from fim._readers.trees import Walk
from fim._tasks.new_lines import Baseline, NewLines
from fim._tasks.options import TaskOptions

LEFT_OUT = {
    "bad_records": "files that cannot be read",
    "old_files": "files with no new line",
    "foreign_files": "files that git ignores or that lie in another repository",
    "incomparable_files": "files that git does not store as their text",
}
_TOKENS = sorted({strip_space_mark(token) for preset in PRESETS.values() for token in Formatter(preset).controls})
_ANY_TOKEN = re.compile("|".join(map(re.escape, _TOKENS)))


class _TaskInputs(InputOptions):
    """Reads files as `fim pairs` does."""

    @property
    def wants_only_code(self) -> bool:
        return True

    @property
    def converts_line_ends(self) -> bool:
        return True

    @property
    def is_grouped(self) -> bool:
        """Every file must have a path that a prompt can hold, so that --context does not change the tasks."""
        return True


@dataclass(frozen=True, eq=False)
class ContextFiles:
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


class FolderFiles:
    """A folder's source files, with counts of those left out. `check_text` may raise FimError to leave a text out."""

    def __init__(self, folder: str, options: TaskOptions, check_text: Callable[[str], None] | None) -> None:
        self._folder = folder
        self._seed = options.seed
        filters = filters_with(SOURCE_FILTERS, options.filter)
        self._inputs = _TaskInputs(include=options.include, exclude=options.exclude, filter=filters)
        self._check_text = check_text
        self._unfiltered = DocumentReader(InputOptions(), skip=True)
        self.left_out: Counter[str] = Counter()
        self.unread: list[Record] = []  # each with its `file` and the `reason`
        walk = Walk()
        self.names = [os.path.relpath(file.path, folder).replace(os.sep, "/") for file in walk.source_files(folder)]
        self.left_out.update(each.statistic for each in walk.left_out)
        self.looked_at = 0

    def candidates(self, baseline: Baseline | None) -> Iterator[Candidate]:
        """Yields the files to cut, in an order that is drawn from their names alone, so that no edit changes it."""
        reader = self._reader(self._note_unread)
        reader.stats = self.left_out
        contents: set[bytes] = set()
        for name in sorted(self.names, key=lambda name: fingerprint(self._seed, "files", name)):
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

    def context_files(self) -> ContextFiles:
        """Returns every file that the filters let through, old or new. A duplicate is context too."""
        reader = self._reader(None)
        advance = start_stage("files for context", len(self.names))
        repository = ContextFiles([], [])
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

    def _reader(self, listener: Listener | None) -> DocumentReader:
        return DocumentReader(self._inputs, skip=True, listener=listener, check_text=self._check_text)

    def _read(self, reader: DocumentReader, name: str) -> Document | None:
        piece = SourceRange(describe_source(self._path(name), "source", self._folder))
        return next((found.document for found in reader.located_documents([piece])), None)

    def _path(self, name: str) -> str:
        return os.path.join(self._folder, name)

    def _is_a_duplicate(self, document: Document, contents: set[bytes]) -> bool:
        """Returns whether to drop it as a copy of an earlier file, and adds its hash to theirs in `contents`."""
        content = content_hash(document.text)
        is_a_copy = content in contents
        contents.add(content)
        return is_a_copy and DUPLICATES in self._inputs.filter

    def _note_unread(self, listing: str, entry: Record) -> None:
        if listing == SKIPPED:
            self.unread.append(entry)


def token_text_in(text: str) -> str | None:
    found = _ANY_TOKEN.search(text)
    return found.group() if found else None


def lines_near_a_token(lines: Lines, most_tokens: int) -> set[int]:
    """Returns the lines from which a task of this length might reach a control token's text."""
    matches = _ANY_TOKEN.finditer(lines.text, lines.starts[lines.top])
    places = [lines.tokens[lines.line_at(match.start())] for match in matches]
    if not places:
        return set()

    def is_near(line: int) -> bool:
        first = bisect.bisect_left(places, lines.tokens[line] - most_tokens)
        return first < len(places) and places[first] <= lines.tokens[line] + most_tokens

    return set(filter(is_near, lines.worthwhile))
