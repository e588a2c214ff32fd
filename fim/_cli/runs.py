"""What `fim transform` and `fim pairs` share: their common flags, and printing a run."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from fim._cli.app import flag, resumable
from fim._cli.summary import summary_rows
from fim._cli.terminal import print_json, print_table, progress_bars, warn

Text = str | None
Texts = list[str] | None

# The groups of flags.
INPUT = "Input"
CHOICE = "Filters and the held-out split"
OUTPUT = "Output"
_RUN = "Running"

FILTERS = (
    "hidden, lockfiles, generated, vendored, notebooks, minified, secrets, sentinels, duplicates or all. Adds to the "
    "default, which none clears. May be repeated."
)
PRESET = "See `fim presets`. Default: the one that fits --tokenizer, or else openai."

Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs, URLs or Hub datasets.")]
Output = Annotated[Text, flag(OUTPUT, "DIR", "The output folder.", "--output", "-o")]
ShardSize = Annotated[Text, flag(OUTPUT, "SIZE", "Input to a shard. Default: 4 to 256 MiB, by the corpus's size.")]
TextField = Annotated[Text, flag(INPUT, "NAME", "Such as meta.content. Default: text, content or code.")]
LanguageField = Annotated[Text, flag(INPUT, "NAME", "Default: language or lang.")]
PathField = Annotated[Text, flag(INPUT, "NAME", "Default: path, file_path, max_stars_repo_path and the like.")]
ReadAs = Annotated[Text, flag(INPUT, "data|source", "For a folder that holds both kinds of file.")]
DatasetConfig = Annotated[Text, flag(INPUT, "NAME", "A dataset's configuration.")]
Split = Annotated[Text, flag(INPUT, "NAME", "Or all, for a folder of files. Default: the only one, or train.")]
Revision = Annotated[Text, flag(INPUT, "REV", "A Hub dataset's branch, tag or commit.")]
DataDir = Annotated[Text, flag(INPUT, "DIR", "Read only this folder of a dataset.")]
OnError = Annotated[Text, flag(INPUT, "fail|skip", "What a bad record does. Default: fail.")]
Include = Annotated[Texts, flag(CHOICE, "GLOB", "Read only paths that match, as in .gitignore. May be repeated.")]
Exclude = Annotated[Texts, flag(CHOICE, "GLOB", "Leave out paths that match. May be repeated.")]
Decontaminate = Annotated[
    Texts,
    flag(
        CHOICE,
        "NAME|FILE",
        "Drop documents with these problems. Adds to humaneval, which none clears. May be repeated.",
    ),
]
HoldoutBy = Annotated[Text, flag(CHOICE, "file|repository", "What is held out whole. Default: file.")]
Workers = Annotated[int | None, flag(_RUN, "N", "Processes to use. Default: one a core.")]
Part = Annotated[Text, flag(_RUN, "I/N", "Run one of N shares of the work. Count I from 0 or from 1.")]
Scheduler = Annotated[Text, flag(_RUN, "ADDRESS", "Run on this Dask cluster.")]
Config = Annotated[Path | None, flag(None, "FILE.toml", "Options by their flags' names. Flags win.")]


def run_and_print(function: Callable[..., dict[str, Any]], flags: dict[str, Any]) -> None:
    # A flag that may be repeated, and was not given, arrives as an empty sequence.
    keywords = {name: value for name, value in flags.items() if name != "as_json" and value not in ((), [])}
    with resumable(), progress_bars():
        summary = function(**keywords)
    for warning in summary["warnings"]:
        warn(warning)
    if flags["as_json"]:
        print_json(summary)
    elif summary["complete"]:
        written = f"{summary['output']} ({summary['shards']:,} shards)"
        print_table([*summary_rows(summary), ("Speed", _speed(summary)), ("Output", written)])
    else:
        print(f"This part is done. {summary['units_left']} units are left to other parts.")


def _speed(summary: dict[str, Any]) -> str:
    seconds = summary["seconds"]
    if summary["resumed"]:
        return f"{seconds:.1f} s for the {summary['units_run']} units that were left"
    return f"{seconds:.1f} s, {summary['stats']['characters'] / seconds / 1e6:.1f} million characters a second"
