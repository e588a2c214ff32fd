"""The paths of a repository, and their order by imports. This loads no parser."""

import bisect
import functools
import heapq
import posixpath
from collections import defaultdict
from collections.abc import Iterable

# --- The paths of one repository, indexed so that no search goes through them all.

FOLDER_LIMIT = 8  # files that the import of a whole folder gives
_SUFFIX_LIMIT = 16  # parts of a path by which it can be found


def normal(path: str) -> str:
    """With forward slashes, and no `.`, inner `..` or leading slash. The root is the empty string."""
    cleaned = posixpath.normpath(path.replace("\\", "/")).lstrip("/")
    return "" if cleaned == "." else cleaned


def join(*parts: str) -> str:
    return normal("/".join(part for part in parts if part))


def folders_above(path: str) -> list[str]:
    """From its own folder up to the root."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in reversed(range(len(parts)))]


class Nearest:
    """Paths filed under keys. Of those under one key, it finds one that shares the most folders with another path."""

    def __init__(self) -> None:
        self._paths: dict[str, list[str]] = defaultdict(list)

    def add(self, key: str, path: str) -> None:
        bisect.insort(self._paths[key], path)

    def add_by_suffixes(self, parts: list[str], path: str) -> None:
        for count in range(1, min(len(parts), _SUFFIX_LIMIT) + 1):
            self.add("/".join(parts[-count:]), path)

    def find(self, key: str, near: str) -> str | None:
        paths = self._paths.get(key, [])
        place = bisect.bisect_left(paths, near)
        neighbours = [path for path in paths[max(0, place - 1) : place + 2] if path != near]
        return max(neighbours, key=lambda path: posixpath.commonprefix([path, near]).count("/"), default=None)


class Paths:
    """It takes and gives normal paths. Each index is made when it is first needed."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._paths = set(paths)
        self._folders: dict[str, dict[str, list[str]]] = {}  # by extension

    def __contains__(self, path: str) -> bool:
        return path in self._paths

    def first(self, candidates: Iterable[str]) -> str | None:
        return next((path for path in candidates if path in self._paths), None)

    def in_folder(self, folder: str, extension: str) -> list[str]:
        """The files that importing a folder gives: one named as the folder is, then the first by path."""
        return self._folders_with(extension).get(folder, [])

    @functools.cached_property
    def by_suffix(self) -> Nearest:
        """Files, under `c.h`, `b/c.h` and `a/b/c.h`."""
        index = Nearest()
        for path in sorted(self._paths):
            index.add_by_suffixes(path.split("/"), path)
        return index

    @functools.cached_property
    def java_packages(self) -> Nearest:
        return self._folders_by_suffix(".java")

    @functools.cached_property
    def csharp_namespaces(self) -> Nearest:
        return self._folders_by_suffix(".cs")

    def _folders_by_suffix(self, extension: str) -> Nearest:
        """Folders, each with a final slash. A dot in a folder's name divides it, as in `Shop.Core/Models`."""
        index = Nearest()
        for folder in self._folders_with(extension):
            index.add_by_suffixes(folder.replace(".", "/").split("/"), folder + "/")
        return index

    def _folders_with(self, extension: str) -> dict[str, list[str]]:
        if extension not in self._folders:
            folders = defaultdict(list)
            for path in sorted(self._paths):
                if path.endswith(extension) and not path.endswith(("_test.go", "-info.java")):
                    folders[posixpath.dirname(path)].append(path)
            self._folders[extension] = {folder: _foremost(folder, files) for folder, files in folders.items()}
        return self._folders[extension]


def _foremost(folder: str, files: list[str]) -> list[str]:
    namesake = join(folder, posixpath.basename(folder)) + "."
    return sorted(files, key=lambda path: not path.startswith(namesake))[:FOLDER_LIMIT]


# --- Ordering a graph so that what is needed comes first. Its nodes are numbers, and the lowest wins a tie.

Needs = dict[int, set[int]]


def needed_first(needs: Needs) -> list[int]:
    """The nodes of a cycle stay together, after all else that they need."""
    leader_of = _leaders(needs)
    between: Needs = {leader: set() for leader in leader_of.values()}
    within: dict[int, Needs] = defaultdict(dict)
    for node, needed in needs.items():
        leader = leader_of[node]
        between[leader] |= {leader_of[other] for other in needed} - {leader}
        within[leader][node] = {other for other in needed if leader_of[other] == leader}
    return [node for leader in _lowest_ready_first(between) for node in _lowest_ready_first(within[leader])]


def _lowest_ready_first(needs: Needs) -> list[int]:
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


def _leaders(needs: Needs) -> dict[int, int]:
    """For each node, the lowest of its strongly connected component, by Kosaraju's algorithm."""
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


def _finishing_order(start: int, edges: Needs, seen: set[int]) -> list[int]:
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


def _reversed(needs: Needs) -> Needs:
    needed_by: Needs = {node: set() for node in needs}
    for node, needed in needs.items():
        for other in needed:
            needed_by[other].add(node)
    return needed_by
