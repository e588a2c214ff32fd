"""The folder that programs and commands run in, and the server's home folder around it.

This module fills, measures and empties them, and follows no link that it finds inside.
"""

import contextlib
import errno
import itertools
import os
import stat
import sys
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

DISK_LIMIT = 64 * 2**20
COMMAND_DISK_LIMIT = 256 * 2**20
ENTRY_LIMIT = 1000
# In gVisor, a program adds thousands of levels while a chain of ENTRY_LIMIT folders is measured, and each level holds
# one of the host's open files.
_DEPTH_LIMIT = 64
MODE = 0o700

FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
_PROBE_FILES = 64
_GONE = (FileNotFoundError, NotADirectoryError)  # the running program has just removed it
DETACH = 2  # umount2's flag

# Strict isolation replaces `os.chmod`, for the programs that it forks.
real_chmod = os.chmod

_OR_DEPTH = f"or of {_DEPTH_LIMIT} levels of subfolders"
TOO_FULL = f"the program passed the limit of {DISK_LIMIT >> 20} MiB or {ENTRY_LIMIT} files in its folder, {_OR_DEPTH}"


class _Entry(NamedTuple):
    size: int
    changed: int  # nanoseconds


class Contents(NamedTuple):
    """What a command's folder starts with, by path from that folder."""

    files: Mapping[str, bytes]
    executables: Collection[str] = ()  # those of the files that may be run
    links: Mapping[str, str] = {}  # the target of each
    modified: Mapping[str, int] = {}  # the time of each file that is not new


_Listing = dict[str, _Entry]  # by path, and with the folder itself


class _OverLimit(Exception):
    """Ends a walk at once."""


def scratch_of(home: str) -> str:
    return os.path.join(home, "scratch")


def view_of(home: str) -> str:
    """Returns where the children's root is mounted, if they have one."""
    return os.path.join(home, "view")


def bundle_of(home: str) -> str:
    """Returns the folder for a gVisor sandbox's own files, which are kept out of its sight."""
    return home + "-gvisor"


def remove_home(home: str) -> None:
    """Removes a server's folders. The server does this as it ends, and its parent again, in case it was killed."""
    for folder in (bundle_of(home), home):
        with contextlib.suppress(OSError):
            _remove_view(view_of(folder))
            reopen(folder)
            empty(folder)
            os.rmdir(folder)


def command_too_full(disk: int, entries: int) -> str:
    return f"the program passed the limit of {disk >> 20} MiB or {entries} files in its folder, {_OR_DEPTH}"


def fill(folder: str, contents: Contents) -> None:
    """Leaves only these contents in a folder.

    The folder itself is kept where it can be, since the confinement and any service hold on to it.
    """
    if os.path.islink(folder) or os.path.isfile(folder):  # under basic isolation, a command can replace it
        os.unlink(folder)
    os.makedirs(folder, exist_ok=True)
    reopen(folder)
    empty(folder)
    for name, data in contents.files.items():
        path = _new_path(folder, name)
        with open(path, "xb") as file:
            file.write(data)
        if name in contents.executables:
            real_chmod(path, MODE)
        if name in contents.modified:
            os.utime(path, (contents.modified[name], contents.modified[name]))
    for name, target in contents.links.items():
        os.symlink(target, _new_path(folder, name))


def make_executable(path: str, folder: str) -> None:
    """Sets a file's mode, since a confined linker cannot. A path outside the folder is left alone."""
    if path.startswith(folder + os.sep) and os.path.realpath(path) == path and os.path.isfile(path):
        os.chmod(path, MODE)


def is_empty(folder: str) -> bool:
    try:
        return not os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):  # under basic isolation, a sample can remove it
        return True


def is_too_full(scratch: str) -> bool:
    return _measure(scratch, DISK_LIMIT, ENTRY_LIMIT) is None


def listing(folder: str, disk_limit: int, entry_limit: int) -> _Listing | None:
    """Returns what a command's folder holds. None if it is over its limits, or too closed to measure."""
    statuses = _measure(folder, disk_limit, entry_limit)
    if statuses is None:
        return None
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # under basic isolation, a command can remove it
        statuses[folder] = os.lstat(folder)
    return {path: _Entry(status.st_size, status.st_mtime_ns) for path, status in statuses.items()}


def has_room(home: str) -> bool:
    """Returns whether the disk would take all that a program may write. Only writing shows a quota."""
    if hasattr(os, "statvfs"):
        disk = os.statvfs(home)
        if disk.f_files and disk.f_favail < ENTRY_LIMIT:
            return False
    probe = os.path.join(home, "probe")
    try:
        os.mkdir(probe)
        for number in range(_PROBE_FILES):
            _allocate(os.path.join(probe, str(number)), DISK_LIMIT // _PROBE_FILES)
    except OSError as error:
        if error.errno not in FULL_DISK:
            raise
        return False
    finally:
        if os.path.isdir(probe):
            empty(probe)
            os.rmdir(probe)
    return True


def reopen(folder: str) -> None:
    """Undoes what a program did to the mode of the folder itself."""
    if os.path.isdir(folder):
        real_chmod(folder, MODE)


def empty(folder: str) -> None:
    """Removes everything in a folder. What subfolders hold is moved up, so that no depth is too much."""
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


def remove_new(before: _Listing, after: _Listing) -> None:
    """Removes what is only in `after`, so that a command's next attempt does not find what the last one made."""
    for path in sorted(after.keys() - before.keys(), reverse=True):  # what a folder holds comes before it
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(path).st_mode):
                os.rmdir(path)
            else:
                os.unlink(path)


def _new_path(folder: str, name: str) -> str:
    """Returns the path of a new entry of the folder, and makes its parents."""
    path = os.path.normpath(os.path.join(folder, name))
    if not path.startswith(folder + os.sep):
        raise OSError(f"the file {name!r} would be outside the scratch folder")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    return path


def _measure(folder: str, disk_limit: int, entry_limit: int) -> dict[str, os.stat_result] | None:
    """Returns the status of everything in a folder, by path. None if it is over a limit, or too closed to measure.

    The program runs on meanwhile, and all that it adds has to be removed, so this stops at the first sign.
    """
    statuses: dict[str, os.stat_result] = {}
    entry_count = 0

    def visit(path: str, parent: int | None, depth: int) -> None:
        nonlocal entry_count
        if depth > _DEPTH_LIMIT:
            raise _OverLimit
        with contextlib.suppress(*_GONE), _opened(path, parent) as handle:
            with os.scandir(path if handle is None else handle) as found:
                entries = list(itertools.islice(found, entry_limit + 1))  # it may grow as fast as it is read
            entry_count += len(entries)
            if entry_count > entry_limit:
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
    """Yields a folder's handle, which unlike a path survives a rename by the program. Windows has none."""
    if sys.platform == "win32":
        yield None
        return
    name = path if parent is None else os.path.basename(path)
    handle = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield handle
    finally:
        os.close(handle)


def _allocate(path: str, size: int) -> None:
    with open(path, "wb") as file:
        if hasattr(os, "posix_fallocate"):
            try:
                os.posix_fallocate(file.fileno(), 0, size)
                return
            except OSError as error:  # some file systems cannot reserve space
                if error.errno in FULL_DISK:
                    raise
        file.write(bytes(size))


def _move_contents(subfolder: str, folder: str) -> None:
    real_chmod(subfolder, MODE)
    for entry in list(os.scandir(subfolder)):
        if entry.is_dir(follow_symlinks=False):
            real_chmod(entry.path, MODE)
        os.rename(entry.path, os.path.join(folder, os.urandom(8).hex()))


def _remove_view(view: str) -> None:
    """Removes the mount point. Raises OSError while it is in use, so that nothing is removed through a mount."""
    if os.path.ismount(view):
        from .kernel import libc

        libc.umount2(os.fsencode(view), DETACH)
    with contextlib.suppress(FileNotFoundError):
        os.rmdir(view)
