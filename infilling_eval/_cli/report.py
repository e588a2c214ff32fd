"""`fim-eval report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import infilling_eval
from fim._base.cli import Json, with_flags
from fim._base.terminal import counted, escape_control, one_cell, print_json, print_table, warn
from infilling_eval._cli.common import describe_interval, name_only
from infilling_eval._report.comparison import Change, Comparison
from infilling_eval._report.ranking import Ranking, entry_of, heading_of, marked_score
from infilling_eval._report.report import ReportConfig

_FLIPS_SHOWN = 5


@with_flags(ReportConfig)
def report(
    results: Annotated[list[Path], typer.Argument(metavar="RESULTS...", help="Files, or folders of `fim-eval run`.")],
    as_json: Json = False,
    **given: Any,
) -> None:
    """Write one HTML page that needs no network: scores, charts, a task browser and comparisons. Or write a table.

    Example: fim-eval report old.jsonl_results.jsonl new.jsonl_results.jsonl -o report.html
    """
    given["benchmark"] = name_only(given.get("benchmark"))
    page = infilling_eval.report(results, **given)
    for warning in page.warnings:
        warn(warning)
    if as_json:
        print_json(page.to_dict())
        return
    print_table([_run_row(run) for run in page.runs])
    for comparison in page.comparisons:
        _print_comparison(comparison)
    for note in page.notes:
        print(escape_control(f"\n{one_cell(note)}"))
    if page.ranking:
        _print_ranking(page.ranking)
    print(escape_control(f"\nWrote {page.output}"))


def _run_row(run: dict[str, Any]) -> list[str]:
    covered = counted(run["tasks"], "task")
    if run["partial"]:
        covered = f"PARTIAL: {covered}"
    if "pass@1" in run:
        scores = [f"pass@1 {run['pass@1']:.2%} ({describe_interval(run['interval'])})"]
    else:
        scores = [
            f"exact match {run['exact_match']:.2%} ({describe_interval(run['interval'], unit='file')})",
            f"edit similarity {run['edit_similarity']:.2%}",
            f"protocol {run['protocol']}",
        ]
    return [one_cell(run["name"]), one_cell(run["title"]), covered, ", ".join(scores)]


def _print_ranking(ranking: Ranking) -> None:
    benchmarks = ranking["benchmarks"]
    rows = [["Ranking, in %", *(one_cell(heading_of(benchmark)) for benchmark in benchmarks)]]
    for name in ranking["runs"]:
        scores = [marked_score(entry_of(benchmark, name), decimals=2) for benchmark in benchmarks]
        rows.append([one_cell(name), *scores])
    print()
    print_table(rows)
    print()
    for benchmark in benchmarks:
        if benchmark["verdict"]:
            print(escape_control(one_cell(benchmark["verdict"])))
    print(ranking["key"])


def _print_comparison(comparison: Comparison) -> None:
    heading = f"{comparison['run']} against {comparison['base']}, on {counted(comparison['tasks'], 'shared task')}"
    print(escape_control("\n" + one_cell(f"{heading} of {comparison['title']}")))
    if comparison["tasks"] == 0:
        return
    if "edit_similarity" in comparison:
        rows = [
            _change_row("Exact match", comparison, "file"),
            _change_row("Edit similarity", comparison["edit_similarity"], "file"),
        ]
    else:
        rows = [_change_row("Difference", comparison, "function")]
    if "first_line_match" in comparison:
        unit = "file" if "edit_similarity" in comparison else "function"
        rows.append(_change_row("First line match", comparison["first_line_match"], unit))
    rows.insert(1, ["  Verdict", comparison["verdict"]])
    print_table([*rows, _flips_row("Gained", comparison["gained"]), _flips_row("Lost", comparison["lost"])])


def _change_row(title: str, change: Change, unit: str) -> list[str]:
    return [f"  {title}", f"{change['difference']:+.2%} ({describe_interval(change['interval'], '+.2%', unit)})"]


def _flips_row(title: str, task_ids: list[str]) -> list[str]:
    shown = task_ids[:_FLIPS_SHOWN]
    if len(task_ids) > _FLIPS_SHOWN:
        shown.append("...")
    return [f"  {title} {len(task_ids):,}", ", ".join(shown)]
