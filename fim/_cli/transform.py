"""`fim transform`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import fim
from fim._cli.app import Json, flag, resumable
from fim._cli.summary import summary_rows
from fim._cli.terminal import print_json, print_table, progress_bars, warn

Text = str | None
Texts = list[str] | None

# The groups of flags.
_WHAT = "The transform"
_IDS = "Tokens and rows"
_INPUT = "Input"
_REPO = "Repositories"
_OUTPUT = "Output"
_RUN = "Running"


def transform(
    context: typer.Context,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs, URLs or Hub datasets.")
    ],
    output: Annotated[Text, flag(_OUTPUT, "DIR", "The output folder.", "--output", "-o")] = None,
    to: Annotated[Text, flag(_OUTPUT, "parquet|jsonl|megatron", "Default: parquet.")] = None,
    keep_columns: Annotated[Texts, flag(_OUTPUT, "A,B", "Input fields to copy to the output. May be repeated.")] = None,
    shard_size: Annotated[
        Text, flag(_OUTPUT, "SIZE", "Input to a shard. Default: 4 to 256 MiB, by the corpus's size.")
    ] = None,
    preset: Annotated[Text, flag(_WHAT, "NAME|FILE.toml", "See `fim presets`. Default: openai.")] = None,
    level: Annotated[
        Text, flag(_WHAT, "document|context", "Transform before or after packing. Default: document.")
    ] = None,
    rate: Annotated[float | None, flag(_WHAT, "P", "The share to transform, from 0 to 1. Default: 0.5.")] = None,
    spm_rate: Annotated[
        float | None, flag(_WHAT, "P", "The share of examples in SPM order. Default: the preset's.")
    ] = None,
    span: Annotated[
        Text, flag(_WHAT, "KIND", "char (default), line, token, syntax, or a mix: line=0.7,char=0.3.")
    ] = None,
    language: Annotated[Text, flag(_WHAT, "NAME", "For syntax spans, where a document does not tell its own.")] = None,
    seed: Annotated[int | None, flag(_WHAT, "N", "Another seed gives other cuts. Default: 0.")] = None,
    tokenizer: Annotated[
        Text, flag(_IDS, "NAME|PATH", "A tiktoken encoding, a Hub model, a tokenizer.json, or bytes.")
    ] = None,
    add_sentinels: Annotated[
        bool | None, flag(_IDS, None, "Append missing sentinels to the vocabulary.", "--add-sentinels")
    ] = None,
    context_length: Annotated[int | None, flag(_IDS, "N", "Ids in a row. Default at context level: 2048.")] = None,
    overflow: Annotated[
        Text,
        flag(
            _IDS,
            "spread|carry|trim",
            "At a row's edge: examples of drawn lengths (default), one example, or the paper's lossy rule.",
        ),
    ] = None,
    packing: Annotated[
        Text, flag(_IDS, "stream|best-fit", "best-fit splits no document that fits a row. Default: stream.")
    ] = None,
    loss_mask: Annotated[
        bool | None, flag(_IDS, None, "Add a column that is 0 on prompts and padding, else 1.", "--loss-mask")
    ] = None,
    text_field: Annotated[Text, flag(_INPUT, "NAME", "Default: whichever of text, content and code is there.")] = None,
    language_field: Annotated[Text, flag(_INPUT, "NAME", "Default: language or lang.")] = None,
    path_field: Annotated[Text, flag(_INPUT, "NAME", "Default: path.")] = None,
    read_as: Annotated[Text, flag(_INPUT, "data|source", "For a folder that holds both kinds of file.")] = None,
    dataset_config: Annotated[Text, flag(_INPUT, "NAME", "A dataset's configuration.")] = None,
    split: Annotated[Text, flag(_INPUT, "NAME", "A dataset's split. Default: its only one, or train.")] = None,
    revision: Annotated[Text, flag(_INPUT, "REV", "A Hub dataset's branch, tag or commit.")] = None,
    data_dir: Annotated[Text, flag(_INPUT, "DIR", "Read only this folder of a dataset.")] = None,
    decontaminate: Annotated[
        Texts, flag(_INPUT, "humaneval|FILE", "Drop documents that hold these problems. May be repeated.")
    ] = None,
    on_error: Annotated[Text, flag(_INPUT, "fail|skip", "What a bad record does. Default: fail.")] = None,
    repo_field: Annotated[Text, flag(_REPO, "NAME", "Group files by this field. For source trees, give repo.")] = None,
    file_order: Annotated[Text, flag(_REPO, "random|path", "Within a repository. Default: random.")] = None,
    metadata_rate: Annotated[
        float | None, flag(_REPO, "P", "The share of repositories with name and paths. Default: 1.")
    ] = None,
    workers: Annotated[int | None, flag(_RUN, "N", "Processes to use. Default: one a core.")] = None,
    part: Annotated[Text, flag(_RUN, "I/N", "Run one of N shares of the work. Count I from 0 or from 1.")] = None,
    scheduler: Annotated[Text, flag(_RUN, "ADDRESS", "Run on this Dask cluster.")] = None,
    config: Annotated[Path | None, flag(None, "FILE.toml", "Options by their flags' names. Flags win.")] = None,
    as_json: Json = False,
) -> None:
    """Split documents into prefix, middle and suffix, and write them as shards.

    Running the same command again resumes it.

    Example: fim transform corpus.jsonl -o out --level context
    """
    # A flag that may be repeated, and was not given, arrives as an empty sequence.
    keywords = {name: value for name, value in context.params.items() if name != "as_json" and value not in ((), [])}
    with resumable(), progress_bars():
        summary = fim.transform_corpus(**keywords)
    for warning in summary["warnings"]:
        warn(warning)
    if as_json:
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
