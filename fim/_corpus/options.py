"""Checking each option that a user gives a run, on its own."""

import os
from collections.abc import Callable, Collection
from typing import Any

from fim._base.errors import FimError, brief
from fim._base.values import byte_size, choose, fold, share, truth, whole
from fim._core.preset import preset_from
from fim._core.repository import FILE_ORDERS, FIM_FILES
from fim._core.transform import Transform
from fim._corpus.holdout import HOLDOUT_BY
from fim._inputs.filters import FILTER_NAMES
from fim._inputs.filters.paths import checked_globs
from fim._inputs.options import READ_AS
from fim._outputs.formats import OUTPUT_FORMATS
from fim._packing.rules import LEVELS, OVERFLOWS, PACKINGS


def flag_of(option: str) -> str:
    return f"--{fold(option)}"


def transform_from(options: dict[str, Any]) -> Transform:
    if isinstance(options.get("preset"), dict):
        options["preset"] = preset_from(options["preset"], "The preset table")
    if "rate" in options:
        share("--rate", options["rate"])  # so that the message names the flag
    return Transform(**options)


def _name(flag: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise FimError(f"{flag} is {brief(value)}; give a name.")
    return value


def _name_or_path(flag: str, value: object) -> str:
    """A path is made absolute, so that workers and later commands find it."""
    name = _name(flag, os.fspath(value) if isinstance(value, os.PathLike) else value)
    if fold(name) in ("bytes", "humaneval"):
        return fold(name)
    return os.path.abspath(name) if os.path.exists(name) else name


def _problem_sets(flag: str, value: object) -> str | tuple[str, ...] | None:
    given = value if isinstance(value, list | tuple) else [value]
    names = tuple(dict.fromkeys(_name_or_path(flag, each) for each in given))
    if len(names) > 1:
        return names
    return names[0] if names else None


def _columns(flag: str, value: object) -> tuple[str, ...]:
    """One string may name several, with commas between them."""
    given = [value] if isinstance(value, str) else value
    if not isinstance(given, list | tuple):
        raise FimError(f"{flag} is {brief(value)}; give a list of names.")
    names = (name.strip() for each in given for name in str(each).split(","))
    return tuple(dict.fromkeys(name for name in names if name))


def _filters(flag: str, value: object) -> tuple[str, ...]:
    """In the table's order, however they are given."""
    names = {choose(f"{flag} value", name, (*FILTER_NAMES, "all", "none")) for name in _columns(flag, value)}
    if "none" in names and len(names) > 1:
        raise FimError(f"{flag} is given both none and {min(names - {'none'})}. Leave one out.")
    return tuple(name for name in FILTER_NAMES if name in names or "all" in names)


def _holdout(flag: str, value: object) -> float:
    if share(flag, value) == 1:
        raise FimError(f"{flag} is 1, which leaves nothing to train on. Give a share below 1, such as 0.05.")
    return share(flag, value)


CHOICES: dict[str, Collection[str]] = {
    "level": LEVELS,
    "overflow": OVERFLOWS,
    "packing": PACKINGS,
    "to": OUTPUT_FORMATS,
    "file_order": FILE_ORDERS,
    "fim_files": FIM_FILES,
    "read_as": READ_AS,
    "holdout_by": HOLDOUT_BY,
}
# Any option that is in neither table is a name.
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "tokenizer": _name_or_path,
    "decontaminate": _problem_sets,
    "add_sentinels": truth,
    "loss_mask": truth,
    "context_length": lambda flag, value: whole(flag, value, 1),
    "keep_columns": _columns,
    "metadata_rate": share,
    "shard_size": byte_size,
    "include": checked_globs,
    "exclude": checked_globs,
    "filter": _filters,
    "holdout": _holdout,
}


def checked_option(name: str, value: object) -> Any:
    if name in CHOICES:
        return choose(f"{flag_of(name)} value", value, CHOICES[name])
    return _CHECKS.get(name, _name)(flag_of(name), value)
