"""`fim-eval [score] SAMPLES`, and the table of scores that it prints."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import infilling_eval
from fim._base.cli import Json, Version, resumable, with_flags
from fim._base.errors import FimError
from fim._base.terminal import counted, print_json, print_table, progress_bars, warn
from infilling_eval._benchmarks.catalog import PROTOCOLS
from infilling_eval._benchmarks.protocols import EXACT_MATCH
from infilling_eval._cli.common import coverage, describe_interval, name_only
from infilling_eval._records import Report, by_label
from infilling_eval._score.config import EvaluateConfig
from infilling_eval._score.metrics import LABELS

_IDS_SHOWN = 3
_GROUP_TITLES = {"language": "Language", "kind": "Kind of middle", "repo": "Repository"}


@with_flags(EvaluateConfig, main=["benchmark", "problems", "k", "partial", "output"])
def score(
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="SAMPLES", help="JSON Lines with task_id and completion, or another tool's file."),
    ] = None,
    sample_file: Annotated[str | None, typer.Option(hidden=True)] = None,  # the reference harness's name for SAMPLES
    as_json: Json = False,
    version: Version = False,
    **given: Any,
) -> None:
    """Score completions by running prompt + completion + suffix against each task's tests.

    \b
    Commands, each with its own --help:
      score       score a samples file (this one; its name may be left out)
      generate    get samples from a model
      run         generate, score and report, into one folder
      loss        measure bits per byte on the true middles
      report      compare results in an HTML page or a table
      build       write a benchmark's problems to a file
      benchmarks  list the benchmarks, and what each needs here

    Example: fim-eval samples.jsonl --benchmark single_line

    Without --benchmark or --problems, the task ids name the benchmark. Problems without tests are scored by exact
    match and edit similarity. Running the same command again resumes.
    """
    words = list(arguments or ())
    if sample_file:
        words.append(sample_file)
    benchmark, samples = _benchmark_and_samples(words, given.pop("benchmark", None))
    output = Path(given.pop("output", f"{samples}_results.jsonl"))
    with resumable(), progress_bars():
        report = infilling_eval.evaluate(samples, name_only(benchmark), output=output, keep_results=False, **given)
    for warning in report.warnings:
        warn(warning)
    if as_json:
        print_json(report.to_dict() | {"results": str(output)})
        return
    print_scores(report, output)


def _benchmark_and_samples(words: list[str], benchmark: str | None) -> tuple[str | None, str]:
    """Returns the benchmark and the samples file. As in the reference harness, both may be arguments."""
    match words:
        case [samples]:
            return benchmark, samples
        case [name, samples] if not benchmark and not Path(name).is_file():
            return name, samples
    raise FimError(f"Give one samples file, not {len(words)}. For example: fim-eval samples.jsonl. See --help.")


def print_scores(report: Report, results: Path) -> None:
    print_table([*_score_rows(report), *_setting_rows(report), ("Results", str(results))])
    for field in report.groups or ():
        print()
        print_table(list(_group_rows(report, field)))
    if _has_tests(report):
        print(by_label(report.pass_at_k))  # the reference harness's last line


def _has_tests(report: Report) -> bool:
    return report.text_intervals is None


def _score_rows(report: Report) -> Iterator[tuple[str, str]]:
    covered = coverage(report.tasks, report.benchmark_tasks, report.partial)
    name = report.settings["problems"] or report.benchmark
    yield "Benchmark", f"{name} ({covered}, {counted(report.samples, 'sample')})"
    for reason, task_ids in (report.left_out or {}).items():
        more = " and others, which --json names" if len(task_ids) > _IDS_SHOWN else ""
        yield "Left out", f"{counted(len(task_ids), 'task')}, since {reason}: {', '.join(task_ids[:_IDS_SHOWN])}{more}"
    for k, value in report.pass_at_k.items():
        yield f"pass@{k}", f"{value:.2%} ({describe_interval(report.intervals[k])})"
    if report.passing:
        passing = sum(report.passing.values())
        yield "Passing", f"{counted(passing, 'sample')}, of which {report.passing['otherwise']:,} with no exact match"
    if report.exact_match is not None:
        yield from _text_rows(report)


def _text_rows(report: Report) -> Iterator[tuple[str, str]]:
    protocol = PROTOCOLS[report.protocol]
    summary = report.to_dict()
    for name, label in protocol.labels().items():
        words = f"{summary[name]:.2%}"
        if name == EXACT_MATCH and protocol.counts_any_sample:
            words += f", {round(summary[name] * report.tasks):,} of {counted(report.tasks, 'task')}"
        if report.text_intervals:
            words += f" ({describe_interval(report.text_intervals[name], unit=report.clustered_by)})"
        yield label, words
    for name, bounds in (report.editor_intervals or {}).items():
        yield LABELS[name], f"{summary[name]:.2%} ({describe_interval(bounds, unit=report.clustered_by)})"
    yield "Protocol", protocol.name


def _setting_rows(report: Report) -> Iterator[tuple[str, str]]:
    settings = report.settings
    if _has_tests(report):
        yield "Failures", ", ".join(f"{count:,} {cause}" for cause, count in report.causes.items()) or "none"
    if settings["postprocess"]:
        yield "Post-processing", ", ".join(settings["postprocess"])
    if not _has_tests(report):
        yield "Intervals", f"clustered by {report.clustered_by}"
        return
    if settings.get("tests"):
        yield "Tests", f"{settings['tests']}: HumanEval's and those of HumanEval+"
    limits = f"timeout {settings['timeout']}, memory {settings['memory'] // 2**20} MiB"
    yield "Run with", f"Python {report.python}, {settings['isolation']} isolation, {limits}"
    if report.cache:
        hits, misses = report.cache["hits"], report.cache["misses"]
        yield "Cache", f"{hits:,} of {counted(hits + misses, 'program')} found, {misses:,} run"
    for language, versions in settings.get("toolchains", {}).items():
        yield f"Toolchain, {language}", ", ".join(f"{name} {version}" for name, version in versions.items())


def _group_rows(report: Report, field: str) -> Iterator[list[str]]:
    assert report.groups
    labels = {name: name for name in by_label(report.pass_at_k)}
    if report.exact_match is not None:
        labels |= PROTOCOLS[report.protocol].labels()
    yield [_GROUP_TITLES[field], "Tasks", *labels.values()]
    for value, scores in report.groups[field].items():
        cells = [_with_bounds(scores[name], scores["intervals"][name]) for name in labels]
        yield [value, f"{scores['tasks']:,}", *cells]


def _with_bounds(value: float, bounds: list[float] | None) -> str:
    if bounds is None:
        return f"{value:.2%}"
    low, high = bounds
    return f"{value:.2%} ({low * 100:.1f} to {high * 100:.1f})"
