"""The summary that is saved beside a results file."""

import json
from pathlib import Path
from typing import Any

from fim._base.files import checksum, write_json
from infilling_eval._records import SUMMARY_FORMAT, Report


def write_summary(results: Path, report: Report) -> None:
    write_json(summary_path(results), report.to_dict() | {"results_sha256": checksum(results)})


def read_summary(results: Path) -> dict[str, Any]:
    """Empty where none was saved with these very results."""
    path = summary_path(results)
    try:
        stored = dict(json.loads(path.read_bytes()))
        is_of_these_results = stored["results_sha256"] == checksum(results)
    except (OSError, ValueError, TypeError, KeyError):
        return {}
    summary = SUMMARY_FORMAT.upgrade(stored, path)
    return summary if is_of_these_results else {}


def is_summary(path: Path) -> bool:
    try:
        return "results_sha256" in dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        return False


def summary_path(results: Path) -> Path:
    return results.with_name(results.name.removesuffix(".jsonl") + ".summary.json")
