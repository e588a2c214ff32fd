"""The checks on single options, and the options that runs share with `fim.cut_tasks`."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Annotated, Any

from fim._base.errors import FimError, short_repr
from fim._base.options import Option
from fim._base.streams import is_url
from fim._base.validation import check_path, choose
from fim._core.input_options import FILTERING, NONE
from fim._core.presets import Preset, preset_from
from fim._core.transform import find_preset
from fim._filters import FILTER_NAMES
from fim._filters.paths import checked_globs

Include = Annotated[
    Sequence[str],
    Option(FILTERING, "GLOB", "Read only paths that match, as in .gitignore.", checked_globs, repeatable=True),
]
Exclude = Annotated[
    Sequence[str], Option(FILTERING, "GLOB", "Leave out paths that match.", checked_globs, repeatable=True)
]


def filter_option(default: Sequence[str], for_records: Sequence[str] = ()) -> Option:
    """Returns the declaration of `--filter`, for a command with this default."""
    description = f"Any of {', '.join(FILTER_NAMES)}, or all. They add to the defaults; give none to clear those."
    in_words = _all_but(default)
    if for_records:
        in_words += f" for source files; for records, {_all_but(for_records)}"
    return Option(FILTERING, "NAME", description, check_filters, derived_default=in_words, repeatable=True)


def _all_but(filters: Sequence[str]) -> str:
    others = [name for name in FILTER_NAMES if name not in filters]
    return f"all but {', '.join(others)}" if others else "all"


def added_to(default: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    """Returns the values in force of an option that adds to its default, which `none` clears."""
    names = given if NONE in given else [*default, *given]
    return tuple(name for name in dict.fromkeys(names) if name != NONE)


def filters_with(default: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    """Returns the filters in force, in the table's order."""
    names = added_to(default, given)
    return tuple(name for name in FILTER_NAMES if name in names or "all" in names)


def check_filters(flag: str, value: object) -> tuple[str, ...]:
    return tuple(choose(f"{flag} value", name, (*FILTER_NAMES, "all", NONE)) for name in check_names(flag, value))


def check_names(flag: str, value: object) -> tuple[str, ...]:
    """Returns the names in a string or a list. One string may hold several, with commas between them."""
    given = [value] if isinstance(value, str) else value
    if not isinstance(given, list | tuple) or not all(isinstance(each, str) for each in given):
        raise FimError(f"{flag} is {short_repr(value)}; give a list of names, each a string.")
    names = (name.strip() for each in given for name in each.split(","))
    return tuple(dict.fromkeys(name for name in names if name))


def check_preset(_flag: str, value: Any) -> Preset:
    return preset_from(value, "The preset table") if isinstance(value, dict) else find_preset(value)


def check_inputs(_flag: str, inputs: object) -> list[str]:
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


def check_output(_flag: str, output: object) -> Path:
    if output in (None, ""):
        raise FimError("There is no output folder. Add -o DIR.")
    if isinstance(output, str) and is_url(output):
        raise FimError(f"The output {output} is a URL. Write to a local or mounted folder, then upload it.")
    return check_path("The output", output)


def check_address(flag: str, value: object) -> str:
    if not isinstance(value, str):
        raise FimError(f"{flag} is {short_repr(value)}; give an address such as tcp://host:8786, as a string.")
    return value


def check_part(flag: str, value: object) -> str:
    """Returns `I/N`, with I counted from 0."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", str(value))
    if match:
        number, total = map(int, match.groups())
        if total > 0 and number <= total:
            return f"{number % total}/{total}"  # counted from 0 or from 1, each number is another part
    raise FimError(f"{flag} is {short_repr(value)}; write I/N, with I from 0 to N-1 or from 1 to N, such as 3/8.")
