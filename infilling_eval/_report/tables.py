"""The report as tables for people to read, in GitHub's Markdown or LaTeX, and the rows that CSV shares."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from fim._base.overwriting import FileKind
from infilling_eval._benchmarks.protocols import EXACT_MATCH
from infilling_eval._records import by_label
from infilling_eval._report.comparison import Change, Comparison, compare, comparison_warnings, generation_note
from infilling_eval._report.ranking import Ranking, entry_of, heading_of, marked_score
from infilling_eval._report.runs import Run, baseline_of, by_benchmark
from infilling_eval._score.metrics import LABELS, Interval, key_to

_KEY = "Scores are percentages, with 95% intervals in parentheses."
_KEY_TO_DIFFERENCES = "A difference is in points, from its benchmark's baseline, over the tasks that both have."
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~$#]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # within a word, an underscore is no emphasis
    r"|:(?=\S)|(?<=www)\.|@(?!\d+$)",  # bare addresses and emoji
    re.IGNORECASE,
)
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


class ReportFormat(NamedTuple):
    render: Callable[[Sequence[Run], Ranking | None], str]
    kind: FileKind  # what it may replace


class RunRow(NamedTuple):
    run: Run
    comparison: Comparison | None  # None for a benchmark's baseline
    warnings: list[str]
    note: str | None  # the same for all runs of a benchmark


class _Column(NamedTuple):
    heading: str
    cells: list[str]
    is_numeric: bool  # if so, the cells hold none of the user's text


class _Table(NamedTuple):
    columns: list[_Column]
    remarks: list[str]  # each starts with words of ours


class _ChecksumLine(NamedTuple):
    """A first line that marks a table as ours and unedited. A document that it was pasted into fails the check."""

    comment: str  # in the format's syntax, with {} for the words

    def add_to(self, table: str) -> str:
        return self._line_for(table.encode()) + table

    def is_intact(self, path: Path) -> bool:
        first, newline, table = path.read_bytes().replace(b"\r\n", b"\n").partition(b"\n")
        return first + newline == self._line_for(table).encode()

    def _line_for(self, table: bytes) -> str:
        return self.comment.format(f"Written by fim-eval report, {hashlib.sha256(table).hexdigest()[:16]}") + "\n"


_LATEX_CHECKSUM = _ChecksumLine("% {}")

_MARKDOWN_CHECKSUM = _ChecksumLine("<!-- {} -->")


def rows_of(runs: Sequence[Run]) -> list[RunRow]:
    """Returns what every format of table holds: one row per run and benchmark."""
    rows = []
    for group in by_benchmark(runs):
        base = baseline_of(group)
        note = generation_note(group)
        for run in group:
            if run is base:
                rows.append(RunRow(run, None, list(comparison_warnings(base, [])), note))
            else:
                rows.append(RunRow(run, compare(base, run), list(comparison_warnings(base, [run])), note))
    return rows


def spelled_out(text: str) -> str:
    """Escapes each character that does not print, as Python does, so that the text is one line and hides nothing."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def _tables_of(runs: Sequence[Run], ranking: Ranking | None) -> list[_Table]:
    """The ranking, if there is one, then the scores, then the editor's figures of the runs that have some."""
    tables = [_ranking_table(ranking)] if ranking else []
    tables.append(_runs_table(runs))
    measured = [run for group in by_benchmark(runs) for run in group if run.editor_scores]
    if measured:
        tables.append(_editor_table(measured))
    return tables


def _ranking_table(ranking: Ranking) -> _Table:
    names, benchmarks = ranking["runs"], ranking["benchmarks"]
    columns = [_Column("Run", names, False)]
    for benchmark in benchmarks:
        cells = [marked_score(entry_of(benchmark, name), decimals=1) for name in names]
        columns.append(_Column(heading_of(benchmark), cells, True))
    verdicts = [benchmark["verdict"] for benchmark in benchmarks if benchmark["verdict"]]
    return _Table(columns, [*verdicts, ranking["key"]])


def _runs_table(runs: Sequence[Run]) -> _Table:
    rows = rows_of(runs)
    columns = [
        _Column("Run", [row.run.name for row in rows], False),
        _Column("Benchmark", [row.run.title for row in rows], False),
        _Column("Protocol", [row.run.tally.protocol.name for row in rows], False),
        _Column("Tasks", [_tasks(row.run) for row in rows], True),
        *_numeric_columns([_score_cells(row.run) for row in rows]),
        *_numeric_columns([_difference_cells(row) for row in rows]),
    ]
    return _Table(columns, _remarks(rows))


def _editor_table(runs: list[Run]) -> _Table:
    """Returns the editor's figures apart, since four more columns would push the scores off a printed page."""
    names = [name for name in LABELS if any(name in run.editor_scores for run in runs)]
    columns = [
        _Column("Run", [run.name for run in runs], False),
        _Column("Benchmark", [run.title for run in runs], False),
    ]
    for name in names:
        estimates = [run.editor_scores.get(name) for run in runs]
        cells = [_figure(estimate.value, estimate.interval) if estimate else "" for estimate in estimates]
        columns.append(_Column(LABELS[name], cells, True))
    return _Table(columns, [f"{_KEY} {key_to(names)}"])


def _numeric_columns(rows: list[dict[str, str]]) -> list[_Column]:
    headings = dict.fromkeys(heading for row in rows for heading in row)
    return [_Column(heading, [row.get(heading, "") for row in rows], True) for heading in headings]


def _tasks(run: Run) -> str:
    return f"{run.scores.tasks:,}" + (" (partial)" if run.is_partial else "")


def _score_cells(run: Run) -> dict[str, str]:
    scores = run.scores
    if scores.pass_at_k:
        intervals = by_label(scores.intervals)
        return {name: _figure(value, intervals[name]) for name, value in by_label(scores.pass_at_k).items()}
    labels = run.tally.protocol.labels()
    return {labels[name]: _figure(value, scores.figure_intervals[name]) for name, value in scores.figures.items()}


def _difference_cells(row: RunRow) -> dict[str, str]:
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


def _remarks(rows: list[RunRow]) -> list[str]:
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


def _render_markdown(runs: Sequence[Run], ranking: Ranking | None) -> str:
    return _MARKDOWN_CHECKSUM.add_to("".join(map(_markdown_table, _tables_of(runs, ranking))))


def _markdown_table(table: _Table) -> str:
    columns, remarks = table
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


def _render_latex(runs: Sequence[Run], ranking: Ranking | None) -> str:
    """Returns `tabular`s for LaTeX to input, which need no package."""
    return _LATEX_CHECKSUM.add_to("\n\\bigskip\n".join(map(_latex_table, _tables_of(runs, ranking))))


def _latex_table(table: _Table) -> str:
    columns, remarks = table
    alignments = "".join("r" if column.is_numeric else "l" for column in columns)
    lines = [
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\hline",
        _latex_line(_latex_escaped(column.heading) for column in columns),
        r"\hline",
        *map(_latex_line, zip(*map(_latex_cells, columns), strict=True)),
        r"\hline",
        r"\end{tabular}",
    ]
    for remark in remarks:
        lines += ["", rf"{{\footnotesize\noindent {_latex_escaped(remark)}\par}}"]
    return "\n".join(lines) + "\n"


def _latex_cells(column: _Column) -> list[str]:
    return [cell.replace("-", "$-$") if column.is_numeric else _latex_escaped(cell) for cell in column.cells]


def _latex_line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_escaped(text: str) -> str:
    return _LIGATURE.sub(r"\1\\kern0pt{}", spelled_out(text).translate(_SPECIALS))


MARKDOWN_FORMAT = ReportFormat(
    _render_markdown, FileKind("an unedited table of `fim-eval report`", _MARKDOWN_CHECKSUM.is_intact)
)

LATEX_FORMAT = ReportFormat(
    _render_latex, FileKind("an unedited table of `fim-eval report`", _LATEX_CHECKSUM.is_intact)
)
