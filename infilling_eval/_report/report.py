"""From results files to a page or a table: the function behind `fim-eval report`."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

from fim._base.errors import FimError, short_repr
from fim._base.files import atomic_write
from fim._base.options import Option, check_options, takes_options
from fim._base.overwriting import FileKind, is_report_page, refuse_to_replace
from fim._base.validation import check_path
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._records import by_label
from infilling_eval._report.comparison import Comparison, compare, comparison_warnings, generation_note
from infilling_eval._report.csv_table import CSV_FORMAT
from infilling_eval._report.page import render
from infilling_eval._report.ranking import Ranking, rank
from infilling_eval._report.runs import Run, baseline_of, by_benchmark, read_runs, results_in
from infilling_eval._report.tables import LATEX_FORMAT, MARKDOWN_FORMAT, ReportFormat
from infilling_eval._score.config import BenchmarkOption, ProblemsOption
from infilling_eval._score.outputs import named_format

_PAGE = ReportFormat(render, FileKind("a page of `fim-eval report`", is_report_page))
# By the extension of the output's name.
_FORMATS = {
    None: _PAGE,
    "html": _PAGE,
    "htm": _PAGE,
    "md": MARKDOWN_FORMAT,
    "markdown": MARKDOWN_FORMAT,
    "csv": CSV_FORMAT,
    "tex": LATEX_FORMAT,
}


def _check_results(_flag: str, results: object) -> list[Path]:
    given = results if isinstance(results, Iterable) and not isinstance(results, str | Mapping) else [results]
    paths = [check_path("A results file", path) for path in given]
    if not paths:
        raise FimError("There are no results to report. Give one results file or more.")
    return paths


def _check_baseline(_flag: str, baseline: object) -> str:
    if not isinstance(baseline, str):
        raise FimError(f"baseline is {short_repr(baseline)}. Give a run's name, as a string.")
    return baseline


@dataclass(frozen=True)
class ReportConfig:
    """The options of `report`."""

    results: Annotated[
        str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        Option(
            "Input", None, "One or more results files, or folders that `run` wrote.", _check_results, python_only=True
        ),
    ]
    output: Annotated[
        str | os.PathLike[str],
        Option("Output", "FILE", "A page (.html), or a table (.md, .csv, .tex).", check_path, flags=("--output", "-o")),
    ] = "report.html"
    _: KW_ONLY
    benchmark: BenchmarkOption = None
    problems: ProblemsOption = None
    baseline: Annotated[
        str | None,
        Option(
            "Output",
            "NAME",
            "The run that the others are paired with. By default, and in a benchmark that lacks that run, it is the "
            "first, or the checkpoint with the earliest step.",
            _check_baseline,
        ),
    ] = None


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


@takes_options(ReportConfig)
def report(**given: Any) -> ReportPage:
    """Write one HTML page that needs no network, or a table. This is `fim-eval report`.

    Without `benchmark` or `problems`, each file's summary or task ids name its benchmark. Checkpoints are put in order
    of their steps.

    Returns:
        The scores, the comparisons and the ranking.

    Raises:
        FimError: A file is not scored or is of other problems, `baseline` names no run, or `output` names another
            format or would replace anything but an earlier report of its format.
    """
    options = check_options(ReportConfig, given)
    config = ReportConfig(**options)
    files = [file for path in options["results"] for file in results_in(path)]
    page = Path(config.output)
    chosen = chosen_benchmark(config.benchmark, config.problems)
    form = _FORMATS.get(named_format(page))
    inputs = [*(file.path for file in files), chosen and chosen.file]
    refuse_to_replace(page, (form or _PAGE).kind, inputs)
    if form is None:
        raise FimError(f"{page} names a format that a report cannot have. End -o in .html, .md, .csv or .tex.")

    runs = read_runs(files, chosen, config.baseline)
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
        warnings += comparison_warnings(base, others)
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
