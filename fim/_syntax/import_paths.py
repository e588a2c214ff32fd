"""A repository's paths, indexed so that resolving an import never scans them all. This loads no parser."""

import bisect
import functools
import posixpath
from collections import defaultdict
from collections.abc import Iterable

FOLDER_LIMIT = 8  # files that the import of a whole folder gives
_SUFFIX_LIMIT = 16  # parts of a path by which it can be found


class _NearestIndex:
    """Paths under lookup keys. Of those under one key, `find` gives the one closest to another path."""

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


class PathIndex:
    """The normalised paths of one repository. Each index is built when it is first needed."""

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
    def by_suffix(self) -> _NearestIndex:
        """The files by each ending of their paths, such as `c.h`, `b/c.h` and `a/b/c.h`."""
        index = _NearestIndex()
        for path in sorted(self._paths):
            index.add_by_suffixes(path.split("/"), path)
        return index

    @functools.cached_property
    def java_packages(self) -> _NearestIndex:
        return self._folders_by_suffix(".java")

    @functools.cached_property
    def csharp_namespaces(self) -> _NearestIndex:
        return self._folders_by_suffix(".cs")

    def _folders_by_suffix(self, extension: str) -> _NearestIndex:
        """Indexes folders, each with a final slash. A dot divides a folder's name, as in `Shop.Core/Models`."""
        index = _NearestIndex()
        for folder in self._folders_with(extension):
            index.add_by_suffixes(folder.replace(".", "/").split("/"), folder + "/")
        return index

    def _folders_with(self, extension: str) -> dict[str, list[str]]:
        if extension not in self._folders:
            folders = defaultdict(list)
            for path in sorted(self._paths):
                if path.endswith(extension) and not path.endswith(("_test.go", "-info.java")):
                    folders[posixpath.dirname(path)].append(path)
            self._folders[extension] = {folder: _imported_files(folder, files) for folder, files in folders.items()}
        return self._folders[extension]


def normal(path: str) -> str:
    """Returns the path with forward slashes, and no `.`, inner `..` or leading slash. The root is the empty string."""
    cleaned = posixpath.normpath(path.replace("\\", "/")).lstrip("/")
    return "" if cleaned == "." else cleaned


def join(*parts: str) -> str:
    return normal("/".join(part for part in parts if part))


def folders_above(path: str) -> list[str]:
    """Returns the folders that hold a path, from its own up to the root."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in reversed(range(len(parts)))]


def _imported_files(folder: str, files: list[str]) -> list[str]:
    namesake = join(folder, posixpath.basename(folder)) + "."
    return sorted(files, key=lambda path: not path.startswith(namesake))[:FOLDER_LIMIT]
