"""The checks on a run's single options."""

import os
import re
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, short_repr
from fim._base.streams import is_url
from fim._base.validation import check_path
from fim._core.presets import Preset, preset_from
from fim._core.transform import find_preset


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
