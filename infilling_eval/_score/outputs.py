"""The files that a scoring run writes, which are the results and their summary, and what they may replace."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from fim._base.errors import FimError
from fim._base.files import checksum, write_json
from fim._base.jsonl import write_records
from fim._base.overwriting import FileKind, holds_only, is_same_file, refuse_to_replace
from fim._base.records import Record
from fim._base.stored import type_error_in
from infilling_eval._records import SUMMARY_FORMAT, Report
from infilling_eval._score.journal import journal_path

_JOURNAL_START = re.compile(rb'[\n\0]*(\["[0-9a-f]{32}"|\[?"?[0-9a-f]{0,32}\Z)')  # a kill may have cut it off
_FORMAT = re.compile(
    r"[ct]sv|xlsx?|ods|parquet|jsonl?|ndjson|html?|xml|ya?ml|toml|md|markdown|rst|tex|txt|pdf|docx?|ipynb|py"
    r"|png|jpe?g|svg|gz|bz2|xz|zstd?|zip"
)
_SUITS_JSON_LINES = (None, "jsonl", "ndjson", "json", "txt")


class _Settings(Struct):
    problems: str | None
    postprocess: list[str]
    # A score by text has none of these.
    k: list[Annotated[int, Meta(ge=1)]] | UnsetType = UNSET
    timeout: float | str | UnsetType = UNSET
    isolation: str | UnsetType = UNSET


class _Summary(Struct):
    """The fields of a summary that its readers rely on."""

    benchmark_sha256: str
    settings: _Settings
    python: str
    protocol: str | UnsetType = UNSET
    left_out: dict[str, list[str]] | UnsetType = UNSET


class Destination:
    """Where a run's rows go: a file, a pipe or nowhere."""

    def __init__(self, output: Path | None) -> None:
        self.results_file = output if output and _is_a_regular_file(output) else None  # it has files beside it
        self._output = output

    def write(self, rows: Iterable[Record]) -> None:
        if self._output:
            write_records(self._output, rows)
            return
        for _row in rows:
            pass  # making a row is what counts it


def check_outputs(results: Path, samples: object, problems: str | None) -> None:
    """Refuses outputs that would replace an input, or a file of another kind.

    Results may be scored again in place, since every field of every sample is kept.
    """
    is_in_place = is_same_file(results, samples) and results.is_file() and _is_results(results)
    refuse_to_replace(results, _RESULTS, [problems] if is_in_place else [problems, samples])
    if _is_a_regular_file(results):
        refuse_to_replace(_summary_path(results), _SUMMARY, [problems, samples, results])
        refuse_to_replace(journal_path(results), _JOURNAL, [problems, samples, results])


def misleading_name(results: Path) -> list[str]:
    """Returns a warning if the name promises a format that the results are not in."""
    is_gzipped = named_format(results) == "gz"
    promised = named_format(Path(results.stem) if is_gzipped else results)
    if promised in _SUITS_JSON_LINES:
        return []
    written = "gzipped" if is_gzipped else "plain"
    remedy = "End -o in .jsonl, or in .jsonl.gz to compress it."
    if promised in ("html", "htm"):
        remedy = "End -o in .jsonl, and make a page of it with `fim-eval report`."
    return [f"{results} holds {written} JSON Lines, though its name says .{promised}. {remedy}"]


def named_format(path: Path) -> str | None:
    """Returns the name's ending, if that is a well-known format's."""
    ending = path.suffix.lower().removeprefix(".")
    return ending if _FORMAT.fullmatch(ending) else None


def write_summary(results: Path, report: Report) -> None:
    write_json(_summary_path(results), report.to_dict() | {"results_sha256": checksum(results)})


def read_summary(results: Path) -> dict[str, Any]:
    """Returns the summary that was saved with these very results, or an empty dict."""
    path = _summary_path(results)
    try:
        stored = dict(json.loads(path.read_bytes()))
        is_of_these_results = stored["results_sha256"] == checksum(results)
    except (OSError, ValueError, TypeError, KeyError, RecursionError):
        return {}
    summary = SUMMARY_FORMAT.upgrade(stored, path)
    if not is_of_these_results:
        return {}
    cause = type_error_in(summary, _Summary)
    if cause:
        raise FimError(f"{path} is damaged ({cause}). Delete it, or score the samples again.")
    return summary


def _is_summary(path: Path) -> bool:
    try:
        return "results_sha256" in dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        return False


def _summary_path(results: Path) -> Path:
    return results.with_name(results.name.removesuffix(".jsonl") + ".summary.json")


def _is_a_regular_file(results: Path) -> bool:
    """Returns False for a pipe or a device, which gets the results with no journal or summary beside it."""
    return results.is_file() or not results.exists()


def _is_results(path: Path) -> bool:
    return holds_only(path, _is_scored)


def _is_scored(record: Record) -> bool:
    has_score = isinstance(record.get("passed"), bool) or isinstance(record.get("exact_match"), bool)
    return "task_id" in record and "completion" in record and has_score


def _is_journal(path: Path) -> bool:
    with path.open("rb") as file:
        return _JOURNAL_START.match(file.read(4096)) is not None


_RESULTS = FileKind("a results file", _is_results)
_SUMMARY = FileKind("a summary of results", _is_summary)
_JOURNAL = FileKind("a journal of verdicts", _is_journal)
