"""What the functions that write a folder share: from their arguments to their summary."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, short_repr
from fim._core.transform import PresetLike
from fim._pipeline.config import PairsConfig, TransformConfig
from fim._pipeline.diagnostics import warnings_for
from fim._pipeline.request import read_request
from fim._pipeline.run import Outcome, Run
from fim._writers.folder import Folder
from fim._writers.manifest import main_parts

# --- What the functions that write a folder share: from their arguments to their summary.

PathLike = str | os.PathLike[str]


def carry_out(kind: type[TransformConfig], arguments: Mapping[str, Any]) -> dict[str, Any]:
    started = time.perf_counter()
    keywords = {name: value for name, value in arguments.items() if name not in ("inputs", "config")}
    request = read_request(kind, keywords, arguments["config"])
    run = Run(_input_names(arguments["inputs"]), request)
    outcome = run.execute()
    return _summary(outcome, run.folder, request.output, time.perf_counter() - started)


def _input_names(inputs: object) -> list[str]:
    if isinstance(inputs, str | os.PathLike):
        return [os.fspath(inputs)]
    # Iterating a mapping or a data frame would give its keys, which could pass for paths.
    if not isinstance(inputs, Iterable) or isinstance(inputs, Mapping) or hasattr(inputs, "iloc"):
        inputs = [inputs]
    names = []
    for given in inputs:
        if not isinstance(given, str | os.PathLike):
            raise FimError(
                f"An input is {short_repr(given)}; give the path of a file or folder, a glob, a URL or a Hub dataset's "
                "name. For documents in memory, use fim.Transform or fim.Packer."
            )
        names.append(os.fspath(given))
    if not names:
        raise FimError("There are no inputs. Give at least one file or folder.")
    return sorted(names) if isinstance(inputs, Set) else names  # a set's own order differs from run to run


def _summary(outcome: Outcome, folder: Folder, output: Path, seconds: float) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "output": str(output),
        "complete": folder.manifest_path.exists(),
        "resumed": outcome.resumed,
        "units_run": outcome.units_run,
        "units_left": outcome.units_left,
        "seconds": round(seconds, 3),
        "warnings": list(outcome.notes),
    }
    if summary["complete"]:
        manifest = folder.manifest()
        summary["warnings"] += warnings_for(manifest, output)
        summary["shards"] = len(manifest["shards"])
        summary |= main_parts(manifest)
    return summary


# --- `fim transform`, as a function.


def transform_corpus(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    level: str | None = None,
    rate: float | None = None,
    spm_rate: float | None = None,
    span: str | Mapping[str, float] | None = None,
    seed: int | None = None,
    preset: PresetLike | None = None,
    tokenizer: PathLike | None = None,
    add_sentinels: bool | None = None,
    context_length: int | None = None,
    overflow: str | None = None,
    text_field: str | None = None,
    keep_columns: str | Sequence[str] | None = None,
    language: str | None = None,
    language_field: str | None = None,
    path_field: str | None = None,
    repo_field: str | None = None,
    file_order: str | None = None,
    metadata_rate: float | None = None,
    decontaminate: PathLike | Sequence[PathLike] | None = None,
    read_as: str | None = None,
    dataset_config: str | None = None,
    split: str | None = None,
    to: str | None = None,
    shard_size: int | str | None = None,
    workers: int | None = None,
    part: str | None = None,
    scheduler: str | None = None,
    on_error: str | None = None,
    config: PathLike | None = None,
    revision: str | None = None,
    data_dir: str | None = None,
    packing: str | None = None,
    loss_mask: bool | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    filter: str | Sequence[str] | None = None,
    holdout: float | None = None,
    holdout_by: str | None = None,
    fim_files: str | None = None,
) -> dict[str, Any]:
    """Split documents into prefix, middle and suffix, and write them as shards. Calling it again resumes.

    The keywords are the flags of `fim transform`. One that is None takes the config file's value, or its default.

    Args:
        inputs: Files, folders, globs, URLs or Hub datasets: one, or several.
        output: The output folder.
        level: "document" transforms before packing, and "context" after. Default: "context" with `context_length`
            or for Megatron, and otherwise "document".
        rate: The share to transform, from 0 to 1. Default: 0.5.
        spm_rate: The share of examples in SPM order. Default: the preset's.
        span: "char" (the default), "line", "token", "syntax", or a mix such as {"line": 0.7, "char": 0.3}.
        seed: Another seed gives other cuts. Default: 0.
        preset: A name from `PRESETS`, a TOML file, or a `Preset`. Default: the one that fits `tokenizer`, or else
            "openai".
        tokenizer: The name of a tiktoken encoding or a Hub model, a tokenizer.json or its folder, or "bytes".
            Without one the output is text, unless another setting needs ids; then it is the preset's own.
        add_sentinels: Append missing sentinels to the vocabulary.
        context_length: Ids in a row. Default: 2048 at context level, and otherwise one row a document.
        overflow: For text that runs past a row's edge. "spread" (the default) makes examples of drawn lengths, and
            "carry" one example; neither loses anything. "trim" is the paper's rule.
        text_field: The field that holds the text, such as "meta.content". Default: text, content or code.
        keep_columns: Input fields to copy to the output.
        language: For syntax spans, where a document does not tell its own.
        language_field: The field that names the language. Default: language or lang.
        path_field: The field that holds a file's path. Default: path, file_path, max_stars_repo_path and the like.
        repo_field: Group files into repositories by this field. For source trees, give "repo".
        file_order: Within a repository: "random" (the default), "path", "input" or "imports".
        metadata_rate: The share of repositories whose name and paths are written. Default: 1.
        decontaminate: Drop documents that hold these problems: a problems file, or a list of them. They add to
            "humaneval", which "none" clears.
        read_as: "data" or "source", for a folder that holds both kinds of file.
        dataset_config: A dataset's configuration.
        split: A dataset's split, or "all" of a folder's. Default: its only one, or train.
        to: "parquet" (the default), "jsonl" or "megatron".
        shard_size: Input to a shard, in bytes or as "64MiB". Default: 4 to 256 MiB, by the corpus's size.
        workers: Processes to use. Default: one a core.
        part: "I/N" runs one of N shares of the work. Count I from 0 or from 1.
        scheduler: The address of a Dask cluster to run on.
        on_error: What a bad record does: "fail" (the default) or "skip".
        config: A TOML file of options by their flags' names.
        revision: A Hub dataset's branch, tag or commit.
        data_dir: Read only this folder of a dataset.
        packing: "stream" (the default) joins documents in their order. "best-fit" splits no document that fits a row.
        loss_mask: Add the column `loss_mask`: 0 on an example's prompt and on padding, and otherwise 1.
        include: Read only documents whose path matches one of these globs, which are as in .gitignore.
        exclude: Leave out documents whose path matches one of these.
        filter: Any of "hidden", "lockfiles", "generated", "vendored", "notebooks", "minified", "secrets",
            "sentinels" and "duplicates", or "all". They add to the default, which "none" clears. Default: all for
            source files; for records, all but "generated", "minified" and "duplicates".
        holdout: The share to put in a validation split. Default: 0.
        holdout_by: What is held out whole: "file" (the default) or "repository".
        fim_files: Which files of a repository may be transformed: "each" (the default) or the "last".

    Returns:
        What `fim transform --json` prints: `output`, `complete`, `resumed`, `units_run`, `units_left`, `seconds`
        and `warnings`. Once it is complete, also the number of `shards`, and the manifest's `settings`,
        `special_ids`, `stats` and `makeup`, and any `filters` and `holdout`.

    Raises:
        FimError: For bad settings or input. Finished shards are kept.
    """
    return carry_out(TransformConfig, locals())


# --- `fim pairs`, as a function.


def make_pairs(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike | None = None,
    *,
    preset: PresetLike | None = None,
    tokenizer: PathLike | None = None,
    add_sentinels: bool | None = None,
    spm_rate: float | None = None,
    seed: int | None = None,
    middle: str | Sequence[str] | Mapping[str, float] | None = None,
    per_file: int | None = None,
    max_tokens: int | None = None,
    max_middle_tokens: int | None = None,
    context: str | None = None,
    context_tokens: int | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    filter: str | Sequence[str] | None = None,
    decontaminate: PathLike | Sequence[PathLike] | None = None,
    holdout: float | None = None,
    holdout_by: str | None = None,
    text_field: str | None = None,
    language: str | None = None,
    language_field: str | None = None,
    path_field: str | None = None,
    repo_field: str | None = None,
    read_as: str | None = None,
    dataset_config: str | None = None,
    split: str | None = None,
    revision: str | None = None,
    data_dir: str | None = None,
    to: str | None = None,
    shard_size: int | str | None = None,
    workers: int | None = None,
    part: str | None = None,
    scheduler: str | None = None,
    on_error: str | None = None,
    config: PathLike | None = None,
) -> dict[str, Any]:
    """Write prompts and completions that are shaped like an editor's requests. Calling it again resumes.

    The keywords are the flags of `fim pairs`. One that is None takes the config file's value, or its default.

    Args:
        inputs: Files, folders, globs, URLs or Hub datasets: one, or several. Each source folder is a repository.
        output: The output folder.
        preset: A name from `PRESETS`, a TOML file, or a `Preset`. Default: the one that fits `tokenizer`, or else
            "openai".
        tokenizer: The model's, by name or path. Default: the preset's own, from the Hub.
        add_sentinels: Append missing sentinels to the vocabulary.
        spm_rate: The share of pairs in SPM order. Default: the preset's.
        seed: Another seed gives other cuts, and the same split. Default: 0.
        middle: Any of "cursor", "line", "block", "syntax", "char" and "empty", with weights as in "line=3,cursor=1"
            or {"line": 3, "cursor": 1}. Default: a mix of all six.
        per_file: The most pairs from one file. Default: one for each 10 lines of code, up to 50.
        max_tokens: The most in a prompt and its completion together. Default: 1024.
        max_middle_tokens: The most in a middle. Default: 128, or half of `max_tokens` if that is less.
        context: Which other files of the repository a prompt shows: "none" (the default), "imports" or "similar".
        context_tokens: The most that those take. Default: a quarter of `max_tokens`.
        include: Read only documents whose path matches one of these globs, which are as in .gitignore.
        exclude: Leave out documents whose path matches one of these.
        filter: Any of "hidden", "lockfiles", "generated", "vendored", "notebooks", "minified", "secrets",
            "sentinels" and "duplicates", or "all". They add to the default, which "none" clears. Default: "all".
        decontaminate: Drop documents that hold these problems: a problems file, or a list of them. They add to
            "humaneval", which "none" clears.
        holdout: The share to put in the validation split. Default: 0.05.
        holdout_by: What is held out whole: "file" (the default) or "repository".
        text_field: The field that holds the text, such as "meta.content". Default: text, content or code.
        language: For syntax middles, where a document does not tell its own.
        language_field: The field that names the language. Default: language or lang.
        path_field: The field that holds a file's path. Default: path, file_path, max_stars_repo_path and the like.
        repo_field: The field that names its repository. Default: repo or repo_name.
        read_as: "data" or "source", for a folder that holds both kinds of file.
        dataset_config: A dataset's configuration.
        split: A dataset's split, or "all" of a folder's. Default: its only one, or train.
        revision: A Hub dataset's branch, tag or commit.
        data_dir: Read only this folder of a dataset.
        to: "parquet" (the default) or "jsonl".
        shard_size: Input to a shard, in bytes or as "64MiB". Default: 4 to 256 MiB, by the corpus's size.
        workers: Processes to use. Default: one a core.
        part: "I/N" runs one of N shares of the work. Count I from 0 or from 1.
        scheduler: The address of a Dask cluster to run on.
        on_error: What a bad record does: "fail" (the default) or "skip".
        config: A TOML file of options by their flags' names.

    Returns:
        What `fim pairs --json` prints, with the keys that `transform_corpus` gives.

    Raises:
        FimError: For bad settings or input. Finished shards are kept.
    """
    return carry_out(PairsConfig, locals())
