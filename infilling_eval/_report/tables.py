"""The report as a table. Each format is one file here, and one line below."""

import csv
import hashlib
import io
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fim._base.overwriting import FileKind
from infilling_eval._benchmarks.protocols import EDIT_SIMILARITY, EXACT_MATCH
from infilling_eval._records import by_label
from infilling_eval._report.comparison import Change, Comparison, cautions, compare, generation_note
from infilling_eval._report.ranking import Ranking, entry_of, heading_of, marked_score
from infilling_eval._report.runs import Run, baseline_of, by_benchmark
from infilling_eval._score.metrics import LABELS, Interval, key_to

# --- What every format of table holds: one row for each run and benchmark.


class Format(NamedTuple):
    render: Callable[[Sequence[Run], Ranking | None], str]
    kind: FileKind  # what it may replace


class Row(NamedTuple):
    run: Run
    comparison: Comparison | None  # None for a benchmark's baseline
    warnings: list[str]
    note: str | None  # the same for all runs of a benchmark


def rows_of(runs: Sequence[Run]) -> list[Row]:
    rows = []
    for group in by_benchmark(runs):
        base = baseline_of(group)
        note = generation_note(group)
        for run in group:
            if run is base:
                rows.append(Row(run, None, list(cautions(base, [])), note))
            else:
                rows.append(Row(run, compare(base, run), list(cautions(base, [run])), note))
    return rows


def spelled_out(text: str) -> str:
    """With a Python escape for each character that does not print, so that it is one line and hides nothing."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


# --- A CSV table for programs and spreadsheets: scores are fractions, and are not rounded.

_FIRST = ("run", "benchmark", "step", "protocol", "tasks", "samples", "partial")
_RANKING = ("rank", "standing")
_LAST = ("base", "shared_tasks", "verdict", "warnings", "note")
# Some spreadsheets also start a cell after a semicolon.
_FORMULA = re.compile(r'^(?= *[-=+@])|(?<=;)(?=[ "]*[-=+@])')

_Cells = dict[str, object]


def _comma_separated_render(runs: Sequence[Run], ranking: Ranking | None) -> str:
    rows = rows_of(runs)
    scores = [_comma_separated_scores(row.run) for row in rows]
    differences = [_comma_separated_differences(row) for row in rows]
    for_editors = [_editor_scores(row.run) for row in rows]
    figures = dict.fromkeys(name for cells in (*scores, *differences, *for_editors) for name in cells)
    standings = _standings(ranking)
    text = io.StringIO()
    writer = csv.DictWriter(text, [*_FIRST, *figures, *_RANKING, *_LAST], lineterminator="\n")
    writer.writeheader()
    for row, its_scores, its_differences, its_editor_scores in zip(rows, scores, differences, for_editors, strict=True):
        cells = _facts(row) | its_scores | its_differences | its_editor_scores
        cells |= standings.get((row.run.title, row.run.name), {})
        writer.writerow({name: _inert(value) for name, value in cells.items()})
    return text.getvalue()


def _standings(ranking: Ranking | None) -> dict[tuple[str, str], _Cells]:
    """By the benchmark's title and the run's name."""
    if ranking is None:
        return {}
    return {
        (benchmark["title"], entry["run"]): {"rank": entry["rank"], "standing": entry["standing"]}
        for benchmark in ranking["benchmarks"]
        for entry in benchmark["entries"]
    }


def _facts(row: Row) -> _Cells:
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


def _comma_separated_scores(run: Run) -> _Cells:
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


def _comma_separated_differences(row: Row) -> _Cells:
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


def _inert(value: object) -> object:
    """An apostrophe keeps a spreadsheet from taking text for a formula. A number is not text."""
    return _FORMULA.sub("'", spelled_out(value)) if isinstance(value, str) else value


def _is_table(path: Path) -> bool:
    """CSV has no comments, so it is known by its columns."""
    try:
        with path.open(encoding="utf-8", newline="") as file:
            rows = csv.reader(file)
            header = tuple(next(rows))
            is_ours = header[: len(_FIRST)] == _FIRST and header[-len(_LAST) :] == _LAST
            return is_ours and all(len(row) == len(header) for row in rows)
    except (UnicodeDecodeError, csv.Error):
        return False


COMMA_SEPARATED_FORMAT = Format(_comma_separated_render, FileKind("a table of `fim-eval report`", _is_table))


# --- The cells and the remarks of a table for people to read.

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
        *_numeric_columns([_layout_scores(row.run) for row in rows]),
        *_numeric_columns([_layout_differences(row) for row in rows]),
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


def _layout_scores(run: Run) -> dict[str, str]:
    scores = run.scores
    if scores.pass_at_k:
        intervals = by_label(scores.intervals)
        return {name: _figure(value, intervals[name]) for name, value in by_label(scores.pass_at_k).items()}
    labels = run.tally.protocol.labels()
    return {labels[name]: _figure(value, scores.figure_intervals[name]) for name, value in scores.figures.items()}


def _layout_differences(row: Row) -> dict[str, str]:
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


# --- A first line that marks a table as ours and unedited. A document that it was pasted into does not pass for one.


class Seal(NamedTuple):
    comment: str  # in the format's syntax, with {} for the words

    def put_on(self, table: str) -> str:
        return self._line_for(table.encode()) + table

    def is_intact(self, path: Path) -> bool:
        first, newline, table = path.read_bytes().replace(b"\r\n", b"\n").partition(b"\n")
        return first + newline == self._line_for(table).encode()

    def _line_for(self, table: bytes) -> str:
        return self.comment.format(f"Written by fim-eval report, {hashlib.sha256(table).hexdigest()[:16]}") + "\n"


# --- LaTeX `tabular`s to `\input`, which need no package.

_LATEX_SEAL = Seal("% {}")
_SPECIALS = str.maketrans(
    {char: f"\\{char}" for char in "{}$&#_%"}
    | {char: f"{{{char}}}" for char in "[]*"}  # at the start of a row, \\ would take them as its own
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        # The default font encoding has other signs in these places.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)
_LIGATURE = re.compile(r"([-,])(?=\1)")


def _latex_render(runs: Sequence[Run], ranking: Ranking | None) -> str:
    return _LATEX_SEAL.put_on("\n\\bigskip\n".join(map(_latex_table, layouts_of(runs, ranking))))


def _latex_table(layout: Layout) -> str:
    columns, remarks = layout
    alignments = "".join("r" if column.is_numeric else "l" for column in columns)
    lines = [
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\hline",
        _latex_line(_latex_escaped(column.heading) for column in columns),
        r"\hline",
        *map(_latex_line, zip(*map(_cells, columns), strict=True)),
        r"\hline",
        r"\end{tabular}",
    ]
    for remark in remarks:
        lines += ["", rf"{{\footnotesize\noindent {_latex_escaped(remark)}\par}}"]
    return "\n".join(lines) + "\n"


def _cells(column: Column) -> list[str]:
    return [cell.replace("-", "$-$") if column.is_numeric else _latex_escaped(cell) for cell in column.cells]


def _latex_line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_escaped(text: str) -> str:
    return _LIGATURE.sub(r"\1\\kern0pt{}", spelled_out(text).translate(_SPECIALS))


LATEX_FORMAT = Format(_latex_render, FileKind("an unedited table of `fim-eval report`", _LATEX_SEAL.is_intact))


# --- A table in GitHub's Markdown.

_MARKDOWN_SEAL = Seal("<!-- {} -->")
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~$#]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # within a word, an underscore is no emphasis
    r"|:(?=\S)|(?<=www)\.|@(?!\d+$)",  # bare addresses and emoji
    re.IGNORECASE,
)


def _markdown_render(runs: Sequence[Run], ranking: Ranking | None) -> str:
    return _MARKDOWN_SEAL.put_on("".join(map(_markdown_table, layouts_of(runs, ranking))))


def _markdown_table(layout: Layout) -> str:
    columns, remarks = layout
    lines = [
        "",
        _markdown_line(_markdown_escaped(column.heading) for column in columns),
        _markdown_line("--:" if column.is_numeric else "---" for column in columns),
    ]
    lines += [
        _markdown_line(map(_markdown_escaped, cells))
        for cells in zip(*(column.cells for column in columns), strict=True)
    ]
    for remark in remarks:
        lines += ["", _markdown_escaped(remark)]
    return "\n".join(lines) + "\n"


def _markdown_line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _markdown_escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", spelled_out(text))


MARKDOWN_FORMAT = Format(_markdown_render, FileKind("an unedited table of `fim-eval report`", _MARKDOWN_SEAL.is_intact))


# --- The report as a table. Each format is one file here, and one line below.

TABLES: dict[str, Format] = {  # by the ending of the file's name
    "md": MARKDOWN_FORMAT,
    "markdown": MARKDOWN_FORMAT,
    "csv": COMMA_SEPARATED_FORMAT,
    "tex": LATEX_FORMAT,
}
