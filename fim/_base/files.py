"""Small file helpers: atomic writes, checksums, the cache, JSON and TOML."""

import contextlib
import hashlib
import json
import os
import tomllib
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from fim._base.errors import FimError
from fim._base.text import marked_encoding

_TOML_LIMIT = 2**20


@contextlib.contextmanager
def atomic_write(path: Path, scratch: Path | None = None) -> Iterator[IO[bytes]]:
    """Opens a file that takes the name `path` only once it is complete and on disk.

    Until then it lies in `scratch`, or else beside `path`.
    """
    if path.is_dir():
        raise FimError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not path.is_file():  # a pipe or a device must be written to, not replaced
        with path.open("wb") as stream:
            yield stream
        return
    path = Path(os.path.realpath(path))
    scratch = scratch or path.parent
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch.mkdir(parents=True, exist_ok=True)
    temporary = scratch / f".{uuid.uuid4().hex}.tmp"
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(path: Path, value: object, scratch: Path | None = None, indent: int | None = 2) -> None:
    with atomic_write(path, scratch) as file:
        file.write(json.dumps(value, indent=indent).encode() + b"\n")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fim-toolkit")


def cached_text(kind: str, inputs: str, derive: Callable[[], str]) -> str:
    """Returns what `derive` gives, which `inputs` must decide. It is kept, and derived again if damaged."""
    name = hashlib.sha256(inputs.encode()).hexdigest()

    def seal(content: bytes) -> bytes:
        return hashlib.sha256(name.encode() + content).hexdigest().encode()

    try:
        path = cache_folder() / kind / name
    except RuntimeError:  # the user has no home folder
        return derive()
    with contextlib.suppress(OSError):
        stated, _, content = path.read_bytes().partition(b"\n")
        if stated == seal(content):
            return content.decode()
    text = derive()
    with contextlib.suppress(OSError, FimError), atomic_write(path) as file:
        file.write(seal(text.encode()) + b"\n" + text.encode())
    return text


def read_model_json(path: Path) -> dict[str, Any]:
    """Returns the object in one of a model's files, which need not be there."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (ValueError, TypeError):
        raise FimError(f"{path} is not a JSON object. Save or download the model again.") from None


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Reads a TOML file, in UTF-8 or in the encoding that its byte order mark names."""
    try:
        with open(path, "rb") as file:
            data = file.read(_TOML_LIMIT + 1)
    except (OSError, ValueError) as error:
        raise FimError(f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from None
    if len(data) > _TOML_LIMIT:
        raise FimError(f"{path} is over the 1 MiB limit for settings. Check that it is the right file.")
    try:
        return tomllib.loads(data.decode(marked_encoding(data) or "utf-8"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FimError(f"{path}, line {line}: not valid UTF-8. Save the file as UTF-8.") from None
    except RecursionError:
        raise FimError(f"{path} is nested too deeply. Write one `key = value` per line.") from None
    except ValueError as error:
        raise FimError(f"{path} is not valid TOML: {error}. Write one `key = value` per line.") from None
