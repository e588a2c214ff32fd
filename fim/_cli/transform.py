"""The commands that write shards: `fim transform`, `fim pairs` and `fim mix`."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import typer

import fim
from fim._base.cli import Json, resumable, with_flags
from fim._base.terminal import counted, print_json, print_table, progress_bars, warn
from fim._cli.summary import summary_rows
from fim._mixing.options import MixConfig
from fim._pairs.options import PAIRS
from fim._pipeline.config import OUTPUT, TOKENS, TRANSFORM, PairsConfig, TransformConfig
from fim._writers.records import Summary

_Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs, URLs or Hub datasets.")]
_Folders = Annotated[
    list[str],
    typer.Argument(metavar="DIR[=WEIGHT]...", help="Folders of packed rows. Without weights, each goes by its size."),
]


@with_flags(
    TransformConfig,
    main=["output", "preset", "tokenizer", "context_length", "rate"],
    groups=[TRANSFORM, TOKENS, OUTPUT],
)
def transform(inputs: _Inputs, as_json: Json = False, **given: Any) -> None:
    """Split documents into prefix, middle and suffix, and write them as shards.

    Running the same command again resumes it.

    Example: fim transform corpus.jsonl -o out --level context
    """
    _run_and_print(lambda: fim.transform_corpus(inputs, **given), as_json)


@with_flags(
    PairsConfig,
    main=["output", "preset", "tokenizer", "max_tokens", "context"],
    groups=[PAIRS, TRANSFORM, TOKENS, OUTPUT],
)
def pairs(inputs: _Inputs, as_json: Json = False, **given: Any) -> None:
    """Write prompts and completions for fine-tuning, shaped like an editor's requests.

    Running the same command again resumes it.

    Example: fim pairs my-repo -o pairs --preset qwen
    """
    _run_and_print(lambda: fim.make_pairs(inputs, **given), as_json)


@with_flags(MixConfig, main=["output", "tokens", "seed"])
def mix(inputs: _Folders, as_json: Json = False, **given: Any) -> None:
    """Mix folders of packed rows by their share of tokens, and shuffle the rows.

    One folder alone is shuffled. Running the same command again resumes it.

    Example: fim mix python=0.6 go=0.3 docs=0.1 -o mixed --tokens 10B
    """
    _run_and_print(lambda: fim.mix(inputs, **given), as_json)


def _run_and_print(run: Callable[[], dict[str, Any]], as_json: bool) -> None:
    with resumable(), progress_bars():
        summary = run()
    for warning in summary["warnings"]:
        warn(warning)
    if as_json:
        print_json(summary)
    elif summary["complete"]:
        written = f"{summary['output']} ({counted(summary['shards'], 'shard')})"
        print_table([*summary_rows(msgspec.convert(summary, Summary)), ("Speed", _speed(summary)), ("Output", written)])
    else:
        print(f"This part is done. Left to other parts: {counted(summary['units_left'], 'shard')}.")


def _speed(summary: dict[str, Any]) -> str:
    seconds = summary["seconds"]
    if summary["resumed"]:
        return f"{seconds:.1f} s for the remaining {counted(summary['units_run'], 'shard')}"
    unit = "tokens" if "sources" in summary else "characters"
    return f"{seconds:.1f} s, {summary['stats'][unit] / seconds:,.0f} {unit} per second"
