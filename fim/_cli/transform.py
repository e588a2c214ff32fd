"""`fim transform`."""

from typing import Annotated

import typer

import fim
from fim._cli import runs
from fim._cli.app import Json, flag
from fim._cli.runs import CHOICE, FILTERS, OUTPUT, Text, Texts

# The groups of flags.
_WHAT = "The transform"
_IDS = "Tokens and rows"
_REPO = "Repositories"

_DEFAULT_FILTERS = "Default: all for source files; for records, all but generated, minified and duplicates."


def transform(
    context: typer.Context,
    inputs: runs.Inputs,
    output: runs.Output = None,
    to: Annotated[Text, flag(OUTPUT, "parquet|jsonl|megatron", "Default: parquet.")] = None,
    keep_columns: Annotated[Texts, flag(OUTPUT, "A,B", "Input fields to copy to the output. May be repeated.")] = None,
    shard_size: runs.ShardSize = None,
    preset: Annotated[Text, flag(_WHAT, "NAME|FILE.toml", runs.PRESET)] = None,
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
    text_field: runs.TextField = None,
    language_field: runs.LanguageField = None,
    path_field: runs.PathField = None,
    read_as: runs.ReadAs = None,
    dataset_config: runs.DatasetConfig = None,
    split: runs.Split = None,
    revision: runs.Revision = None,
    data_dir: runs.DataDir = None,
    on_error: runs.OnError = None,
    include: runs.Include = None,
    exclude: runs.Exclude = None,
    filter: Annotated[Texts, flag(CHOICE, "NAME", f"{FILTERS} {_DEFAULT_FILTERS}")] = None,
    decontaminate: runs.Decontaminate = None,
    holdout: Annotated[float | None, flag(CHOICE, "SHARE", "For a validation split. Default: 0.")] = None,
    holdout_by: runs.HoldoutBy = None,
    repo_field: Annotated[Text, flag(_REPO, "NAME", "Group files by this field. For source trees, give repo.")] = None,
    file_order: Annotated[
        Text, flag(_REPO, "random|path|input|imports", "Within a repository. Default: random.")
    ] = None,
    fim_files: Annotated[Text, flag(_REPO, "each|last", "Which files may be transformed. Default: each.")] = None,
    metadata_rate: Annotated[
        float | None, flag(_REPO, "P", "The share of repositories with name and paths. Default: 1.")
    ] = None,
    workers: runs.Workers = None,
    part: runs.Part = None,
    scheduler: runs.Scheduler = None,
    config: runs.Config = None,
    as_json: Json = False,
) -> None:
    """Split documents into prefix, middle and suffix, and write them as shards.

    Running the same command again resumes it.

    Example: fim transform corpus.jsonl -o out --level context
    """
    runs.run_and_print(fim.transform_corpus, context.params)
