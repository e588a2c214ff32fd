"""What `fim transform` and `fim pairs` share: their common flags, and printing a run."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

import fim
from fim._base.cli import Json, flag, resumable
from fim._base.terminal import print_json, print_table, progress_bars, warn
from fim._cli.summary import summary_rows

# --- What `fim transform` and `fim pairs` share: their common flags, and printing a run.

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


# --- `fim transform`.

# The groups of flags.
_WHAT = "The transform"
_IDS = "Tokens and rows"
_REPO = "Repositories"

_DEFAULT_FILTERS = "Default: all for source files; for records, all but generated, minified and duplicates."


def transform(
    context: typer.Context,
    inputs: Inputs,
    output: Output = None,
    to: Annotated[Text, flag(OUTPUT, "parquet|jsonl|megatron", "Default: parquet.")] = None,
    keep_columns: Annotated[Texts, flag(OUTPUT, "A,B", "Input fields to copy to the output. May be repeated.")] = None,
    shard_size: ShardSize = None,
    preset: Annotated[Text, flag(_WHAT, "NAME|FILE.toml", PRESET)] = None,
    level: Annotated[
        Text,
        flag(
            _WHAT,
            "document|context",
            "Transform before or after packing. Default: context with --context-length or megatron, else document.",
        ),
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
        Text,
        flag(
            _IDS,
            "NAME|PATH",
            "A tiktoken encoding, a Hub model, a tokenizer.json, or bytes. Default for ids: the preset's.",
        ),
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
    text_field: TextField = None,
    language_field: LanguageField = None,
    path_field: PathField = None,
    read_as: ReadAs = None,
    dataset_config: DatasetConfig = None,
    split: Split = None,
    revision: Revision = None,
    data_dir: DataDir = None,
    on_error: OnError = None,
    include: Include = None,
    exclude: Exclude = None,
    filter: Annotated[Texts, flag(CHOICE, "NAME", f"{FILTERS} {_DEFAULT_FILTERS}")] = None,
    decontaminate: Decontaminate = None,
    holdout: Annotated[float | None, flag(CHOICE, "SHARE", "For a validation split. Default: 0.")] = None,
    holdout_by: HoldoutBy = None,
    repo_field: Annotated[Text, flag(_REPO, "NAME", "Group files by this field. For source trees, give repo.")] = None,
    file_order: Annotated[
        Text, flag(_REPO, "random|path|input|imports", "Within a repository. Default: random.")
    ] = None,
    fim_files: Annotated[Text, flag(_REPO, "each|last", "Which files may be transformed. Default: each.")] = None,
    metadata_rate: Annotated[
        float | None, flag(_REPO, "P", "The share of repositories with name and paths. Default: 1.")
    ] = None,
    workers: Workers = None,
    part: Part = None,
    scheduler: Scheduler = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Split documents into prefix, middle and suffix, and write them as shards.

    Running the same command again resumes it.

    Example: fim transform corpus.jsonl -o out --level context
    """
    run_and_print(fim.transform_corpus, context.params)


# --- `fim pairs`.

Count = int | None

# The groups of flags.
_MODEL = "The model's format"
_PAIRS = "The pairs"


def pairs(
    invocation: typer.Context,
    inputs: Inputs,
    output: Output = None,
    to: Annotated[Text, flag(OUTPUT, "parquet|jsonl", "Default: parquet.")] = None,
    shard_size: ShardSize = None,
    preset: Annotated[Text, flag(_MODEL, "NAME|FILE.toml", PRESET)] = None,
    tokenizer: Annotated[
        Text, flag(_MODEL, "NAME|PATH", "The model's. Default: the preset's own, from the Hub.")
    ] = None,
    add_sentinels: Annotated[
        bool | None, flag(_MODEL, None, "Append missing sentinels to the vocabulary.", "--add-sentinels")
    ] = None,
    spm_rate: Annotated[float | None, flag(_MODEL, "P", "The share in SPM order. Default: the preset's.")] = None,
    middle: Annotated[
        Texts,
        flag(
            _PAIRS,
            "KIND[=WEIGHT],...",
            "May be repeated. Default: cursor=35, line=20, block=15, syntax=15, char=5, empty=10.",
        ),
    ] = None,
    per_file: Annotated[Count, flag(_PAIRS, "N", "At most. Default: one for each 10 lines of code, up to 50.")] = None,
    max_tokens: Annotated[Count, flag(_PAIRS, "N", "In prompt and completion together. Default: 1024.")] = None,
    max_middle_tokens: Annotated[Count, flag(_PAIRS, "N", "In a middle. Default: 128.")] = None,
    context: Annotated[
        Text, flag(_PAIRS, "none|imports|similar", "Other files of the repository to show. Default: none.")
    ] = None,
    context_tokens: Annotated[Count, flag(_PAIRS, "N", "For those. Default: a quarter of --max-tokens.")] = None,
    language: Annotated[Text, flag(_PAIRS, "NAME", "For syntax middles, where a file does not tell its own.")] = None,
    seed: Annotated[Count, flag(_PAIRS, "N", "Another seed gives other cuts, and the same split. Default: 0.")] = None,
    text_field: TextField = None,
    language_field: LanguageField = None,
    path_field: PathField = None,
    repo_field: Annotated[Text, flag(INPUT, "NAME", "Default: repo or repo_name; for a source tree, its name.")] = None,
    read_as: ReadAs = None,
    dataset_config: DatasetConfig = None,
    split: Split = None,
    revision: Revision = None,
    data_dir: DataDir = None,
    on_error: OnError = None,
    include: Include = None,
    exclude: Exclude = None,
    filter: Annotated[Texts, flag(CHOICE, "NAME", f"{FILTERS} Default: all.")] = None,
    decontaminate: Decontaminate = None,
    holdout: Annotated[float | None, flag(CHOICE, "SHARE", "For the validation split. Default: 0.05.")] = None,
    holdout_by: HoldoutBy = None,
    workers: Workers = None,
    part: Part = None,
    scheduler: Scheduler = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Write prompts and completions for fine-tuning, shaped like an editor's requests.

    Running the same command again resumes it.

    Example: fim pairs my-repo -o pairs --preset qwen
    """
    run_and_print(fim.make_pairs, invocation.params)
