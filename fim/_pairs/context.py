"""Cross-file context: which other files a pair shows, and which part of each, by imports or by BM25 search."""

import bisect
import functools
import itertools
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tantivy

from fim._base.text import lone_cr_to_lf
from fim._core.documents import Document, RepoFiles, content_hash
from fim._core.families import starcoder_header_size
from fim._core.import_graph import ImportGraph, Link
from fim._core.repositories import File
from fim._core.spans import Cut, line_starts
from fim._filters.near_duplicates import are_near_duplicates, is_licence_file, licence_notices, signature_of
from fim._pairs.lines import Lines, Measure
from fim._pairs.options import PairOptions
from fim._syntax.languages import any_language_of_path

_NAME = re.compile(r"[^\W\d]\w{2,63}")
_BLANK_LINE = re.compile(r"\n[ \t]*\n")
_SHORTEST, _LONGEST = 300, 700  # characters in a chunk; it ends at a blank line if there is one between these
_HITS = 10
_MAX_NAMES = 16  # in a query
# A name that is in more chunks tells little. Leaving it out bounds the cost of a query, in any repository.
_MAX_CHUNKS_PER_NAME = 300
_WRITER_BYTES = 2**29  # up to here an index is one segment; the memory is taken only as it is needed

_LINES_ABOVE, _LINES_BELOW = 20, 5  # that make the query
_MAX_QUERY_CHARACTERS = 1000  # on each side
_NEAREST_BELOW = 5  # names; with three times as many from above, they come before the rest
_USUAL_EXCERPT = 160  # tokens
_SHORTEST_EXCERPT = 64  # that is worth adding to others
_MAX_CHARACTERS_PER_TOKEN = 8  # that are looked at in filling some room
_PATH_FRAME = 6  # tokens, for a file token or a comment's marks, and line ends
_MAX_SHARE_OF_SPARE = 0.75  # so that a prefix is left


class Context(NamedTuple):
    files: tuple[File, ...] = ()
    size: int = 0  # in tokens, as each piece counts alone


class _Hit(NamedTuple):
    file: int  # its place among the repository's paths
    start: int
    stop: int


class _Excerpt(NamedTuple):
    text: str
    size: int


class ContextFinder:
    """Finds the context for the pairs of one repository.

    It never shows an excerpt that contains a control token's text, nor a copy or a near-copy of the file, which would
    hold the middle.
    """

    def __init__(
        self,
        repository: RepoFiles,
        options: PairOptions,
        measure: Measure,
        control_token_in: Callable[[str], str | None],
    ) -> None:
        self.repository = repository
        self._options = options
        self._measure = measure
        self._control_token_in = control_token_in
        self._index = index_of(repository)
        self._text = functools.lru_cache(maxsize=32)(repository.text)
        self._signature_of = functools.cache(lambda file: signature_of(self._text(file)))
        self._path_size = functools.cache(lambda path: measure.count(path) + _PATH_FRAME)
        self._numbers = {path: number for number, path in enumerate(repository.paths)}
        self._graph = ImportGraph(repository.paths) if options.context == "imports" else None
        self._document = Document("")
        self._signature = b""
        self._copies: set[str] = set()  # the content hashes of the file, and of the near-copies found so far
        self._links: list[Link] = []

    def open(self, document: Document) -> None:
        """Sets the file that the next pairs are cut from."""
        self._document = document
        self._signature = signature_of(document.text)
        self._copies = {content_hash(document.text).hex()}
        if self._graph:
            self._links = self._graph.links(document.path, document.text, document.language)

    def context(self, lines: Lines, cut: Cut, spare: int) -> Context:
        """Returns excerpts that take a part of the `spare` tokens. The best comes last, nearest to the cursor."""
        room = min(self._options.context_tokens, int(spare * _MAX_SHARE_OF_SPARE))
        document = self._document
        names = _names_near(lines, cut)
        hits = self._imported(names, cut) if self._graph else self._similar(names)
        hits = [hit for hit in hits if self.repository.paths[hit.file] != document.path]
        left = room - self._path_size(document.repo) - self._path_size(document.path)
        files: dict[str, File] = {}
        for index, hit in enumerate(hits):
            if files and left < _SHORTEST_EXCERPT:
                break
            path = self.repository.paths[hit.file]
            text_room = left - self._path_size(path)
            sharers = max(1, min(len(hits) - index, left // _USUAL_EXCERPT))
            text, size = self._excerpt(hit, text_room // sharers, text_room, may_be_cut=not files)
            if text.strip() and path not in files and not self._control_token_in(path + text):
                files[path] = File(path, text)
                left = text_room - size
        return Context(tuple(reversed(files.values())), room - left if files else 0)

    def _similar(self, names: list[str]) -> list[_Hit]:
        """Returns the best matches. Near-copies match best, so the search is repeated without those that it finds."""
        while True:
            hits = self._index.search(names, self._copies)
            copies = {self._index.contents[hit.file] for hit in hits if self._is_a_copy(hit.file)}
            if not copies:
                return hits
            self._copies |= copies

    def _is_a_copy(self, file: int) -> bool:
        return self._index.contents[file] in self._copies or are_near_duplicates(
            self._signature, self._signature_of(file)
        )

    def _imported(self, names: list[str], cut: Cut) -> list[_Hit]:
        """Returns a chunk of each imported file: its best match, or else its top.

        An import that the middle touches is not yet written, and does not count.
        """
        known = [link for link in self._links if link.stop < cut.start or link.start >= cut.stop]
        numbers = dict.fromkeys(self._numbers[link.path] for link in known)
        files = [file for file in numbers if not self._is_a_copy(file)]
        if not files:
            return []
        hits = self._index.search(names, self._copies, files)
        matched = {hit.file for hit in hits}
        for file in files:
            if len(hits) * _USUAL_EXCERPT > self._options.context_tokens:
                break
            top = None if file in matched else next(_chunks(self._text(file)), None)
            if top:
                hits.append(_Hit(file, *top))
        return hits

    def _excerpt(self, hit: _Hit, share: int, room: int, may_be_cut: bool) -> _Excerpt:
        """The whole file if it fits its share, and otherwise the hit. A generous share adds what follows the hit."""
        text = self._text(hit.file)
        if len(text) <= share * _MAX_CHARACTERS_PER_TOKEN:
            whole = self._counted(text[starcoder_header_size(text) :])
            if whole.size <= share:
                return whole
        own = self._counted(text[hit.start : hit.stop])
        if own.size > room:
            return self._lines_from(text, hit.start, room) if may_be_cut else _Excerpt("", 0)
        if share > 2 * _USUAL_EXCERPT and share > own.size:
            return max(own, self._lines_from(text, hit.start, share), key=lambda excerpt: excerpt.size)
        return own

    def _lines_from(self, text: str, start: int, room: int) -> _Excerpt:
        if room <= 0:
            return _Excerpt("", 0)
        rest = text[start : start + room * _MAX_CHARACTERS_PER_TOKEN]
        starts = line_starts(rest, 0, len(rest))
        if start + len(rest) < len(text) and not rest.endswith("\n"):
            starts.pop()  # that is no line's end
        tokens = self._measure.before(rest, starts)
        return self._counted(rest[: starts[bisect.bisect_left(tokens, room) - 1]])

    def _counted(self, text: str) -> _Excerpt:
        return _Excerpt(text, self._measure.count(text))


def _names_near(lines: Lines, cut: Cut) -> list[str]:
    """Returns the names on either side of the middle, the nearest first. An editor has no more than that."""
    top = lines.starts[max(lines.line_at(cut.start) - _LINES_ABOVE, 0)]
    bottom = lines.starts[min(lines.line_at(cut.stop) + _LINES_BELOW + 1, lines.count)]
    above = _names_in(lines.text[max(top, cut.start - _MAX_QUERY_CHARACTERS) : cut.start])[::-1]
    below = _names_in(lines.text[cut.stop : min(bottom, cut.stop + _MAX_QUERY_CHARACTERS)])
    return [
        *above[: 3 * _NEAREST_BELOW],
        *below[:_NEAREST_BELOW],
        *above[3 * _NEAREST_BELOW :],
        *below[_NEAREST_BELOW:],
    ]


@functools.lru_cache(maxsize=1)  # a repository's tasks come one after another
def index_of(repository: RepoFiles) -> "_SearchIndex":
    return _SearchIndex(repository)


class _SearchIndex:
    """A BM25 index of the chunks of one repository's files, by tantivy."""

    def __init__(self, repository: RepoFiles) -> None:
        builder = tantivy.SchemaBuilder()
        builder.add_text_field("names", tokenizer_name="whitespace", index_option="freq")
        builder.add_text_field("content", tokenizer_name="raw", index_option="basic")
        builder.add_unsigned_field("number", fast=True)
        self._schema = builder.build()
        self.contents: list[str] = []  # by file: a hash that its copies share
        self._files, self._starts, self._stops = array("q"), array("q"), array("q")  # by chunk
        index = tantivy.Index(self._schema)
        with index.writer(_WRITER_BYTES, num_threads=1) as writer:
            for file, path in enumerate(repository.paths):
                self._add(writer, file, path, repository.text(file))
        index.config_reader("manual")
        self._searcher = index.searcher()
        self._is_rare = functools.lru_cache(maxsize=2**16)(self._is_in_few_chunks)

    def search(
        self, names: Iterable[str], excluded_contents: Iterable[str], among: Sequence[int] | None = None
    ) -> list[_Hit]:
        """Returns the best chunk of each of a few files, the best first. The first `names` count most."""
        rare = list(itertools.islice(filter(self._is_rare, dict.fromkeys(names)), _MAX_NAMES))
        if not rare:
            return []
        unwanted = tantivy.Query.term_set_query(self._schema, "content", list(excluded_contents))
        clauses = [(tantivy.Occur.Must, self._any_of(rare)), (tantivy.Occur.MustNot, unwanted)]
        if among is not None:
            allowed = tantivy.Query.term_set_query(self._schema, "content", [self.contents[file] for file in among])
            clauses.append((tantivy.Occur.Must, tantivy.Query.const_score_query(allowed, 0.0)))
        found = self._searcher.search(tantivy.Query.boolean_query(clauses), _HITS, count=False).hits
        numbers: Any = self._searcher.fast_field_values("number", [address for _score, address in found])
        best: dict[str, _Hit] = {}
        for number in numbers:
            file = self._files[number]
            if among is None or file in among:
                best.setdefault(self.contents[file], _Hit(file, self._starts[number], self._stops[number]))
        return list(best.values())

    def _add(self, writer: tantivy.IndexWriter, file: int, path: str, text: str) -> None:
        content = content_hash(text).hex()
        self.contents.append(content)
        if is_licence_file(path, any_language_of_path(path)):
            return
        for start, stop in _chunks(text):
            document = tantivy.Document()
            document.add_text("names", " ".join(_names_in(text[start:stop])))
            document.add_text("content", content)
            document.add_unsigned("number", len(self._files))
            writer.add_document(document)
            self._files.append(file)
            self._starts.append(start)
            self._stops.append(stop)

    def _is_in_few_chunks(self, name: str) -> bool:
        return 0 < self._searcher.doc_freq("names", name) <= _MAX_CHUNKS_PER_NAME

    def _any_of(self, names: list[str]) -> tantivy.Query:
        terms = [tantivy.Query.term_query(self._schema, "names", name, "freq") for name in names]
        return tantivy.Query.boolean_query([(tantivy.Occur.Should, term) for term in terms])


def _names_in(text: str) -> list[str]:
    return _NAME.findall(text.lower())


def _chunks(text: str) -> Iterator[tuple[int, int]]:
    """Splits a text into runs of whole lines, leaving out licence notices and any line that is too long."""
    text = lone_cr_to_lf(text)
    start = starcoder_header_size(text)
    for notice_start, notice_stop in sorted(licence_notices(text)):
        yield from _chunks_between(text, start, text.rfind("\n", 0, notice_start) + 1)
        start = max(start, _next_line(text, notice_stop - 1))
    yield from _chunks_between(text, start, len(text))


def _chunks_between(text: str, start: int, stop: int) -> Iterator[tuple[int, int]]:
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
