"""Cross-file context: which other files a pair shows, and which part of each."""

import bisect
import functools
from collections.abc import Iterator

from fim._core.cutters.base import Cut
from fim._core.cutters.lines import line_starts
from fim._core.documents import Document, Siblings, content_hash
from fim._core.formatter import Formatter
from fim._core.import_graph import ImportGraph, Link
from fim._core.repository import File
from fim._pairs.lines import Lines
from fim._pairs.measure import Measure
from fim._pairs.options import PairOptions
from fim._pairs.search import Hit, index_of, names_in, stretches

_LINES_ABOVE, _LINES_BELOW = 20, 5  # that make the query
_MOST_QUERY_CHARACTERS = 2000  # on each side
_USUAL_EXCERPT = 160  # tokens
_SHORTEST_EXCERPT = 64  # that is worth adding to others
_MOST_CHARACTERS_A_TOKEN = 8  # that are looked at in filling some room
_PATH_FRAME = 4  # tokens, for a file token or a comment's marks, and line ends


class ContextFinder:
    """For the pairs of one repository."""

    def __init__(self, repository: Siblings, options: PairOptions, measure: Measure, formatter: Formatter) -> None:
        self.repository = repository
        self._options = options
        self._measure = measure
        self._formatter = formatter
        self._index = index_of(repository)
        self._text = functools.lru_cache(maxsize=32)(repository.text)
        self._numbers = {path: number for number, path in enumerate(repository.paths)}
        self._graph = ImportGraph(repository.paths) if options.context == "imports" else None
        self._document = Document("")
        self._content = ""
        self._links: list[Link] = []

    def open(self, document: Document) -> None:
        """The file that the next pairs are cut from."""
        self._document = document
        self._content = content_hash(document.text).hex()
        if self._graph:
            self._links = self._graph.links(document.path, document.text, document.language)

    def files(self, lines: Lines, cut: Cut, room: int) -> tuple[File, ...]:
        """They take at most `room` tokens, as each piece counts alone. The best comes last, nearest to the cursor."""
        document = self._document
        names = _names_near(lines, cut)
        hits = self._imported(names, cut) if self._graph else self._index.search(names, self._content)
        hits = [hit for hit in hits if self.repository.paths[hit.file] != document.path]
        room -= self._measure.count(f"{document.repo}\n{document.path}") + 2 * _PATH_FRAME
        files: dict[str, File] = {}
        for index, hit in enumerate(hits):
            if files and room < _SHORTEST_EXCERPT:
                break
            path = self.repository.paths[hit.file]
            text_room = room - self._measure.count(path) - _PATH_FRAME
            sharers = max(1, min(len(hits) - index, room // _USUAL_EXCERPT))
            text = self._excerpt(hit, text_room // sharers, text_room)
            if text.strip() and path not in files and not self._formatter.spelled_in(path + text):
                files[path] = File(path, text)
                room = text_room - self._measure.count(text)
        return tuple(reversed(files.values()))

    def _imported(self, names: list[str], cut: Cut) -> list[Hit]:
        """An import that the middle touches is not yet written. Files that match no name show their tops."""
        known = [link for link in self._links if link.stop < cut.start or link.start >= cut.stop]
        numbers = dict.fromkeys(self._numbers[link.path] for link in known)
        files = [file for file in numbers if self._index.contents[file] != self._content]
        if not files:
            return []
        hits = self._index.search(names, self._content, files)
        matched = {hit.file for hit in hits}
        for file in files:
            if len(hits) * _USUAL_EXCERPT > self._options.context_tokens:
                break
            top = None if file in matched else next(stretches(self._text(file)), None)
            if top:
                hits.append(Hit(file, *top))
        return hits

    def _excerpt(self, hit: Hit, share: int, room: int) -> str:
        """The whole file if it fits its share. Otherwise the hit, and what follows it within that share."""
        if room <= 0:
            return ""
        text = self._text(hit.file)
        if len(text) <= share * _MOST_CHARACTERS_A_TOKEN and self._measure.count(text) <= share:
            return text
        rest = text[hit.start : max(hit.stop, hit.start + share * _MOST_CHARACTERS_A_TOKEN)]
        starts = line_starts(rest, 0, len(rest))
        if hit.start + len(rest) < len(text) and not rest.endswith("\n"):
            starts.pop()  # that is no line's end
        tokens = self._measure.before(rest, starts)
        whole_hit = min(bisect.bisect_left(starts, hit.stop - hit.start), len(starts) - 1)
        limit = min(max(share, tokens[whole_hit]), room)
        return rest[: starts[bisect.bisect_right(tokens, limit) - 1]]


def _names_near(lines: Lines, cut: Cut) -> list[str]:
    """Only what an editor has: the text on either side of the middle. The nearest come first."""
    top = lines.starts[max(lines.line_at(cut.start) - _LINES_ABOVE, 0)]
    bottom = lines.starts[min(lines.line_at(cut.stop) + _LINES_BELOW + 1, lines.count)]
    above = names_in(lines.text[max(top, cut.start - _MOST_QUERY_CHARACTERS) : cut.start])
    below = names_in(lines.text[cut.stop : min(bottom, cut.stop + _MOST_QUERY_CHARACTERS)])
    return list(_interleaved(above[::-1], below))


def _interleaved(above: list[str], below: list[str]) -> Iterator[str]:
    """Three from above for each from below."""
    for index in range(max(len(above), len(below))):
        yield from above[3 * index : 3 * index + 3]
        yield from below[index : index + 1]
