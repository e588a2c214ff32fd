"""TOML files, however an editor saved them."""

import os
import tomllib
from typing import Any

from fim._base.errors import FimError
from fim._base.text import marked_encoding

SIZE_LIMIT = 2**20


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    except (OSError, ValueError) as error:
        raise FimError(f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from None
    if len(data) > SIZE_LIMIT:
        raise FimError(f"{path} is over the 1 MiB limit for settings. Check that it is the right file.")
    try:
        return tomllib.loads(data.decode(marked_encoding(data) or "utf-8"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FimError(f"{path}, line {line}: not valid UTF-8. Save the file as UTF-8.") from None
    except RecursionError:
        raise FimError(f"{path} is nested too deeply. Write one `key = value` a line.") from None
    except ValueError as error:
        raise FimError(f"{path} is not valid TOML: {error}. Write one `key = value` a line.") from None
