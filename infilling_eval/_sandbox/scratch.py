"""Measuring and emptying the folder that samples write in."""

import contextlib
import errno
import itertools
import os
import sys
from collections.abc import Iterator

DISK_LIMIT = 64 * 2**20
ENTRY_LIMIT = 1000
# In gVisor, a program adds thousands of levels while a chain of ENTRY_LIMIT folders is measured, and each level holds
# one of the host's open files.
DEPTH_LIMIT = 64
MODE = 0o700

FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
_PROBE_FILES = 64
_GONE = (FileNotFoundError, NotADirectoryError)  # the running program has just removed it

# Strict isolation gives `os` another, for samples.
_chmod = os.chmod

OR_TOO_DEEP = f", or of {DEPTH_LIMIT} levels of subfolders"
TOO_FULL = f"the program passed the limit of {DISK_LIMIT >> 20} MiB or {ENTRY_LIMIT} files in its folder{OR_TOO_DEEP}"


class _OverLimit(Exception):
    """Ends a walk at once."""


def is_too_full(scratch: str) -> bool:
    return measure(scratch, DISK_LIMIT) is None


def measure(folder: str, disk_limit: int) -> dict[str, os.stat_result] | None:
    """The status of everything in a folder, by path. None if it is over a limit, or too closed to measure.

    The program runs on meanwhile, and all that it adds has to be removed, so this stops at the first sign.
    """
    statuses: dict[str, os.stat_result] = {}
    entry_count = 0

    def visit(path: str, parent: int | None, depth: int) -> None:
        nonlocal entry_count
        if depth > DEPTH_LIMIT:
            raise _OverLimit
        with contextlib.suppress(*_GONE), _opened(path, parent) as handle:
            with os.scandir(path if handle is None else handle) as found:
                entries = list(itertools.islice(found, ENTRY_LIMIT + 1))  # it may grow as fast as it is read
            entry_count += len(entries)
            if entry_count > ENTRY_LIMIT:
                raise _OverLimit
            for entry in entries:
                entry_path = os.path.join(path, entry.name)
                with contextlib.suppress(*_GONE):
                    if entry.is_dir(follow_symlinks=False):
                        visit(entry_path, handle, depth + 1)
                    statuses[entry_path] = entry.stat(follow_symlinks=False)

    try:
        visit(folder, None, 0)
    except (_OverLimit, OSError):
        return None
    return statuses if sum(status.st_size for status in statuses.values()) <= disk_limit else None


@contextlib.contextmanager
def _opened(path: str, parent: int | None) -> Iterator[int | None]:
    """Unlike a path, a handle still leads to a folder that the program renames. Windows has none for a folder."""
    if sys.platform == "win32":
        yield None
        return
    name = path if parent is None else os.path.basename(path)
    handle = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield handle
    finally:
        os.close(handle)


def has_room(home: str) -> bool:
    """Whether the disk would take all that a sample may write. Only writing shows a quota."""
    if hasattr(os, "statvfs"):
        disk = os.statvfs(home)
        if disk.f_files and disk.f_favail < ENTRY_LIMIT:
            return False
    probe = os.path.join(home, "probe")
    try:
        os.mkdir(probe)
        for number in range(_PROBE_FILES):
            _fill(os.path.join(probe, str(number)), DISK_LIMIT // _PROBE_FILES)
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        return False
    finally:
        if os.path.isdir(probe):
            empty(probe)
            os.rmdir(probe)
    return True


def _fill(path: str, size: int) -> None:
    with open(path, "wb") as file:
        if hasattr(os, "posix_fallocate"):
            try:
                os.posix_fallocate(file.fileno(), 0, size)
                return
            except OSError as error:  # some file systems cannot reserve space
                if error.errno in FULL_DISK:
                    raise
        file.write(bytes(size))


def is_empty(folder: str) -> bool:
    try:
        return not os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):  # under basic isolation, a sample can remove it
        return True


def reopen(folder: str) -> None:
    """Undo what a sample did to the mode of the folder itself."""
    if os.path.isdir(folder):
        _chmod(folder, MODE)


def empty(folder: str) -> None:
    """Remove everything in a folder. What subfolders hold is moved up, so that no depth is too much."""
    while entries := list(os.scandir(folder)):
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                try:
                    os.rmdir(entry.path)  # in gVisor, looking into each of thousands of empty ones takes seconds
                except OSError:
                    _move_contents(entry.path, folder)
                    os.rmdir(entry.path)
            else:
                os.unlink(entry.path)


def _move_contents(subfolder: str, folder: str) -> None:
    _chmod(subfolder, MODE)
    for entry in list(os.scandir(subfolder)):
        if entry.is_dir(follow_symlinks=False):
            _chmod(entry.path, MODE)
        os.rename(entry.path, os.path.join(folder, os.urandom(8).hex()))
