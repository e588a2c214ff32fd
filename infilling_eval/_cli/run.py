"""`fim-eval run`."""

from pathlib import Path
from typing import Annotated, Any

import infilling_eval
from fim._base.cli import Json, flag, resumable
from fim._base.terminal import escape_control, print_json, progress_bars, warn
from infilling_eval._cli.common import (
    BENCHMARK_HELP,
    OUTPUT,
    TASKS,
    counted,
    given,
    settings_warnings_once,
    with_flags_of,
)
from infilling_eval._cli.generate import generate, unescaped
from infilling_eval._cli.score import print_scores, score
from infilling_eval._run import ALL, GENERATING, RESULTS, SCORING

_BENCHMARK_HELP = f"{BENCHMARK_HELP} Or all, which is {', '.join(ALL)}. May be repeated."
_PROBLEMS_HELP = "Your own problems or a benchmark's published records. May be repeated, and mixed with --benchmark."


@with_flags_of(generate, score, names=["model", *GENERATING, *SCORING])
def run(
    output: Annotated[Path, flag(OUTPUT, "DIR", "The folder to write or resume.", "--output", "-o")],
    benchmark: Annotated[
        list[str] | None, flag(TASKS, "NAME", _BENCHMARK_HELP, "--benchmark", "--benchmark-name")
    ] = None,
    problems: Annotated[list[Path] | None, flag(TASKS, "FILE", _PROBLEMS_HELP, "--problems", "--problem-file")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Generate, score and report, with the flags of those commands. Running it again resumes.

    DIR gets report.html, and a folder for each benchmark with its samples and results.

    \b
    Example: fim-eval run --benchmark single_line --backend transformers \\
                 --model Qwen/Qwen2.5-Coder-0.5B -o before
    """
    options["stop"] = [unescaped(text) for text in options["stop"] or ()]
    with resumable(), progress_bars(), settings_warnings_once():
        done = infilling_eval.run(benchmark=benchmark, problems=problems, output=output, **given(options))
    for warning in done.warnings:
        warn(warning)
    if as_json:
        print_json(done.to_dict())
        return
    for name, scores in done.scores.items():
        generation = done.generations[name]
        made = f"{counted(generation.samples, 'sample')}, {generation.new:,} of them new"
        if generation.preset != "none":
            made += f", with preset {generation.preset}"
        print(escape_control(f"{name}: {made}."))
        print_scores(scores, output / name / RESULTS)
        print()
    print(escape_control(f"Wrote {done.page}"))
