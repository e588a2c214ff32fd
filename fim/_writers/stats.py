"""A run's statistics: flat counts that units add up, and their summary in the manifest."""

import heapq
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from fim._core.documents import UNKNOWN_LANGUAGE, VALIDATION, Document, Group
from fim._filters import FILTERS
from fim._packing.makers import OutputRow

# --- A run's statistics: flat counts that units add up, and their summary in the manifest.

_BY_SPLIT = ("documents", "characters", "rows", "tokens")
# docs/output.md explains each. Every filter adds its own.
_COUNTS = (
    *("documents", "repositories", "characters", "rows", "tokens", "padding", "fragments", "psm", "spm"),
    *("cut_examples", "dropped_tokens", "spelled_documents", "empty_documents", "surrogate_documents"),
    *("bad_records", "contaminated_documents", "binary_files", "undecodable_files"),
    *("ignored", "hidden", "links", "not_data", "repeated", "output_folders"),
    *("eval_files", "data_files", "other_splits"),
    *("normalised_documents", "header_documents", "pathless_examples"),
    *("further_examples", "edge_examples", "example_tokens"),
    *("duplicate_files", "held_out_copies"),
    *("unused_files", "spelled_pairs", "context_examples"),
    *(f"{VALIDATION}_{name}" for name in _BY_SPLIT),
)
_PIECES = ("prefix", "middle", "suffix")  # in the order of a mark's sizes
_MOST_BITS = 40


def count_rows(stats: Counter[str], rows: list[OutputRow]) -> None:
    """Adds the rows, and their examples by order, by kind of span, and by each piece's length in bits."""
    stats["rows"] += len(rows)
    stats["tokens"] += sum(len(row.content) for row in rows if not isinstance(row.content, str))
    marks = [mark for row in rows for mark in row.marks if not mark.began_earlier]
    stats.update(mark.order for mark in marks)
    for span, count in Counter(mark.span for mark in marks).items():
        stats[f"span_{span}"] += count
    for index, piece in enumerate(_PIECES):
        for bits, count in Counter(mark.sizes[index].bit_length() for mark in marks).items():
            stats[f"{piece}_{bits}"] += count


def with_split(stats: Counter[str], split: str) -> Counter[str]:
    """A task's counts. The validation split has some of its own, besides adding to the whole run's."""
    if split != VALIDATION:
        return stats
    return stats + Counter({f"{VALIDATION}_{name}": stats[name] for name in _BY_SPLIT})


def count_examples(counts: Counter[str]) -> int:
    return counts["psm"] + counts["spm"]


def summarise(counts: Counter[str]) -> dict[str, Any]:
    names = [*_COUNTS, *(kind.statistic for kind in FILTERS)]
    examples = count_examples(counts)
    return {
        **{name: counts[name] for name in names},
        "examples": examples,
        "fim_rate": (examples - counts["further_examples"]) / max(counts["fragments"], 1),
        # Each is a ratio of two counts that a unit has both or neither of, so that older receipts do not skew it.
        "edge_share": _share(counts["edge_examples"], counts["inner_examples"]),
        "token_share": _share(counts["example_tokens"], counts["plain_tokens"]),
        "psm_share": counts["psm"] / max(examples, 1),
        "spm_share": counts["spm"] / max(examples, 1),
        "spans": {name.removeprefix("span_"): counts[name] for name in sorted(counts) if name.startswith("span_")},
        "lengths": {piece: _histogram(counts, piece) for piece in _PIECES},
        "middle_lines": _histogram(counts, "lines"),
    }


def _share(count: int, others: int) -> float | None:
    """None where neither was counted."""
    return count / (count + others) if count + others else None


def _histogram(counts: Counter[str], piece: str) -> list[int]:
    bins = [counts[f"{piece}_{bits}"] for bits in range(_MOST_BITS)]
    while bins and bins[-1] == 0:
        bins.pop()
    return bins


# --- What some output is made of: its size by language and by repository, and its largest files.

_NAMES_IN_A_UNIT = 1000  # the largest languages and repositories; the others are forgotten, so memory is bounded
_NAMES_IN_A_RUN = 50
_FILES = 10


class _File(NamedTuple):
    characters: int
    repo: str
    path: str
    size: int


class Composition:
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
    makeup = Composition()
    for unit in units:
        makeup.include(unit)
    return makeup.to_json(_NAMES_IN_A_RUN)


def _largest(sizes: Counter[str], count: int) -> dict[str, int]:
    return {name: size for name, size in sizes.most_common(count) if size}
