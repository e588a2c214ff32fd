"""`fim-eval SAMPLES`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from fim._base.errors import FimError
from fim._base.progress import start_stage
from fim._cli.app import Json, Version, resumable
from fim._cli.terminal import print_json, print_table, progress_bars, warn
from infilling_eval._cli.common import BenchmarkName, ProblemsFile, chosen_benchmark, span
from infilling_eval._records import Report
from infilling_eval._score import evaluate
from infilling_eval._score.options import DEFAULT_MEMORY, check_options
from infilling_eval._score.postprocess import STEPS


def score(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="SAMPLES", help="JSON Lines with task_id and completion.")
    ] = None,
    benchmark: BenchmarkName = None,
    problems: ProblemsFile = None,
    k: Annotated[str, typer.Option("--k", metavar="1,10,100", help="Which pass@k to report.")] = "1,10,100",
    workers: Annotated[
        int | None,
        typer.Option("--workers", "--n-workers", metavar="N", help="Samples to run at once. Default: one a core."),
    ] = None,
    memory: Annotated[str, typer.Option(metavar="SIZE", help="The limit for each sample.")] = DEFAULT_MEMORY,
    timeout: Annotated[
        str, typer.Option(metavar="SECONDS|auto", help="auto scales it from the reference solution's time.")
    ] = "3",
    partial: Annotated[bool, typer.Option("--partial", help="Accept a file that covers only some tasks.")] = False,
    postprocess: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"{', '.join(STEPS)}. May be repeated.")
    ] = None,
    isolation: Annotated[
        str, typer.Option(metavar="strict|basic", help="strict needs Linux 5.13 or later.")
    ] = "strict",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Default: SAMPLES_results.jsonl.")
    ] = None,
    sample_file: Annotated[str | None, typer.Option(hidden=True)] = None,
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Score completions by running prompt + completion + suffix against each task's tests.

    Without --benchmark or --problems, the task ids name the benchmark. Running it again resumes.

    Example: fim-eval samples.jsonl --benchmark single_line

    \b
    Other commands, each with its own --help:
      fim-eval build      write a benchmark's problems to a file
      fim-eval generate   get samples from a model
      fim-eval report     make an HTML page from results
    """
    # The reference harness also takes the benchmark as the first of two arguments.
    given = [*(arguments or ()), *filter(None, [sample_file])]
    if len(given) == 2 and not benchmark and not Path(given[0]).is_file():
        benchmark = given.pop(0)
    if len(given) != 1:
        raise FimError(f"Give one samples file, not {len(given)}. For example: fim-eval samples.jsonl. See --help.")
    options = check_options(k, workers, timeout, memory, partial, postprocess or (), isolation)
    output = output or Path(f"{given[0]}_results.jsonl")
    with resumable(), progress_bars():
        report = evaluate.score(given[0], chosen_benchmark(benchmark, problems), options, output, progress=start_stage)
    for warning in report.warnings:
        warn(warning)
    if as_json:
        print_json(report.to_dict() | {"results": str(output)})
        return
    print_table([*_rows(report), ("Results", str(output))])
    print({f"pass@{count}": value for count, value in report.pass_at_k.items()})  # the reference's last line


def _rows(report: Report) -> Iterator[tuple[str, str]]:
    settings = report.settings
    covered = f"PARTIAL: {report.tasks:,} of {report.benchmark_tasks:,}" if report.partial else f"{report.tasks:,}"
    yield "Benchmark", f"{settings['problems'] or report.benchmark} ({covered} tasks, {report.samples:,} samples)"
    for k, value in report.pass_at_k.items():
        yield f"pass@{k}", f"{value:.2%} ({span(report.intervals[k])})"
    if report.exact_match is not None:
        yield "Exact match", f"{report.exact_match:.2%}"
        yield "Edit similarity", f"{report.edit_similarity:.2%}"
    yield "Failures", ", ".join(f"{count:,} {cause}" for cause, count in report.causes.items()) or "none"
    if settings["postprocess"]:
        yield "Post-processing", ", ".join(settings["postprocess"])
    limits = f"timeout {settings['timeout']}, memory {settings['memory'] >> 20} MiB"
    yield "Run with", f"Python {report.python}, {settings['isolation']} isolation, {limits}"
