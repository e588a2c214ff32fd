"""Which files of a repository import which."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fim._core.repository import File, language_of_file
from fim._syntax.imports.order import needed_first
from fim._syntax.imports.paths import Paths, normal
from fim._syntax.languages import language_named


class Link(NamedTuple):
    path: str  # the imported file: one of the graph's paths, and never the importing file
    start: int  # the import statement's place in the importing text, in characters
    stop: int


class ImportGraph:
    """Resolves imports from the paths of one repository alone, so it holds no text."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._as_given = {normal(path): path for path in sorted(paths) if normal(path)}
        self._paths = Paths(self._as_given)

    def links(self, path: str, text: str, language: str | None) -> list[Link]:
        """In source order. A file that several statements import has a link for each."""
        language = language_named(language)
        if language is None:
            return []
        own = normal(path)
        from fim._syntax.imports.links import find_imports  # here, so that `import fim` does not load tree-sitter

        imports = find_imports(own, text, language, self._paths)
        links = []
        for statement in imports:
            files = [file for file in dict.fromkeys(statement.files) if file != own]
            links += [Link(self._as_given[file], statement.start, statement.stop) for file in files]
        return links


def import_order(files: Sequence[File]) -> list[File]:
    """Imported files first. Ties and cycles are settled by path, so the given order does not matter."""
    files_at: dict[str, list[File]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (file.path, file.text, file.language or "")):
        files_at[file.path].append(file)
    paths = list(files_at)
    rank = {path: number for number, path in enumerate(paths)}
    graph = ImportGraph(paths)
    needs: dict[int, set[int]] = {number: set() for number in rank.values()}
    for file in files:
        language = language_of_file(file)
        needs[rank[file.path]].update(rank[link.path] for link in graph.links(file.path, file.text, language))
    return [file for number in needed_first(needs) for file in files_at[paths[number]]]
