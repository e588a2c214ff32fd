"""Checks on the values that users give. Each returns the value in its standard form, or raises FimError."""

import math
import numbers
import os
import re
from collections.abc import Iterable
from pathlib import Path

from fim._base.errors import FimError, short_repr, suggestion

_SIZE = re.compile(r"(?P<number>\d{1,30}(?:\.\d+)?) *(?P<unit>[kmgt]?)(?:i?b)?")
_UNITS = {"": 1, "k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}


def normalize_name(name: str) -> str:
    """Returns a name in lower case with `-` for `_`, which is how names are compared."""
    return name.lower().replace("_", "-")


def choose(what: str, name: object, options: Iterable[str]) -> str:
    """Returns the option that `name` stands for. Nothing is matched by prefix."""
    known = {normalize_name(option): option for option in options}
    if isinstance(name, str) and normalize_name(name) in known:
        return known[normalize_name(name)]
    hint = suggestion(str(name).lower(), known.values())
    raise FimError(f"Unknown {what} {short_repr(name)}.{hint} Choose from: {', '.join(known.values())}.")


def check_probability(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise FimError(f"{what} is {short_repr(value)}; give a number from 0 to 1.")
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if not 0 <= number <= 1:
        hint = f" For {number:g}%, write {number / 100:g}." if 1 < number <= 100 else ""
        raise FimError(f"{what} is {number:g}; give a number from 0 to 1.{hint}")
    return number


def check_positive(what: str, value: object, advice: str = "") -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise FimError(f"{what} is {short_repr(value)}; give a number above 0{advice}.")
    return float(value)


def check_int(what: str, value: object, least: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise FimError(f"{what} is {short_repr(value)}; give a whole number.")
    if least is not None and int(value) < least:
        raise FimError(f"{what} is {value}; give {least} or more.")
    return int(value)


def check_bool(what: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise FimError(f"{what} is {short_repr(value)}; give true or false.")
    return value


def check_string(what: str, value: object) -> str:
    if not isinstance(value, str):
        raise FimError(f"{what} is {short_repr(value)}; give a string, which may be empty.")
    return value


def check_line(what: str, value: object) -> str:
    if not isinstance(value, str) or not value or "\n" in value:
        raise FimError(f"{what} is {short_repr(value)}; give one line of text.")
    return value


def check_path(what: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or value == "" or "\0" in str(value):
        raise FimError(f"{what} is {short_repr(value)}; give a path.")
    return Path(value)


def check_size(what: str, value: object) -> int:
    """Returns the bytes in a size such as `512M` or `1GiB`. Every unit is a power of 1024."""
    match = _SIZE.fullmatch(str(value).strip().lower())
    size = 0
    is_fraction = isinstance(value, float) and value % 1 != 0
    if match and not is_fraction:
        size = int(float(match["number"]) * _UNITS[match["unit"]])
    if size < 1:
        raise FimError(f"{what} is {short_repr(value)}; give a size such as 512MiB or 2GiB.")
    return size
