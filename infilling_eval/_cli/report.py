"""`fim-eval report`."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

from fim._base.errors import FimError
from fim._base.files import publishing
from fim._cli.app import Json
from fim._cli.terminal import inert, print_json, print_table, warn
from infilling_eval._cli.common import BenchmarkName, ProblemsFile, chosen_benchmark, span
from infilling_eval._report.page import by_benchmark, render
from infilling_eval._report.runs import Run, compare, read_run

_FLIPS_SHOWN = 5
_COMPARED = ("timeout", "postprocess", "memory", "isolation")


def report(
    results: Annotated[
        list[Path], typer.Argument(metavar="RESULTS...", help="Each is paired with the first of its benchmark.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The page to write.")] = Path(
        "report.html"
    ),
    benchmark: BenchmarkName = None,
    problems: ProblemsFile = None,
    as_json: Json = False,
) -> None:
    """Write one HTML page that needs no network: scores, charts, a task browser and comparisons.

    Example: fim-eval report old.jsonl_results.jsonl new.jsonl_results.jsonl -o report.html
    """
    if output.resolve() in [path.resolve() for path in (*results, *filter(None, [problems]))]:
        raise FimError(f"The page would replace its input {output}. Choose another -o.")
    chosen = chosen_benchmark(benchmark, problems)
    names = [re.sub(r"(\.jsonl)?(_results)?\.jsonl(\.gz)?$", "", path.name) or path.name for path in results]
    runs = [
        read_run(path, name if names.count(name) == 1 else str(path), chosen)
        for path, name in zip(results, names, strict=True)
    ]
    with publishing(output) as file:
        file.write(render(runs).encode())
    pairs = [(group[0], run) for group in by_benchmark(runs) for run in group[1:]]
    for base, run in pairs:
        ours, theirs = (r.summary.get("settings") for r in (base, run))
        if ours and theirs and (differ := [name for name in _COMPARED if ours[name] != theirs[name]]):
            warn(f"{base.name} and {run.name} were scored with different settings: {', '.join(differ)}.")
    comparisons = [compare(*pair) for pair in pairs]
    if as_json:
        print_json({"output": str(output), "runs": list(map(_described, runs)), "comparisons": comparisons})
        return
    print_table([_row(_described(run)) for run in runs])
    for comparison in comparisons:
        _print_comparison(comparison)
    print(inert(f"\nWrote {output}"))


def _described(run: Run) -> dict[str, Any]:
    scores = run.scores
    return {
        "name": run.name,
        "benchmark": run.benchmark.name,
        "tasks": scores["tasks"],
        "partial": scores["tasks"] < len(run.benchmark.problems),
        **{f"pass@{k}": value for k, value in scores["pass_at_k"].items()},
        "interval": scores["intervals"][1],
    }


def _row(run: dict[str, Any]) -> list[str]:
    covered = f"{'PARTIAL: ' * run['partial']}{run['tasks']:,} tasks"
    return [run["name"], run["benchmark"], covered, f"pass@1 {run['pass@1']:.2%} ({span(run['interval'])})"]


def _print_comparison(found: dict[str, Any]) -> None:
    print(inert(f"\n{found['run']} against {found['base']}, on {found['tasks']:,} shared tasks"))
    if found["tasks"]:
        rows = [["  Difference", f"{found['difference']:+.2%} ({span(found['interval'], '+')})"]]
        for kind in ("gained", "lost"):
            shown = [*found[kind][:_FLIPS_SHOWN], *["..."] * (len(found[kind]) > _FLIPS_SHOWN)]
            rows.append([f"  {kind.title()} {len(found[kind]):,}", ", ".join(shown)])
        print_table(rows)
