"""What a run's output is made of, and how it is split, in words."""

import bisect
import itertools
from collections.abc import Iterator
from typing import Any

from fim._cli.terminal import one_cell
from fim._core.documents import UNKNOWN_LANGUAGE


def makeup_rows(run: dict[str, Any], most: int) -> Iterator[tuple[str, str]]:
    """With the `most` largest of each kind."""
    makeup = run.get("makeup")
    if not makeup:
        return
    unit = "tokens" if run["settings"]["tokenizer"] or run["stats"]["tokens"] else "characters"
    for title, sizes in [("Languages", makeup["languages"]), ("Repositories", makeup["repositories"])]:
        if sizes.keys() - {UNKNOWN_LANGUAGE}:
            largest = itertools.islice(sizes.items(), most)
            yield from _titled(title, [f"{_part(size, makeup, unit)}  {one_cell(name)}" for name, size in largest])
    files = []
    for file in makeup["largest_files"][:most]:
        name = one_cell("/".join(filter(None, [file["repo"], file["path"]])))
        own_size = f" ({file['characters']:,} characters)" if unit == "tokens" else ""
        files.append(f"{_part(file['size'], makeup, unit)}  {name}{own_size}")
    yield from _titled("Largest files", files)


def middle_lengths(run: dict[str, Any]) -> str:
    stats = run["stats"]
    lines = stats.get("middle_lines")
    if lines:
        median, most = _quantile(lines, 0.5), _quantile(lines, 0.9)
        return f"median {median} line(s); 90% have at most {most}; {lines[0] / sum(lines):.0%} are empty"
    bins = stats["lengths"]["middle"]
    unit = "tokens" if run["special_ids"] else "characters"
    median, most = _quantile(bins, 0.5), _quantile(bins, 0.9)
    return f"median {2**median // 2:,} to {2**median - 1:,} {unit}; 90% have under {2**most:,}"


def held_out(run: dict[str, Any]) -> str:
    stats, holdout = run["stats"], run["holdout"]
    if not stats["validation_rows"]:
        return f"none, since no {holdout['by']} that gives a row was drawn; a larger --holdout draws more"
    rows = f"{stats['validation_rows']:,} rows ({stats['validation_rows'] / max(stats['rows'], 1):.1%})"
    files = f"{rows} from {stats['validation_documents']:,} documents"
    if holdout["by"] == "repository":
        return f"{files}: {holdout['held_out_repositories']:,} of {holdout['repositories']:,} repositories, each whole"
    return f"{files}, by whole files"


def _part(size: int, makeup: dict[str, Any], unit: str) -> str:
    width = len(f"{makeup['total']:,}")
    return f"{size / max(makeup['total'], 1):6.1%} {size:{width},} {unit}"


def _titled(title: str, cells: list[str]) -> Iterator[tuple[str, str]]:
    for index, cell in enumerate(cells):
        yield "" if index else title, cell


def _quantile(bins: list[int], share: float) -> int:
    """The number of the bin in which it lies."""
    return bisect.bisect_left(list(itertools.accumulate(bins)), share * sum(bins))
