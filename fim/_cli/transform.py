"""`fim transform`."""

import os
import re
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fim._base.errors import FimError, brief
from fim._base.toml import read_toml
from fim._base.values import choose
from fim._cli.app import Json, Workers, flag, resumable
from fim._cli.summary import summary_rows, warnings_for
from fim._cli.terminal import print_json, print_table, progress_bars, warn

if TYPE_CHECKING:
    from fim._corpus.run import Outcome

_RUN_OPTIONS = ("output", "workers", "part", "scheduler", "on_error")


def transform(
    context: typer.Context,
    inputs: Annotated[
        list[str], typer.Argument(metavar="INPUT...", help="Files, folders, globs, URLs or Hub datasets.")
    ],
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="DIR", help="The output folder.")] = None,
    level: Annotated[
        str | None, flag(None, "document|context", "Transform before or after packing. Default: document.")
    ] = None,
    rate: Annotated[float | None, flag(None, "P", "The share to transform, from 0 to 1. Default: 0.5.")] = None,
    spm_rate: Annotated[
        float | None, flag(None, "P", "The share of examples in SPM order. Default: the preset's.")
    ] = None,
    span: Annotated[
        str | None, flag(None, "KIND", "char (default), line, token, syntax, or a mix: line=0.7,char=0.3.")
    ] = None,
    seed: Annotated[int | None, flag(None, "N", "Default: 0.")] = None,
    preset: Annotated[str | None, flag(None, "NAME|FILE.toml", "See `fim presets`. Default: openai.")] = None,
    tokenizer: Annotated[
        str | None, flag(None, "NAME|PATH", "A tiktoken encoding, a Hub model, a tokenizer.json, or bytes.")
    ] = None,
    add_sentinels: Annotated[
        bool | None, typer.Option("--add-sentinels", help="Append missing sentinels to the vocabulary.")
    ] = None,
    context_length: Annotated[int | None, flag(None, "N", "Ids in a row. Default at context level: 2048.")] = None,
    overflow: Annotated[
        str | None, flag(None, "carry|trim", "carry (default) loses nothing; trim is the paper's rule.")
    ] = None,
    text_field: Annotated[
        str | None, flag(None, "NAME", "Default: whichever of text, content and code is there.")
    ] = None,
    keep_columns: Annotated[str | None, flag(None, "A,B", "Input fields to copy to the output.")] = None,
    language: Annotated[
        str | None, flag(None, "NAME", "For syntax spans, where a document does not tell its own.")
    ] = None,
    language_field: Annotated[str | None, flag(None, "NAME", "Default: language or lang.")] = None,
    path_field: Annotated[str | None, flag(None, "NAME", "Default: path.")] = None,
    repo_field: Annotated[
        str | None, flag(None, "NAME", "Group files by this field. For source trees, give repo.")
    ] = None,
    file_order: Annotated[str | None, flag(None, "random|path", "Within a repository. Default: random.")] = None,
    metadata_rate: Annotated[
        float | None, flag(None, "P", "The share of repositories with name and paths. Default: 1.")
    ] = None,
    decontaminate: Annotated[
        str | None, flag(None, "humaneval|FILE", "Drop documents that hold these problems.")
    ] = None,
    read_as: Annotated[str | None, flag(None, "data|source", "For a folder that holds both kinds of file.")] = None,
    dataset_config: Annotated[str | None, flag(None, "NAME", "A dataset's configuration.")] = None,
    split: Annotated[str | None, flag(None, "NAME", "A dataset's split. Default: train.")] = None,
    to: Annotated[str | None, flag(None, "parquet|jsonl|megatron", "Default: parquet.")] = None,
    shard_size: Annotated[
        str | None, flag(None, "SIZE", "Input to a shard. Default: 4 to 256 MiB, by the corpus's size.")
    ] = None,
    workers: Workers = None,
    part: Annotated[str | None, flag(None, "I/N", "Run one of N shares of the work. Count I from 0 or from 1.")] = None,
    scheduler: Annotated[str | None, flag(None, "ADDRESS", "Run on this Dask cluster.")] = None,
    on_error: Annotated[str | None, flag(None, "fail|skip", "What a bad record does. Default: fail.")] = None,
    config: Annotated[Path | None, flag(None, "FILE.toml", "Options by their flags' names. Flags win.")] = None,
    as_json: Json = False,
) -> None:
    """Split documents into prefix, middle and suffix, and write them as shards.

    Running the same command again resumes it.

    Example: fim transform corpus.jsonl -o out --level context
    """
    started = time.perf_counter()
    from fim._base.executors import worker_count
    from fim._base.runner import Runner
    from fim._corpus.run import Run
    from fim._corpus.settings import OPTIONS, Settings

    names = (*OPTIONS, *_RUN_OPTIONS)
    options = (_read_config(config, names) if config else {}) | {
        name: value for name in names if (value := context.params[name]) is not None
    }
    try:
        settings = Settings.from_options({name: options.get(name) for name in OPTIONS})
        cores = worker_count(options.get("workers"))
        skip = choose("--on-error value", options.get("on_error", "fail"), ("fail", "skip")) == "skip"
        share = _parse_part(options.get("part", "0/1"))
        if not options.get("output"):
            raise FimError("There is no output folder. Add -o DIR.")
    except FimError as error:
        raise FimError(f"{error} (The settings come from the flags and {config}.)" if config else error) from None
    folder = Path(str(options["output"]))
    if "://" in str(options["output"]):
        raise FimError(f"The output {options['output']} is a URL. Write to a local or mounted folder, then upload it.")
    with resumable(), progress_bars():
        outcome = Run(inputs, folder, settings, skip).execute(Runner(cores, options.get("scheduler")), share)
    _report(outcome, folder, time.perf_counter() - started, as_json)


def _read_config(path: Path, names: tuple[str, ...]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        try:
            name = choose("key", key, [name.replace("_", "-") for name in names]).replace("-", "_")
        except FimError as error:
            raise FimError(f"{path}: {error}") from None
        if name in options:
            raise FimError(f"{path} sets {key} twice, in two spellings. Remove one.")
        # A file that the config names may lie beside it.
        beside = name in ("preset", "tokenizer", "decontaminate") and isinstance(value, str)
        options[name] = str(path.parent / value) if beside and os.path.exists(path.parent / value) else value
    return options


def _parse_part(part: object) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(part))
    if not match or not int(match[1]) <= int(match[2]) > 0:
        raise FimError(f"--part is {brief(part)}; write I/N, with I from 0 to N-1 or from 1 to N, such as 3/8.")
    return int(match[1]) % int(match[2]), int(match[2])


def _report(outcome: "Outcome", folder: Path, seconds: float, as_json: bool) -> None:
    manifest = outcome.manifest
    notes = [*outcome.notes, *(warnings_for(manifest, folder) if manifest else ())]
    for note in notes:
        warn(note)
    if as_json:
        result = {
            "output": str(folder),
            "complete": bool(manifest),
            "units_run": outcome.ran,
            "units_left": outcome.left,
        }
        described = {key: manifest[key] for key in ("settings", "special_ids", "stats")} if manifest else {}
        print_json(result | {"seconds": round(seconds, 3), "warnings": notes} | described)
    elif not manifest:
        print(f"This part is done. {outcome.left} of {outcome.units} units are left to other parts.")
    else:
        speed = f"{seconds:.1f} s, {manifest['stats']['characters'] / seconds / 1e6:.1f} million characters a second"
        if outcome.resumed:
            speed = f"{seconds:.1f} s for the {outcome.ran} units that were left"
        print_table(
            [
                *summary_rows(manifest),
                ("Speed", speed),
                ("Output", f"{folder} ({len(manifest['shards']):,} shards)"),
            ]
        )
