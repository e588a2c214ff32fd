"""The error type for users' mistakes, and helpers for wording its messages."""

import difflib
from collections.abc import Iterable


class FimError(ValueError):
    """Bad input or settings. The message gives the value, its place and the remedy."""


class MissingTokens(FimError):
    """A tokenizer lacks tokens that a preset needs. `diagnosis` says which, for callers with another remedy."""

    def __init__(self, diagnosis: str) -> None:
        super().__init__(diagnosis)
        self.diagnosis = diagnosis

    def __str__(self) -> str:
        return f"{self.diagnosis} To append the missing tokens, use --add-sentinels (add_sentinels=True in Python)."


def short_repr(value: object, limit: int = 80) -> str:
    """Returns a repr that is short enough for a message."""
    if isinstance(value, str | bytes):
        value = value[: limit + 1]
    text = repr(value)
    if len(text) > limit:
        return text[: limit - 3] + "..."
    return text


def suggestion(name: str, options: Iterable[str]) -> str:
    """Returns a sentence that offers the option nearest to `name`, or an empty string."""
    close = difflib.get_close_matches(name, list(options), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def missing_extra(feature: str, extra: str) -> FimError:
    return FimError(f"{feature} needs the {extra!r} extra. In a clone of fim-toolkit, run: pip install '.[{extra}]'")
