"""`fim-eval [score] SAMPLES`."""

from pathlib import Path
from typing import Annotated

import typer

import infilling_eval
from fim._base.errors import FimError
from fim._cli.app import Json, Version, flag, resumable
from fim._cli.terminal import print_json, progress_bars, warn
from infilling_eval._cli.common import OUTPUT, TASKS, BenchmarkName, ProblemsFile, name_only
from infilling_eval._cli.scores import print_scores
from infilling_eval._protocols.registry import PROTOCOLS
from infilling_eval._score.options import DEFAULT_MEMORY
from infilling_eval._score.postprocess import STEPS

_SCORING = "Scoring"
_RUNNING = "Running"


def score(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="SAMPLES", help="JSON Lines with task_id and completion, or another tool's file."),
    ] = None,
    benchmark: BenchmarkName = None,
    problems: ProblemsFile = None,
    k: Annotated[str, flag(_SCORING, "1,10,100", "Which pass@k to report.", "--k")] = "1,10,100",
    workers: Annotated[
        int | None, flag(_RUNNING, "N", "Samples to run at once. Default: one a core.", "--workers", "--n-workers")
    ] = None,
    memory: Annotated[str, flag(_RUNNING, "SIZE", "The limit for each sample.")] = DEFAULT_MEMORY,
    timeout: Annotated[str, flag(_RUNNING, "SECONDS|auto", "auto scales it from the reference solution's time.")] = "3",
    partial: Annotated[bool, flag(TASKS, None, "Accept a file that covers only some tasks.", "--partial")] = False,
    postprocess: Annotated[list[str] | None, flag(_SCORING, "NAME", f"{', '.join(STEPS)}. May be repeated.")] = None,
    protocol: Annotated[
        str | None,
        flag(_SCORING, "NAME", f"How text is cut and compared: {', '.join(PROTOCOLS)}. Default: the benchmark's own."),
    ] = None,
    tests: Annotated[str, flag(_SCORING, "base|plus", "plus adds the tests of HumanEval+.")] = "base",
    reject_always_equal: Annotated[
        bool,
        flag(
            _SCORING,
            None,
            "Fail a Python answer that compares equal to everything. The reference harness passes it.",
            "--reject-always-equal/--no-reject-always-equal",
        ),
    ] = True,
    isolation: Annotated[
        str, flag(_RUNNING, "strict|gvisor|basic", "strict needs Linux; gvisor, runsc too.")
    ] = "strict",
    cache: Annotated[Path | None, flag(_RUNNING, "DIR", "Keep verdicts here across runs. It may be shared.")] = None,
    scheduler: Annotated[
        str | None, flag(_RUNNING, "ADDRESS", "Run the samples on this Dask cluster, in place of --workers.")
    ] = None,
    output: Annotated[Path | None, flag(OUTPUT, "FILE", "Default: SAMPLES_results.jsonl.", "--output", "-o")] = None,
    sample_file: Annotated[str | None, typer.Option(hidden=True)] = None,  # the reference harness's name for SAMPLES
    as_json: Json = False,
    version: Version = False,
) -> None:
    """Score completions by running prompt + completion + suffix against each task's tests.

    Problems without tests are scored by text: exact match and edit similarity.

    Without --benchmark or --problems, the task ids name the benchmark. Running it again resumes.

    Example: fim-eval samples.jsonl --benchmark single_line

    \b
    The commands, each with its own --help:
      fim-eval score      this one; its name may be left out
      fim-eval build      write a benchmark's problems to a file
      fim-eval generate   get samples from a model
      fim-eval run        generate, score and report, into one folder
      fim-eval loss       bits a byte of the true middles
      fim-eval report     make an HTML page from results
      fim-eval benchmarks list what can be named, and what each needs here
    """
    words = list(arguments or ())
    if sample_file:
        words.append(sample_file)
    benchmark, samples = _benchmark_and_samples(words, benchmark)
    output = output or Path(f"{samples}_results.jsonl")
    with resumable(), progress_bars():
        report = infilling_eval.evaluate(
            samples,
            name_only(benchmark),
            problems=problems,
            k=k,
            workers=workers,
            timeout=timeout,
            memory=memory,
            partial=partial,
            postprocess=postprocess or (),
            isolation=isolation,
            output=output,
            keep_results=False,
            protocol=protocol,
            tests=tests,
            cache=cache,
            scheduler=scheduler,
            reject_always_equal=reject_always_equal,
        )
    for warning in report.warnings:
        warn(warning)
    if as_json:
        print_json(report.to_dict() | {"results": str(output)})
        return
    print_scores(report, output)


def _benchmark_and_samples(words: list[str], benchmark: str | None) -> tuple[str | None, str]:
    """The reference harness also takes the benchmark as the first of two arguments."""
    match words:
        case [samples]:
            return benchmark, samples
        case [name, samples] if not benchmark and not Path(name).is_file():
            return name, samples
    raise FimError(f"Give one samples file, not {len(words)}. For example: fim-eval samples.jsonl. See --help.")
