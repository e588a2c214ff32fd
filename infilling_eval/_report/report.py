"""From results files to a page or a table: the function behind `fim-eval report`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, short_repr
from fim._base.files import atomic_write
from fim._base.overwriting import FileKind, is_page, refuse_to_replace
from fim._base.validation import check_path
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._records import by_label
from infilling_eval._report.comparison import Comparison, cautions, compare, generation_note
from infilling_eval._report.page import render
from infilling_eval._report.ranking import Ranking, rank
from infilling_eval._report.runs import Run, baseline_of, by_benchmark, read_runs, results_in
from infilling_eval._report.tables import TABLES, Format
from infilling_eval._score.outputs import named_format

_PAGE = Format(render, FileKind("a page of `fim-eval report`", is_page))
_FORMATS = {None: _PAGE, "html": _PAGE, "htm": _PAGE} | TABLES


@dataclass(frozen=True, kw_only=True)
class ReportPage:
    """What `report` wrote, and its main figures.

    Attributes:
        output: The page or the table.
        runs: For each results file, a dict of `name`, `benchmark`, its `title`, a checkpoint's `step` or None, `tasks`,
            `partial`, each `pass@k`, and the `interval` of pass@1. Without tests, `exact_match` stands in for pass@1,
            beside the `protocol` and its other figures.
        comparisons: For each run but its benchmark's baseline, a dict of `base`, `run`, the benchmark's `title`,
            the number of shared `tasks`, the `difference` in pass@1, its `interval`, the `verdict` on whether it is
            significant, and the task ids `gained` and `lost`.
            Without tests, the difference is in exact match, and `edit_similarity` has its own. So does
            `first_line_match`, where the tasks have references.
        warnings: For a benchmark whose data is not as published, and for each pair that was not scored alike.
        notes: How the runs of a benchmark were generated differently, where their settings were found.
        ranking: None unless a benchmark has several runs. Its `runs` are the names in order of score. Each of its
            `benchmarks` has a `title`, the `measure`, the number of `tasks` that every run has, a `verdict`, and
            `entries` of `run`, `score`, `rank` and `standing`: "best", "within noise" or "worse".
    """

    output: Path
    runs: list[dict[str, Any]]
    comparisons: list[Comparison]
    warnings: tuple[str, ...]
    notes: tuple[str, ...] = ()
    ranking: Ranking | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "output": str(self.output),
            "runs": self.runs,
            "comparisons": self.comparisons,
            "warnings": list(self.warnings),
            "notes": list(self.notes),
            "ranking": self.ranking,
        }


def report(
    results: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    output: str | os.PathLike[str] = "report.html",
    *,
    benchmark: Source | None = None,
    problems: Source | None = None,
    baseline: str | None = None,
) -> ReportPage:
    """Write one HTML page that needs no network, or a table. This is `fim-eval report`.

    Args:
        results: One or more results files, or folders that `run` wrote.
        output: The page to write, or a table if it ends in .md, .csv or .tex.
        benchmark: A name, the path of a problems file, or an iterable of problems. Without it or `problems`,
            each file's summary or task ids name its benchmark.
        problems: Your own problems in place of `benchmark`, as a path or an iterable.
        baseline: The name of the run that the others are paired with. Without it, and in a benchmark that lacks
            that run, it is the first. Checkpoints are put in order of their steps.

    Returns:
        The scores, the comparisons and the ranking.

    Raises:
        FimError: A file is not scored or is of other problems, `baseline` names no run, or `output` names another
            format or would replace anything but an earlier report of its format.
    """
    given: Iterable[object] = [results]
    if isinstance(results, Iterable) and not isinstance(results, str | Mapping):
        given = results
    paths = [check_path("A results file", path) for path in given]
    if not paths:
        raise FimError("There are no results to report. Give one results file or more.")
    files = [file for path in paths for file in results_in(path)]
    if not isinstance(baseline, str | None):
        raise FimError(f"baseline is {short_repr(baseline)}. Give a run's name, as a string.")
    page = check_path("The output", output)
    chosen = chosen_benchmark(benchmark, problems)
    form = _FORMATS.get(named_format(page))
    inputs = [*(file.path for file in files), chosen and chosen.file]
    refuse_to_replace(page, (form or _PAGE).kind, inputs)
    if form is None:
        raise FimError(f"{page} names a format that a report cannot have. End -o in .html, .md, .csv or .tex.")

    runs = read_runs(files, chosen, baseline)
    ranking = rank(runs)
    with atomic_write(page) as file:
        file.write(form.render(runs, ranking).encode())

    comparisons = []
    warnings: list[str] = []
    notes = []
    for group in by_benchmark(runs):
        base = baseline_of(group)
        others = [run for run in group if run is not base]
        comparisons += [compare(base, run) for run in others]
        warnings += cautions(base, others)
        notes.append(generation_note(group))
    return ReportPage(
        output=page,
        runs=[_main_figures(run) for run in runs],
        comparisons=comparisons,
        warnings=tuple(dict.fromkeys(warnings)),
        notes=tuple(dict.fromkeys(note for note in notes if note)),
        ranking=ranking,
    )


def _main_figures(run: Run) -> dict[str, Any]:
    scores = run.scores
    figures = {
        "name": run.name,
        "benchmark": run.benchmark.name,
        "title": run.title,
        "step": run.step,
        "tasks": scores.tasks,
        "partial": run.is_partial,
    }
    if scores.pass_at_k:
        return figures | by_label(scores.pass_at_k) | {"interval": scores.intervals[1]}
    interval = scores.figure_intervals[run.measure]
    return figures | scores.figures | {"interval": interval, "protocol": run.tally.protocol.name}
