"""The one error type for users' mistakes, and the checks that raise it."""

import difflib
import numbers
import re
from collections.abc import Iterable


class FimError(ValueError):
    """Bad input or settings. The message gives the value, its place and the remedy."""


def brief(value: object, limit: int = 80) -> str:
    """A repr short enough for a message."""
    text = repr(value[: limit + 1] if isinstance(value, str | bytes) else value)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def suggestion(name: str, options: Iterable[str]) -> str:
    """A sentence that offers the option nearest to `name`, or nothing."""
    close = difflib.get_close_matches(name, list(options), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def fold(name: str) -> str:
    """Names accept `-` or `_` in any letter case."""
    return name.lower().replace("_", "-")


def choose(what: str, name: object, options: Iterable[str]) -> str:
    """The option that `name` spells. Nothing is matched by prefix."""
    known = {fold(option): option for option in options}
    if isinstance(name, str) and fold(name) in known:
        return known[fold(name)]
    hint = suggestion(str(name).lower(), known.values())
    raise FimError(f"Unknown {what} {brief(name)}.{hint} Choose from: {', '.join(known.values())}.")


def share(what: str, value: object) -> float:
    """`value` as a probability."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise FimError(f"{what} is {brief(value)}; give a number from 0 to 1.")
    number = float(value)
    if not 0 <= number <= 1:
        hint = f" For {number:g}%, write {number / 100:g}." if 1 < number <= 100 else ""
        raise FimError(f"{what} is {number:g}; give a number from 0 to 1.{hint}")
    return number


def whole(what: str, value: object, least: int | None = None) -> int:
    """`value` as an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise FimError(f"{what} is {brief(value)}; give a whole number.")
    if least is not None and int(value) < least:
        raise FimError(f"{what} is {value}; give {least} or more.")
    return int(value)


def byte_size(what: str, value: str | int) -> int:
    """A size such as `512M` or `1GiB`, in bytes. Every unit is a power of 1024."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmgt]?)(?:i?b)?", str(value).strip().lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if size < 1:
        raise FimError(f"{what} is {brief(value)}; give a size such as 512MiB or 2GiB.")
    return size


def missing_extra(feature: str, extra: str) -> FimError:
    return FimError(f"{feature} needs the {extra!r} extra. In a clone of fim-toolkit, run: pip install '.[{extra}]'")
