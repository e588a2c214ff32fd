"""A run's statistics: flat counts that units add up, and their summary in the manifest."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from fim._core.documents import UNKNOWN_LANGUAGE, VALIDATION, Document, RepositoryDocument
from fim._filters import FILTERS
from fim._packing.makers import OutputRow
from fim._packing.rows import DOCUMENT_SIZE
from fim._writers.records import Composition, Counts, FileSize

_BY_SPLIT = ("documents", "characters", "rows", "tokens", "padding")
_PIECES = ("prefix", "middle", "suffix")  # in the order of a mark's sizes
_MOST_BITS = 40
_NAMES_IN_A_UNIT = 1000  # the largest languages and repositories; the others are forgotten, so memory is bounded
_NAMES_IN_A_RUN = 50
_LARGEST_FILES = 10
_LEFT_OUT = {
    "dropped_tokens": "tokens trimmed",
    "empty_documents": "null or empty documents",
    "bad_records": "bad records",
    "binary_files": "binary files",
    "undecodable_files": "files in an unknown encoding",
    "ignored": "git-ignored paths",
    "links": "symbolic links",
    "not_data": "files that are not data",
    "output_folders": "output folders of other runs",
    "eval_files": "files that fim-eval wrote",
    "data_files": "data files in a source tree",
    "other_splits": "files of held-out splits",
    "repeated": "repeats of an input file",
    "duplicate_files": "duplicates",
    "held_out_copies": "copies or near-copies of held-out files",
    "unused_files": "files that gave no pair",
    "spelled_pairs": "pairs that contain a sentinel's text",
}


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
    """Returns a task's counts. The validation split has some of its own, besides adding to the whole run's."""
    if split != VALIDATION:
        return stats
    return stats + Counter({f"{VALIDATION}_{name}": stats[name] for name in _BY_SPLIT})


def count_examples(counts: Counter[str]) -> int:
    return counts["psm"] + counts["spm"]


def summarise(counts: Counter[str]) -> dict[str, Any]:
    """Returns the manifest's `stats`: the fields of `Stats`, and each filter's count."""
    names = [*Counts.__struct_fields__, *(kind.statistic for kind in FILTERS)]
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


def dropped(stats: Mapping[str, Any], further: Mapping[str, str] | None = None) -> str:
    """Returns what a run left out, in words. `further` describes the caller's own statistics."""
    descriptions = _LEFT_OUT | {kind.statistic: kind.description for kind in FILTERS} | dict(further or {})
    counts = [f"{stats[name]:,} {description}" for name, description in descriptions.items() if stats.get(name)]
    return ", ".join(counts) or "nothing"


def _share(count: int, others: int) -> float | None:
    """Returns the share that `count` has of both, or None where neither was counted."""
    return count / (count + others) if count + others else None


def _histogram(counts: Counter[str], piece: str) -> list[int]:
    bins = [counts[f"{piece}_{bits}"] for bits in range(_MOST_BITS)]
    while bins and bins[-1] == 0:
        bins.pop()
    return bins


class CompositionCounter:
    """Adds up some output's size by language and by repository, and keeps its largest files."""

    def __init__(self) -> None:
        self._total = 0
        self._languages: Counter[str] = Counter()
        self._repositories: Counter[str] = Counter()
        self._files: list[FileSize] = []  # a heap

    def counted(
        self, documents: Iterable[Document | RepositoryDocument], stats: Counter[str]
    ) -> Iterator[Document | RepositoryDocument]:
        """Passes documents to a row maker, and counts each once the maker has reported its size in `stats`."""
        for document in documents:
            yield document
            self._add_document(document, stats.pop(DOCUMENT_SIZE, 0))

    def _add_document(self, document: Document | RepositoryDocument, size: int) -> None:
        """Counts a document. A repository's size is shared among its files by their characters."""
        if isinstance(document, Document):
            self._add(FileSize(len(document.text), document.repo, document.path, size), document.label)
            return
        repository = document.repository
        characters_left = sum(len(file.text) for file in repository.files)
        for file in repository.files:
            own = size * len(file.text) // max(characters_left, 1)
            self._add(FileSize(len(file.text), repository.name, file.path, own), file.language)
            size -= own
            characters_left -= len(file.text)

    def result(self, most_names: int = _NAMES_IN_A_UNIT) -> Composition:
        languages, repositories = _largest(self._languages, most_names), _largest(self._repositories, most_names)
        return Composition(self._total, languages, repositories, sorted(self._files, reverse=True))

    def include(self, other: Composition) -> None:
        self._total += other.total
        self._languages.update(other.languages)
        self._repositories.update(other.repositories)
        for file in other.largest_files:
            self._offer(file)

    def _add(self, file: FileSize, language: str | None) -> None:
        self._total += file.size
        self._languages[language or UNKNOWN_LANGUAGE] += file.size
        if file.repo:
            self._repositories[file.repo] += file.size
        if file.path:
            self._offer(file)

    def _offer(self, file: FileSize) -> None:
        heapq.heappush(self._files, file)
        if len(self._files) > _LARGEST_FILES:
            heapq.heappop(self._files)


def merged_composition(units: Sequence[Composition | None]) -> Composition | None:
    """Returns the run's composition, or None where an earlier release wrote a unit without one."""
    counter = CompositionCounter()
    for unit in units:
        if unit is None:
            return None
        counter.include(unit)
    return counter.result(_NAMES_IN_A_RUN)


def _largest(sizes: Counter[str], count: int) -> dict[str, int]:
    return {name: size for name, size in sizes.most_common(count) if size}
