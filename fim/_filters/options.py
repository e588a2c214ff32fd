"""The options that choose filters, which runs share with `fim.cut_tasks`."""

from collections.abc import Sequence
from typing import Annotated

from fim._base.errors import FimError, short_repr
from fim._base.options import Option
from fim._base.validation import choose
from fim._core.input_options import FILTERING, NONE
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
