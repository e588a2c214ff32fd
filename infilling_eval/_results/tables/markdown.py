"""A table in GitHub's Markdown."""

import re
from collections.abc import Iterable, Sequence

from fim._base.overwriting import FileKind
from infilling_eval._results.ranking import Ranking
from infilling_eval._results.runs import Run
from infilling_eval._results.tables.layout import Layout, layouts_of
from infilling_eval._results.tables.rows import Format, spelled_out
from infilling_eval._results.tables.seal import Seal

_SEAL = Seal("<!-- {} -->")
_MARKUP = re.compile(
    r"[\\`*\[\]<>|&~$#]"
    r"|(?<![^\W_])_|_(?![^\W_])"  # within a word, an underscore is no emphasis
    r"|:(?=\S)|(?<=www)\.|@(?!\d+$)",  # bare addresses and emoji
    re.IGNORECASE,
)


def _render(runs: Sequence[Run], ranking: Ranking | None) -> str:
    return _SEAL.put_on("".join(map(_table, layouts_of(runs, ranking))))


def _table(layout: Layout) -> str:
    columns, remarks = layout
    lines = [
        "",
        _line(_escaped(column.heading) for column in columns),
        _line("--:" if column.is_numeric else "---" for column in columns),
    ]
    lines += [_line(map(_escaped, cells)) for cells in zip(*(column.cells for column in columns), strict=True)]
    for remark in remarks:
        lines += ["", _escaped(remark)]
    return "\n".join(lines) + "\n"


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", spelled_out(text))


FORMAT = Format(_render, FileKind("an unedited table of `fim-eval report`", _SEAL.is_intact))
