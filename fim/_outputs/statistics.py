"""A run's statistics: flat counts that units add up, and their summary in the manifest."""

from collections import Counter
from typing import Any

from fim._core.documents import VALIDATION
from fim._inputs.filters import FILTERS
from fim._packing.makers import OutputRow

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
