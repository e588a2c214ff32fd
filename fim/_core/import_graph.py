"""Which files of a repository import which, and the file order that puts imported files first."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fim._core.repositories import File, language_of_file
from fim._syntax.import_paths import PathIndex, normal
from fim._syntax.languages import language_named

_Graph = dict[int, set[int]]  # for each node, the nodes that it needs


class Link(NamedTuple):
    path: str  # the imported file: one of the graph's paths, and never the importing file
    start: int  # the import statement's place in the importing text, in characters
    stop: int


class ImportGraph:
    """Resolves imports from the paths of one repository alone, so it holds no text."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._as_given = {normal(path): path for path in sorted(paths) if normal(path)}
        self._paths = PathIndex(self._as_given)

    def links(self, path: str, text: str, language: str | None) -> list[Link]:
        """Returns the files that a file imports, in source order, with one link per statement that names them."""
        language = language_named(language)
        if language is None:
            return []
        own = normal(path)
        from fim._syntax.imports import find_imports  # here, so that `import fim` does not load tree-sitter

        imports = find_imports(own, text, language, self._paths)
        links = []
        for statement in imports:
            files = [file for file in dict.fromkeys(statement.files) if file != own]
            links += [Link(self._as_given[file], statement.start, statement.stop) for file in files]
        return links


def import_order(files: Sequence[File]) -> list[File]:
    """Returns the files with imported ones first. Paths settle ties and cycles, so the given order does not matter."""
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
    return [file for number in _dependencies_first(needs) for file in files_at[paths[number]]]


def _dependencies_first(needs: _Graph) -> list[int]:
    """Sorts the nodes topologically, lowest first on a tie. A cycle stays together, after all else that it needs."""
    leader_of = _component_leaders(needs)
    between: _Graph = {leader: set() for leader in leader_of.values()}
    within: dict[int, _Graph] = defaultdict(dict)
    for node, needed in needs.items():
        leader = leader_of[node]
        between[leader] |= {leader_of[other] for other in needed} - {leader}
        within[leader][node] = {other for other in needed if leader_of[other] == leader}
    return [node for leader in _lowest_ready_first(between) for node in _lowest_ready_first(within[leader])]


def _lowest_ready_first(needs: _Graph) -> list[int]:
    """Kahn's algorithm. Where no node is ready, the lowest that is left goes next."""
    needed_by = _reversed(needs)
    waiting = {node: len(needed) for node, needed in needs.items()}
    ready = sorted(node for node, count in waiting.items() if count == 0)
    highest_first = sorted(needs, reverse=True)
    order = []
    while waiting:
        node = heapq.heappop(ready) if ready else highest_first.pop()
        if node not in waiting:
            continue
        del waiting[node]
        order.append(node)
        for other in needed_by[node]:
            if other in waiting:
                waiting[other] -= 1
                if waiting[other] == 0:
                    heapq.heappush(ready, other)
    return order


def _component_leaders(needs: _Graph) -> dict[int, int]:
    """Maps each node to the lowest of its strongly connected component, by Kosaraju's algorithm."""
    seen: set[int] = set()
    finished = [node for start in needs for node in _finishing_order(start, needs, seen)]
    needed_by = _reversed(needs)
    seen = set()
    leader_of: dict[int, int] = {}
    for start in reversed(finished):
        component = _finishing_order(start, needed_by, seen)
        if component:
            leader_of.update(dict.fromkeys(component, min(component)))
    return leader_of


def _finishing_order(start: int, edges: _Graph, seen: set[int]) -> list[int]:
    """A depth-first search of the nodes that are not yet seen."""
    if start in seen:
        return []
    seen.add(start)
    order = []
    stack = [(start, iter(edges[start]))]
    while stack:
        node, others = stack[-1]
        other = next(others, None)
        if other is None:
            stack.pop()
            order.append(node)
        elif other not in seen:
            seen.add(other)
            stack.append((other, iter(edges[other])))
    return order


def _reversed(needs: _Graph) -> _Graph:
    needed_by: _Graph = {node: set() for node in needs}
    for node, needed in needs.items():
        for other in needed:
            needed_by[other].add(node)
    return needed_by
