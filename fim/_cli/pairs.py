"""`fim pairs`."""

from typing import Annotated

import typer

import fim
from fim._cli import runs
from fim._cli.app import Json, flag
from fim._cli.runs import CHOICE, FILTERS, INPUT, OUTPUT, Text, Texts

Count = int | None

# The groups of flags.
_MODEL = "The model's format"
_PAIRS = "The pairs"


def pairs(
    invocation: typer.Context,
    inputs: runs.Inputs,
    output: runs.Output = None,
    to: Annotated[Text, flag(OUTPUT, "parquet|jsonl", "Default: parquet.")] = None,
    shard_size: runs.ShardSize = None,
    preset: Annotated[Text, flag(_MODEL, "NAME|FILE.toml", runs.PRESET)] = None,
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
    text_field: runs.TextField = None,
    language_field: runs.LanguageField = None,
    path_field: runs.PathField = None,
    repo_field: Annotated[Text, flag(INPUT, "NAME", "Default: repo or repo_name; for a source tree, its name.")] = None,
    read_as: runs.ReadAs = None,
    dataset_config: runs.DatasetConfig = None,
    split: runs.Split = None,
    revision: runs.Revision = None,
    data_dir: runs.DataDir = None,
    on_error: runs.OnError = None,
    include: runs.Include = None,
    exclude: runs.Exclude = None,
    filter: Annotated[Texts, flag(CHOICE, "NAME", f"{FILTERS} Default: all.")] = None,
    decontaminate: runs.Decontaminate = None,
    holdout: Annotated[float | None, flag(CHOICE, "SHARE", "For the validation split. Default: 0.05.")] = None,
    holdout_by: runs.HoldoutBy = None,
    workers: runs.Workers = None,
    part: runs.Part = None,
    scheduler: runs.Scheduler = None,
    config: runs.Config = None,
    as_json: Json = False,
) -> None:
    """Write prompts and completions for fine-tuning, shaped like an editor's requests.

    Running the same command again resumes it.

    Example: fim pairs my-repo -o pairs --preset qwen
    """
    runs.run_and_print(fim.make_pairs, invocation.params)
