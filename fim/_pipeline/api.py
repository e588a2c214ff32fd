"""`fim transform` and `fim pairs` as functions: from keywords and a config file to a run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.files import read_toml
from fim._base.options import options_of, takes_options
from fim._base.validation import check_path, choose, normalize_name
from fim._filters.options import check_filters
from fim._pipeline.config import PairsConfig, RunConfig, TransformConfig
from fim._pipeline.options import check_output
from fim._pipeline.record import read_record, with_recorded_defaults
from fim._pipeline.run import run
from fim._writers.folder import Folder

_MAY_NAME_A_FILE = ("preset", "tokenizer", "decontaminate")


@takes_options(TransformConfig)
def transform_corpus(**given: Any) -> dict[str, Any]:
    """Split documents into prefix, middle and suffix, and write them as shards. Calling it again resumes.

    The keywords are the flags of `fim transform`. One that is left out or None takes the config file's value, or its
    default. A flag that may be repeated takes a list, a mix may be a mapping, and `preset` may be a `Preset`.

    Returns:
        What `fim transform --json` prints: `output`, `complete`, `resumed`, `units_run`, `units_left`, `seconds`
        and `warnings`. Once it is complete, also the number of `shards`, and the manifest's `settings`,
        `special_ids`, `stats` and `makeup`, and any `filters` and `holdout`.

    Raises:
        FimError: For bad settings or input. Finished shards are kept.
    """
    return run(*read_config(TransformConfig, given))


@takes_options(PairsConfig)
def make_pairs(**given: Any) -> dict[str, Any]:
    """Write prompts and completions that are shaped like an editor's requests. Calling it again resumes.

    The keywords are the flags of `fim pairs`, and are given as for `transform_corpus`. Each source folder among the
    inputs is a repository.

    Returns:
        What `fim pairs --json` prints, with the keys that `transform_corpus` gives, and any held-out `tasks`.

    Raises:
        FimError: For bad settings or input. Finished shards are kept.
    """
    return run(*read_config(PairsConfig, given))


def read_config(kind: type[RunConfig], given: Mapping[str, Any]) -> tuple[RunConfig, tuple[str, ...]]:
    """Returns the config, and `--filter` as it was given, since the default that it adds to depends on the inputs."""
    file = given.get("config", "")
    options = ({} if file == "" else _read_file(kind, check_path("--config", file))) | dict(given)
    try:
        begun = read_record(Folder(check_output("--output", options.get("output"))))
        if begun and begun.has_first_defaults:
            options = with_recorded_defaults(options, begun.identity)
        return kind.from_options(options), check_filters("--filter", options.get("filter", ()))
    except FimError as error:
        if file:
            raise FimError(f"{error} (The settings come from the flags and {file}.)") from None
        raise


def _read_file(kind: type[RunConfig], path: Path) -> dict[str, Any]:
    names = {normalize_name(name): name for name in options_of(kind) if name not in ("inputs", "config")}
    options: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        try:
            name = names[choose("key", key, names)]
        except FimError as error:
            raise FimError(f"{path}: {error}") from None
        if name in options:
            raise FimError(f"{path} sets {key} twice, in two spellings. Remove one.")
        options[name] = _resolved_beside(path, value) if name in _MAY_NAME_A_FILE else value
    return options


def _resolved_beside(config: Path, value: object) -> object:
    """Returns the value, with each name of a file that lies beside the config as that file's path."""
    if isinstance(value, list):
        return [_resolved_beside(config, each) for each in value]
    if isinstance(value, str) and value and os.path.exists(config.parent / value):
        return str(config.parent / value)
    return value
