"""`fim-eval build`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import infilling_eval
from fim._base.cli import Json, flag, resumable, with_flags
from fim._base.terminal import counted, escape_control, one_cell, print_json, print_table, progress_bars, warn
from infilling_eval._benchmarks.benchmark import digest
from infilling_eval._benchmarks.registry import BENCHMARKS, benchmark_name
from infilling_eval._build.build import NEW_SET_PREFIX, BuildConfig
from infilling_eval._cli.common import OUTPUT, TASKS
from infilling_eval._records import Problem

_MOST_SHOWN = 6  # of languages

_Output = Annotated[Path, flag(OUTPUT, "FILE", "JSON Lines; compressed if it ends in .gz.", "--output", "-o")]


@with_flags(BuildConfig, groups=[TASKS])
def build(output: _Output, as_json: Json = False, **given: Any) -> None:
    """Write a published benchmark, build a new one by the same rules, or cut one from your own code.

    Example: fim-eval build --benchmark random_span -o tasks.jsonl --seed 7

    Example: fim-eval build --benchmark single_line --from humanevalpack_java -o java.jsonl

    Example: fim-eval build --from my-repo -o tasks.jsonl --since v2.0 --context similar

    Example: fim-eval build --from my-repo -o tasks.jsonl --test-command "pytest -q"
    """
    with resumable(), progress_bars():
        tasks = infilling_eval.build(output=output, **given)
    summary = getattr(tasks, "summary", None)  # only a folder's tasks have one
    if summary:
        _print_summary(summary, as_json)
    else:
        _print_written(tasks, given.get("benchmark"), output, as_json)


def _print_written(tasks: list[Problem], benchmark: str | None, output: Path, as_json: bool) -> None:
    is_new = tasks[0].task_id.startswith(NEW_SET_PREFIX)
    name = benchmark_name(benchmark) if benchmark and not is_new else None
    warnings = list(BENCHMARKS[name].check(tasks, True)) if name else []
    for warning in warnings:
        warn(warning)
    if as_json:
        written = {"output": str(output), "tasks": len(tasks), "sha256": digest(tasks)}
        print_json(written | {"published": name is not None and not warnings, "warnings": warnings})
        return
    message = f"Wrote {counted(len(tasks), 'task')} to {output}."
    if name is None:
        message += f" It is a new set: score it with --problems {output}"
    print(escape_control(message))


def _print_summary(summary: dict[str, Any], as_json: bool) -> None:
    for warning in summary["warnings"]:
        warn(warning)
    if as_json:
        print_json(summary)
        return
    print_table(list(_rows(summary)))
    problems = f"--problems {shlex.quote(summary['output'])}"
    model = "--backend openai --base-url URL --model MODEL --preset PRESET"
    print("\nNext, with your own URL, MODEL and PRESET:")
    print(escape_control(f"  fim-eval generate {problems} {model} -o samples.jsonl"))
    print(escape_control(f"  fim-eval score samples.jsonl {problems}"))


def _rows(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    tasks = summary["tasks"]
    if "tests" in summary:
        yield from _funnel_rows(summary["tests"])
    yield "Tasks", f"{tasks:,}, from {summary['files']:,} of {summary['folder_files']:,} files"
    if summary["since"]:
        yield "Since", f"{summary['since'][:12]}; every middle lies in lines that were added after it"
    yield "Languages", _shares(summary["languages"], tasks)
    yield "Kinds", _shares(summary["kinds"], tasks)
    if summary["with_context"]:
        yield "Context", f"{summary['with_context'] / tasks:.0%} show other files"
    copies = summary["in_prompt"]
    yield "Copying", f"{copies:,} middles ({copies / tasks:.1%}) stand word for word in their own prompts"
    left_out = summary["left_out_in_words"]
    if summary["files_looked_at"] < summary["folder_files"]:
        left_out += f"; the count was reached after {summary['files_looked_at']:,} files"
    yield "Left out", left_out
    yield "Output", summary["output"]


def _funnel_rows(funnel: dict[str, Any]) -> Iterator[tuple[str, str]]:
    left_out = f"{len(funnel['failing']):,} fail and {len(funnel['flaky']):,} are flaky"
    yield "Command", one_cell(shlex.join(funnel["command"]))
    if funnel["found"]:
        yield "Tests", f"{funnel['passing']:,} of {funnel['found']:,} pass in every run; {left_out}"
    else:
        yield "Tests", "all pass; the output names none, so a sample must give the same counts"
    yield "Lines", f"{funnel['lines']:,} {funnel['lines_in_words']}"
    yield "Tried", counted(funnel["tried"], "middle")
    yield "Dropped", ", ".join(f"{count:,} {reason}" for reason, count in funnel["dropped"].items()) or "none"


def _shares(counts: dict[str, int], total: int) -> str:
    shares = [f"{count / total:.0%} {name}" for name, count in counts.items()]
    if len(shares) > _MOST_SHOWN:
        shares[_MOST_SHOWN:] = [f"and {len(shares) - _MOST_SHOWN} more"]
    return ", ".join(shares)
