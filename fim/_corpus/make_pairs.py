"""`fim pairs`, as a function."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fim._core.transform import PresetLike
from fim._corpus.carry_out import PathLike, carry_out
from fim._corpus.pair_settings import PairSettings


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
    return carry_out(PairSettings, locals())
