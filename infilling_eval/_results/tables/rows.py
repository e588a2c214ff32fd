"""What every format of table holds: one row for each run and benchmark."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fim._base.overwriting import FileKind
from infilling_eval._results.comparison import Comparison, cautions, compare, generation_note
from infilling_eval._results.ranking import Ranking
from infilling_eval._results.runs import Run, baseline_of, by_benchmark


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
