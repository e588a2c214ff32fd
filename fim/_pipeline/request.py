"""What a user asks of a run, from keywords and a config file: its settings, and how it is to be carried out."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.files import read_toml
from fim._base.parallel import Runner, worker_count
from fim._base.streams import is_url
from fim._base.validation import check_path, choose, normalize_name
from fim._pipeline.config import Additions, TransformConfig, checked_option
from fim._pipeline.record import read_record, with_recorded_defaults
from fim._writers.folder import Folder

# These never change the output, so they may differ when a run is resumed.
_RUN_OPTIONS = ("output", "workers", "part", "scheduler", "on_error")
_MAY_NAME_A_FILE = ("preset", "tokenizer", "decontaminate")


class Part(NamedTuple):
    """Every `total`th unit, from unit `number`."""

    number: int
    total: int


class Request(NamedTuple):
    settings: TransformConfig
    output: Path
    runner: Runner
    part: Part
    skip: bool  # whether bad records are skipped
    filters: Additions  # as they were given, since the default depends on the inputs


def read_request(
    kind: type[TransformConfig], keywords: Mapping[str, Any], config: str | os.PathLike[str] | None
) -> Request:
    """A keyword that is None was not given. The others win over the config file."""
    options = _read_config(kind, check_path("--config", config)) if config not in (None, "") else {}
    options |= {name: value for name, value in keywords.items() if value is not None}
    try:
        return _checked(kind, options)
    except FimError as error:
        if config:
            raise FimError(f"{error} (The settings come from the flags and {config}.)") from None
        raise


def _checked(kind: type[TransformConfig], options: dict[str, Any]) -> Request:
    _check_column_names(options.get("keep_columns"))
    runner = Runner(worker_count(options.get("workers")), _address(options.get("scheduler")))
    on_error = choose("--on-error value", options.get("on_error", "fail"), ("fail", "skip"))
    part = _parse_part(options.get("part", "0/1"))
    output = options.get("output")
    if output in (None, ""):
        raise FimError("There is no output folder. Add -o DIR.")
    if isinstance(output, str) and is_url(output):
        raise FimError(f"The output {output} is a URL. Write to a local or mounted folder, then upload it.")
    folder = check_path("The output", output)
    begun = read_record(Folder(folder))
    if begun and begun.has_first_defaults:
        options = with_recorded_defaults(options, begun.identity)
    settings = kind.from_options({name: options[name] for name in kind.options if name in options})
    filters = checked_option("filter", options.get("filter", ()))
    return Request(settings, folder, runner, part, skip=on_error == "skip", filters=filters)


def _read_config(kind: type[TransformConfig], path: Path) -> dict[str, Any]:
    names = {normalize_name(name): name for name in (*kind.options, *_RUN_OPTIONS)}
    options: dict[str, Any] = {}
    for key, value in read_toml(path).items():
        try:
            name = names[choose("key", key, names)]
        except FimError as error:
            raise FimError(f"{path}: {error}") from None
        if name in options:
            raise FimError(f"{path} sets {key} twice, in two spellings. Remove one.")
        options[name] = _beside(path, value) if name in _MAY_NAME_A_FILE else value
    return options


def _beside(config: Path, value: object) -> object:
    """The value, with each name of a file that lies beside the config as that file's path."""
    if isinstance(value, list):
        return [_beside(config, each) for each in value]
    if isinstance(value, str) and value and os.path.exists(config.parent / value):
        return str(config.parent / value)
    return value


def _check_column_names(names: object) -> None:
    if isinstance(names, list | tuple) and not all(isinstance(name, str) for name in names):
        raise FimError(f"--keep-columns is {short_repr(names)}; give a list of names, each a string.")


def _address(scheduler: object) -> str | None:
    if scheduler is None or isinstance(scheduler, str):
        return scheduler
    raise FimError(f"--scheduler is {short_repr(scheduler)}; give an address such as tcp://host:8786, as a string.")


def _parse_part(part: object) -> Part:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(part))
    if match:
        number, total = map(int, match.groups())
        if total > 0 and number <= total:
            return Part(number % total, total)  # counted from 0 or from 1, each number is another part
    raise FimError(f"--part is {short_repr(part)}; write I/N, with I from 0 to N-1 or from 1 to N, such as 3/8.")
