"""`fim tune`. Its flags are the fields of `fim._tuning.options`."""

import contextlib
import shlex
from typing import Annotated, Any

import typer

import fim
from fim._base.cli import Json, resumable, with_flags
from fim._base.terminal import escape_control, print_json, print_table, progress_bars
from fim._tuning.options import TuneConfig
from fim._tuning.run import is_first_process

_Pairs = Annotated[str, typer.Argument(metavar="PAIRS", help="The folder that `fim pairs` wrote.")]


@with_flags(TuneConfig, main=["model", "output"])
def tune(pairs: _Pairs, as_json: Json = False, **given: Any) -> None:
    """Fine-tune a model on pairs, and write it with the settings for editors.

    Running the same command again resumes it. For several GPUs, start it with `accelerate launch -m fim tune`.

    Example: fim tune pairs --model Qwen/Qwen2.5-Coder-1.5B -o tuned
    """
    with resumable(), progress_bars() if is_first_process() else contextlib.nullcontext():
        summary = fim.tune(pairs, **given)
    if not is_first_process():
        return
    if as_json:
        print_json(summary)
        return
    scores = {each["step"]: each["exact_match"] for each in summary["checkpoints"]}
    best = summary["best_step"]
    print_table(
        [
            ("Training", f"{summary['steps']:,} steps, on {summary['pairs']:,} pairs"),
            ("Slice", f"{summary['slice_pairs']:,} pairs, from training files that were set aside"),
            ("Exact match", f"{summary['untuned']:.1%} untuned, and {scores[best]:.1%} at step {best:,}, the best"),
            ("Output", summary["output"]),
        ]
    )
    problems, model = shlex.quote(f"{pairs}/problems.jsonl"), shlex.quote(summary["output"])
    print("\nThe slice chose the checkpoint, so its score is too high. Score the held-out tasks, and compare the base:")
    print(escape_control(f"  fim-eval run --problems {problems} --model {model} -o after"))
