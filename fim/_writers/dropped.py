"""What a run left out, in words."""

from collections.abc import Mapping
from typing import Any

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
    "spelled_pairs": "pairs that spell a sentinel",
}


def dropped(stats: Mapping[str, Any], further: Mapping[str, str] | None = None) -> str:
    """`further` describes the caller's own statistics."""
    from fim._filters import FILTERS  # here, so that `--help` loads no heavy library

    descriptions = _LEFT_OUT | {kind.statistic: kind.description for kind in FILTERS} | dict(further or {})
    counts = [f"{stats[name]:,} {description}" for name, description in descriptions.items() if stats.get(name)]
    return ", ".join(counts) or "nothing"
