"""Filling, measuring and restoring the folder that commands run in. No link in it is ever followed."""

import contextlib
import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from . import scratch
from .commands import DISK_LIMIT
from .scratch import ENTRY_LIMIT, OR_TOO_DEEP

TOO_FULL = f"the program passed the limit of {DISK_LIMIT >> 20} MiB or {ENTRY_LIMIT} files in its folder{OR_TOO_DEEP}"


class Entry(NamedTuple):
    size: int
    changed: int  # nanoseconds


Listing = dict[str, Entry]  # by path, and with the folder itself


def fill(folder: str, files: Mapping[str, bytes]) -> None:
    """The folder itself is kept where it can be, since the confinement and any service hold on to it."""
    if os.path.islink(folder) or os.path.isfile(folder):  # under basic isolation, a command can replace it
        os.unlink(folder)
    os.makedirs(folder, exist_ok=True)
    scratch.reopen(folder)
    scratch.empty(folder)
    for name, data in files.items():
        path = os.path.normpath(os.path.join(folder, name))
        if not path.startswith(folder + os.sep):
            raise OSError(f"the file {name!r} would be outside the workshop's folder")
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as file:
            file.write(data)


def listing(folder: str) -> Listing | None:
    """None if the folder is over its limits, or too closed to measure."""
    statuses = scratch.measure(folder, DISK_LIMIT)
    if statuses is None:
        return None
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # under basic isolation, a command can remove it
        statuses[folder] = os.lstat(folder)
    return {path: Entry(status.st_size, status.st_mtime_ns) for path, status in statuses.items()}


def remove_new(before: Listing, after: Listing) -> None:
    """So that a command's next attempt does not find what the last one made."""
    for path in sorted(after.keys() - before.keys(), reverse=True):  # what a folder holds comes before it
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(path).st_mode):
                os.rmdir(path)
            else:
                os.unlink(path)


def make_executable(path: str, folder: str) -> None:
    """Only a file in the folder, where a confined linker cannot set modes itself."""
    if path.startswith(folder + os.sep) and os.path.realpath(path) == path and os.path.isfile(path):
        os.chmod(path, scratch.MODE)
