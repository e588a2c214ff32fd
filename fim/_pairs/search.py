"""BM25 search among the stretches of one repository's files, by tantivy."""

import functools
import itertools
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tantivy

from fim._base.text import with_newlines
from fim._core.documents import Siblings, content_hash
from fim._core.families import starcoder_header_size
from fim._pairs.licences import is_licence_file, notices
from fim._syntax.file_types import any_language_of_path

_NAME = re.compile(r"[^\W\d]\w{2,63}")
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_SHORTEST, _LONGEST = 300, 700  # characters in a stretch; it ends at a blank line if there is one between these
_HITS = 10
_MOST_NAMES = 16  # in a query
# A name that is in more stretches tells little. Leaving it out bounds the cost of a query, in any repository.
_MOST_STRETCHES = 300
_WRITER_BYTES = 2**29  # up to here an index is one segment; the memory is taken only as it is needed


class Hit(NamedTuple):
    file: int  # its place among the repository's paths
    start: int
    stop: int


def names_in(text: str) -> list[str]:
    return _NAME.findall(text.lower())


@functools.lru_cache(maxsize=1)  # a repository's tasks come one after another
def index_of(repository: Siblings) -> "Index":
    return Index(repository)


class Index:
    def __init__(self, repository: Siblings) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("names", tokenizer_name="whitespace", index_option="freq")
        builder.add_text_field("content", tokenizer_name="raw", index_option="basic")
        builder.add_unsigned_field("number", fast=True)
        self._schema = builder.build()
        self.contents: list[str] = []  # by file: a hash that its copies share
        self._files, self._starts, self._stops = array("q"), array("q"), array("q")  # by stretch
        index = tantivy.Index(self._schema)
        with index.writer(_WRITER_BYTES, num_threads=1) as writer:
            for file, path in enumerate(repository.paths):
                self._add(writer, file, path, repository.text(file))
        index.config_reader("manual")
        self._searcher = index.searcher()
        self._is_telling = functools.lru_cache(maxsize=2**16)(self._is_in_few_stretches)

    def search(
        self, names: Iterable[str], but_contents: Iterable[str], among: Sequence[int] | None = None
    ) -> list[Hit]:
        """The best stretch of each of a few files, the best first. The first `names` count most."""
        telling = list(itertools.islice(filter(self._is_telling, dict.fromkeys(names)), _MOST_NAMES))
        if not telling:
            return []
        unwanted = tantivy.Query.term_set_query(self._schema, "content", list(but_contents))
        clauses = [(tantivy.Occur.Must, self._any_of(telling)), (tantivy.Occur.MustNot, unwanted)]
        if among is not None:
            allowed = tantivy.Query.term_set_query(self._schema, "content", [self.contents[file] for file in among])
            clauses.append((tantivy.Occur.Must, tantivy.Query.const_score_query(allowed, 0.0)))
        found = self._searcher.search(tantivy.Query.boolean_query(clauses), _HITS, count=False).hits
        numbers: Any = self._searcher.fast_field_values("number", [address for _score, address in found])
        best: dict[str, Hit] = {}
        for number in numbers:
            file = self._files[number]
            if among is None or file in among:
                best.setdefault(self.contents[file], Hit(file, self._starts[number], self._stops[number]))
        return list(best.values())

    def _add(self, writer: tantivy.IndexWriter, file: int, path: str, text: str) -> None:
        content = content_hash(text).hex()
        self.contents.append(content)
        if is_licence_file(path, any_language_of_path(path)):
            return
        for start, stop in stretches(text):
            document = tantivy.Document()
            document.add_text("names", " ".join(names_in(text[start:stop])))
            document.add_text("content", content)
            document.add_unsigned("number", len(self._files))
            writer.add_document(document)
            self._files.append(file)
            self._starts.append(start)
            self._stops.append(stop)

    def _is_in_few_stretches(self, name: str) -> bool:
        return 0 < self._searcher.doc_freq("names", name) <= _MOST_STRETCHES

    def _any_of(self, names: list[str]) -> tantivy.Query:
        terms = [tantivy.Query.term_query(self._schema, "names", name, "freq") for name in names]
        return tantivy.Query.boolean_query([(tantivy.Occur.Should, term) for term in terms])


def stretches(text: str) -> Iterator[tuple[int, int]]:
    """Runs of whole lines, apart from licence notices and any line that is too long."""
    text = with_newlines(text)
    start = starcoder_header_size(text)
    for notice_start, notice_stop in sorted(notices(text)):
        yield from _stretches_between(text, start, text.rfind("\n", 0, notice_start) + 1)
        start = max(start, _next_line(text, notice_stop - 1))
    yield from _stretches_between(text, start, len(text))


def _stretches_between(text: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
    while start < stop:
        blank_line = _BLANK_LINE.search(text, start + _SHORTEST, start + _LONGEST)
        if stop - start <= _LONGEST:
            end = stop
        elif blank_line:
            end = blank_line.end()
        else:
            end = text.rfind("\n", start, start + _LONGEST) + 1
        if end > start:
            yield start, end
            start = end
        else:
            start = _next_line(text, start)


def _next_line(text: str, offset: int) -> int:
    newline = text.find("\n", offset)
    return newline + 1 if newline >= 0 else len(text)
