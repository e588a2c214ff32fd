"""`fim-eval run`."""

from typing import Any

import infilling_eval
from fim._base.cli import Json, resumable, with_flags
from fim._base.terminal import counted, escape_control, print_json, progress_bars, warn
from infilling_eval._cli.generate import settings_warnings_once, unescaped
from infilling_eval._cli.score import print_scores
from infilling_eval._run import RESULTS, RunArguments


@with_flags(RunArguments, main=("model", "backend", "benchmark", "preset", "output"))
def run(as_json: Json = False, **given: Any) -> None:
    """Generate, score and report, with the flags of those commands. Running it again resumes.

    DIR gets report.html, and a folder for each benchmark with its samples and results.

    \b
    Example: fim-eval run --benchmark single_line --backend transformers \\
                 --model Qwen/Qwen2.5-Coder-0.5B -o before
    """
    given["stop"] = [unescaped(text) for text in given.get("stop", ())]
    with resumable(), progress_bars(), settings_warnings_once():
        done = infilling_eval.run(**given)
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
        print_scores(scores, done.output / name / RESULTS)
        print()
    print(escape_control(f"Wrote {done.page}"))
