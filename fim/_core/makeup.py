"""What some output is made of: its size by language and by repository, and its largest files."""

import heapq
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from fim._core.documents import UNKNOWN_LANGUAGE, Document, Group

_NAMES_IN_A_UNIT = 1000  # the largest languages and repositories; the others are forgotten, so memory is bounded
_NAMES_IN_A_RUN = 50
_FILES = 10


class _File(NamedTuple):
    characters: int
    repo: str
    path: str
    size: int


class Makeup:
    """A size is in the output's own measure: tokens, or characters."""

    def __init__(self) -> None:
        self._total = 0
        self._languages: Counter[str] = Counter()
        self._repositories: Counter[str] = Counter()
        self._files: list[_File] = []  # a heap

    def add(self, document: Document | Group, size: int) -> None:
        """A repository's size is shared among its files by their characters."""
        if isinstance(document, Document):
            self._add(_File(len(document.text), document.repo, document.path, size), document.label)
            return
        repository = document.repository
        characters_left = sum(len(file.text) for file in repository.files)
        for file in repository.files:
            own = size * len(file.text) // max(characters_left, 1)
            self._add(_File(len(file.text), repository.name, file.path, own), file.language)
            size -= own
            characters_left -= len(file.text)

    def to_json(self, most_names: int = _NAMES_IN_A_UNIT) -> dict[str, Any]:
        return {
            "total": self._total,
            "languages": _largest(self._languages, most_names),
            "repositories": _largest(self._repositories, most_names),
            "largest_files": [file._asdict() for file in sorted(self._files, reverse=True)],
        }

    def include(self, other: dict[str, Any]) -> None:
        self._total += other["total"]
        self._languages.update(other["languages"])
        self._repositories.update(other["repositories"])
        for file in other["largest_files"]:
            self._offer(_File(**file))

    def _add(self, file: _File, language: str | None) -> None:
        self._total += file.size
        self._languages[language or UNKNOWN_LANGUAGE] += file.size
        if file.repo:
            self._repositories[file.repo] += file.size
        if file.path:
            self._offer(file)

    def _offer(self, file: _File) -> None:
        heapq.heappush(self._files, file)
        if len(self._files) > _FILES:
            heapq.heappop(self._files)


def merged(units: Iterable[dict[str, Any]]) -> dict[str, Any]:
    makeup = Makeup()
    for unit in units:
        makeup.include(unit)
    return makeup.to_json(_NAMES_IN_A_RUN)


def _largest(sizes: Counter[str], count: int) -> dict[str, int]:
    return {name: size for name, size in sizes.most_common(count) if size}
