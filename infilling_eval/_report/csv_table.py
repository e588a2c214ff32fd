"""The report as CSV, for programs and spreadsheets: scores are fractions, and are not rounded."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from fim._base.overwriting import FileKind
from infilling_eval._benchmarks.protocols import EDIT_SIMILARITY
from infilling_eval._records import by_label
from infilling_eval._report.ranking import Ranking
from infilling_eval._report.runs import Run
from infilling_eval._report.tables import ReportFormat, RunRow, rows_of, spelled_out
from infilling_eval._score.metrics import Interval

_FIRST = ("run", "benchmark", "step", "protocol", "tasks", "samples", "partial")
_RANKING = ("rank", "standing")
_LAST = ("base", "shared_tasks", "verdict", "warnings", "note")
# Some spreadsheets also start a cell after a semicolon.
_FORMULA = re.compile(r'^(?= *[-=+@])|(?<=;)(?=[ "]*[-=+@])')

_Cells = dict[str, object]


def _render(runs: Sequence[Run], ranking: Ranking | None) -> str:
    rows = rows_of(runs)
    scores = [_scores(row.run) for row in rows]
    differences = [_differences(row) for row in rows]
    for_editors = [_editor_scores(row.run) for row in rows]
    figures = dict.fromkeys(name for cells in (*scores, *differences, *for_editors) for name in cells)
    standings = _standings(ranking)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_FIRST, *figures, *_RANKING, *_LAST], lineterminator="\n")
    writer.writeheader()
    for row, its_scores, its_differences, its_editor_scores in zip(rows, scores, differences, for_editors, strict=True):
        cells = _facts(row) | its_scores | its_differences | its_editor_scores
        cells |= standings.get((row.run.title, row.run.name), {})
        writer.writerow({name: _escape_formula(value) for name, value in cells.items()})
    return text.getvalue()


def _standings(ranking: Ranking | None) -> dict[tuple[str, str], _Cells]:
    """Returns each run's rank and standing, by the benchmark's title and the run's name."""
    if ranking is None:
        return {}
    return {
        (benchmark["title"], entry["run"]): {"rank": entry["rank"], "standing": entry["standing"]}
        for benchmark in ranking["benchmarks"]
        for entry in benchmark["entries"]
    }


def _facts(row: RunRow) -> _Cells:
    run, comparison = row.run, row.comparison
    cells: _Cells = {
        "run": run.name,
        "benchmark": run.title,
        "step": run.step,
        "protocol": run.tally.protocol.name,
        "tasks": run.scores.tasks,
        "samples": run.scores.samples,
        "partial": "true" if run.is_partial else "false",
        "warnings": " ".join(row.warnings),
        "note": row.note,
    }
    if comparison:
        cells |= {"base": comparison["base"], "shared_tasks": comparison["tasks"], "verdict": comparison["verdict"]}
    return cells


def _scores(run: Run) -> _Cells:
    intervals = by_label(run.scores.intervals) | run.scores.figure_intervals
    cells: _Cells = {}
    for name, value in (by_label(run.scores.pass_at_k) | run.scores.figures).items():
        cells |= _with_interval(name, value, intervals[name])
    return cells


def _editor_scores(run: Run) -> _Cells:
    cells: _Cells = {}
    for name, estimate in run.editor_scores.items():
        cells |= _with_interval(name, estimate.value, estimate.interval)
    return cells


def _differences(row: RunRow) -> _Cells:
    if row.comparison is None:
        return {}
    cells = _with_interval(f"{row.run.measure}_difference", row.comparison["difference"], row.comparison["interval"])
    similarity = row.comparison.get("edit_similarity")
    if similarity:
        cells |= _with_interval(f"{EDIT_SIMILARITY}_difference", similarity["difference"], similarity["interval"])
    return cells


def _with_interval(name: str, value: float | None, interval: Interval | None) -> _Cells:
    low, high = interval or (None, None)
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _escape_formula(value: object) -> object:
    """Adds an apostrophe wherever a spreadsheet would take text for a formula. A number is not text."""
    return _FORMULA.sub("'", spelled_out(value)) if isinstance(value, str) else value


def _is_table(path: Path) -> bool:
    """Returns whether a file is a table of ours. CSV has no comments, so it is known by its columns."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = csv.reader(file)
            header = tuple(next(rows))
            is_ours = header[: len(_FIRST)] == _FIRST and header[-len(_LAST) :] == _LAST
            return is_ours and all(len(row) == len(header) for row in rows)
    except (UnicodeDecodeError, csv.Error):
        return False


CSV_FORMAT = ReportFormat(_render, FileKind("a table of `fim-eval report`", _is_table))
