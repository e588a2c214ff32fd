"""Checking each option that a user gives a run, on its own."""

import os
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from fim._base.errors import FimError, brief
from fim._base.values import byte_size, choose, fold, share, truth, whole
from fim._core.preset import preset_from
from fim._core.repository import FILE_ORDERS, FIM_FILES
from fim._core.transform import Transform
from fim._inputs.filters import FILTER_NAMES
from fim._inputs.filters.paths import checked_globs
from fim._inputs.options import HOLDOUT_BY, READ_AS
from fim._outputs.formats import OUTPUT_FORMATS
from fim._packing.rules import LEVELS, OVERFLOWS, PACKINGS
from fim._vocab.presets import load_vocabulary, preset_for

NONE = "none"


class Additions(NamedTuple):
    """The values of an option that adds to its default, which `none` clears."""

    names: tuple[str, ...] = ()
    clears_default: bool = False

    def added_to(self, default: tuple[str, ...]) -> tuple[str, ...]:
        return self.names if self.clears_default else tuple(dict.fromkeys([*default, *self.names]))


def filters_with(default: tuple[str, ...], given: Additions) -> tuple[str, ...]:
    """Returns the filters in force, in the table's order."""
    names = given.added_to(default)
    return tuple(name for name in FILTER_NAMES if name in names or "all" in names)


def problem_sets_with(default: tuple[str, ...], given: Additions) -> str | tuple[str, ...] | None:
    """Returns the sets of problems in force, in their stored form."""
    names = given.added_to(default)
    if len(names) > 1:
        return names
    return names[0] if names else None


def flag_of(option: str) -> str:
    return f"--{fold(option)}"


def transform_from(options: dict[str, Any], tokenizer: str | None) -> Transform:
    """Returns the transform. Where no preset is named, it has the one that fits the tokenizer."""
    if "preset" not in options and tokenizer:
        options["preset"] = preset_for(load_vocabulary(tokenizer))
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
    if fold(name) in ("bytes", "humaneval", NONE):
        return fold(name)
    return os.path.abspath(name) if os.path.exists(name) else name


def _problem_sets(flag: str, value: object) -> Additions:
    given = value if isinstance(value, list | tuple) else [value]
    return _additions([_name_or_path(flag, each) for each in given])


def _additions(names: list[str]) -> Additions:
    return Additions(tuple(name for name in dict.fromkeys(names) if name != NONE), clears_default=NONE in names)


def _columns(flag: str, value: object) -> tuple[str, ...]:
    """One string may name several, with commas between them."""
    given = [value] if isinstance(value, str) else value
    if not isinstance(given, list | tuple):
        raise FimError(f"{flag} is {brief(value)}; give a list of names.")
    names = (name.strip() for each in given for name in str(each).split(","))
    return tuple(dict.fromkeys(name for name in names if name))


def _filters(flag: str, value: object) -> Additions:
    return _additions([choose(f"{flag} value", name, (*FILTER_NAMES, "all", NONE)) for name in _columns(flag, value)])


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
