"""LaTeX `tabular`s to `\\input`, which need no package."""

import re
from collections.abc import Iterable, Sequence

from fim._base.overwriting import FileKind
from infilling_eval._results.ranking import Ranking
from infilling_eval._results.runs import Run
from infilling_eval._results.tables.layout import Column, Layout, layouts_of
from infilling_eval._results.tables.rows import Format, spelled_out
from infilling_eval._results.tables.seal import Seal

_SEAL = Seal("% {}")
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


def _render(runs: Sequence[Run], ranking: Ranking | None) -> str:
    return _SEAL.put_on("\n\\bigskip\n".join(map(_table, layouts_of(runs, ranking))))


def _table(layout: Layout) -> str:
    columns, remarks = layout
    alignments = "".join("r" if column.is_numeric else "l" for column in columns)
    lines = [
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\hline",
        _line(_escaped(column.heading) for column in columns),
        r"\hline",
        *map(_line, zip(*map(_cells, columns), strict=True)),
        r"\hline",
        r"\end{tabular}",
    ]
    for remark in remarks:
        lines += ["", rf"{{\footnotesize\noindent {_escaped(remark)}\par}}"]
    return "\n".join(lines) + "\n"


def _cells(column: Column) -> list[str]:
    return [cell.replace("-", "$-$") if column.is_numeric else _escaped(cell) for cell in column.cells]


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    return _LIGATURE.sub(r"\1\\kern0pt{}", spelled_out(text).translate(_SPECIALS))


FORMAT = Format(_render, FileKind("an unedited table of `fim-eval report`", _SEAL.is_intact))
