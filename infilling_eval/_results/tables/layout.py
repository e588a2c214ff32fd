"""The cells and the remarks of a table for people to read."""

from collections.abc import Sequence
from typing import NamedTuple

from infilling_eval._protocols.protocol import EXACT_MATCH
from infilling_eval._records import by_label
from infilling_eval._results.comparison import Change
from infilling_eval._results.ranking import Ranking, entry_of, heading_of, marked_score
from infilling_eval._results.runs import Run, by_benchmark
from infilling_eval._results.tables.rows import Row, rows_of
from infilling_eval._score.editor_figures import LABELS, key_to
from infilling_eval._score.metrics import Interval

_KEY = "Scores are percentages, with 95% intervals in parentheses."
_KEY_TO_DIFFERENCES = "A difference is in points, from its benchmark's baseline, over the tasks that both have."


class Column(NamedTuple):
    heading: str
    cells: list[str]
    is_numeric: bool  # if so, the cells hold none of the user's text


class Layout(NamedTuple):
    columns: list[Column]
    remarks: list[str]  # each starts with words of ours


def layouts_of(runs: Sequence[Run], ranking: Ranking | None) -> list[Layout]:
    """The ranking, if there is one, then the scores, then the editor's figures of the runs that have some."""
    layouts = [_ranking_layout(ranking)] if ranking else []
    layouts.append(_runs_layout(runs))
    measured = [run for group in by_benchmark(runs) for run in group if run.editor_scores]
    if measured:
        layouts.append(_editor_layout(measured))
    return layouts


def _ranking_layout(ranking: Ranking) -> Layout:
    names, benchmarks = ranking["runs"], ranking["benchmarks"]
    columns = [Column("Run", names, False)]
    for benchmark in benchmarks:
        cells = [marked_score(entry_of(benchmark, name), decimals=1) for name in names]
        columns.append(Column(heading_of(benchmark), cells, True))
    verdicts = [benchmark["verdict"] for benchmark in benchmarks if benchmark["verdict"]]
    return Layout(columns, [*verdicts, ranking["key"]])


def _runs_layout(runs: Sequence[Run]) -> Layout:
    rows = rows_of(runs)
    columns = [
        Column("Run", [row.run.name for row in rows], False),
        Column("Benchmark", [row.run.title for row in rows], False),
        Column("Protocol", [row.run.tally.protocol.name for row in rows], False),
        Column("Tasks", [_tasks(row.run) for row in rows], True),
        *_numeric_columns([_scores(row.run) for row in rows]),
        *_numeric_columns([_differences(row) for row in rows]),
    ]
    return Layout(columns, _remarks(rows))


def _editor_layout(runs: list[Run]) -> Layout:
    """A table of their own, since four more columns would push the scores off a printed page."""
    names = [name for name in LABELS if any(name in run.editor_scores for run in runs)]
    columns = [
        Column("Run", [run.name for run in runs], False),
        Column("Benchmark", [run.title for run in runs], False),
    ]
    for name in names:
        estimates = [run.editor_scores.get(name) for run in runs]
        cells = [_figure(estimate.value, estimate.interval) if estimate else "" for estimate in estimates]
        columns.append(Column(LABELS[name], cells, True))
    return Layout(columns, [f"{_KEY} {key_to(names)}"])


def _numeric_columns(rows: list[dict[str, str]]) -> list[Column]:
    headings = dict.fromkeys(heading for row in rows for heading in row)
    return [Column(heading, [row.get(heading, "") for row in rows], True) for heading in headings]


def _tasks(run: Run) -> str:
    return f"{run.scores.tasks:,}" + (" (partial)" if run.is_partial else "")


def _scores(run: Run) -> dict[str, str]:
    scores = run.scores
    if scores.pass_at_k:
        intervals = by_label(scores.intervals)
        return {name: _figure(value, intervals[name]) for name, value in by_label(scores.pass_at_k).items()}
    labels = run.tally.protocol.labels()
    return {labels[name]: _figure(value, scores.figure_intervals[name]) for name, value in scores.figures.items()}


def _differences(row: Row) -> dict[str, str]:
    if row.comparison is None:
        return {}
    if row.run.measure != EXACT_MATCH:
        return {"Difference in pass@1": _change(row.comparison)}
    return {
        "Difference in exact match": _change(row.comparison),
        "Difference in edit similarity": _change(row.comparison["edit_similarity"]),
    }


def _change(change: Change) -> str:
    return "" if change["difference"] is None else _figure(change["difference"], change["interval"], "+.1f")


def _figure(value: float, interval: Interval | None, style: str = ".1f") -> str:
    if interval is None:
        return f"{100 * value:{style}}"
    low, high = interval
    return f"{100 * value:{style}} ({100 * low:{style}} to {100 * high:{style}})"


def _remarks(rows: list[Row]) -> list[str]:
    verdicts = [
        f"On {row.run.title}, {found['run']} against {found['base']} (shared tasks: {found['tasks']:,}). "
        + found["verdict"]
        for row in rows
        if (found := row.comparison)
    ]
    warnings = [f"Warning on {row.run.title}: {warning}" for row in rows for warning in row.warnings]
    notes = [f"Note on {row.run.title}: {row.note}" for row in rows if row.note]
    key = f"{_KEY} {_KEY_TO_DIFFERENCES}" if verdicts else _KEY
    return list(dict.fromkeys([key, *warnings, *verdicts, *notes]))
