"""Writing files so that a half-written one never carries the final name."""

import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from fim._base.errors import FimError


@contextlib.contextmanager
def publishing(path: Path, scratch: Path | None = None) -> Iterator[IO[bytes]]:
    """A file that takes the name `path` only once it is complete and on disk. Until then it lies in `scratch`."""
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
    with publishing(path, scratch) as file:
        file.write(json.dumps(value, indent=indent).encode() + b"\n")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
