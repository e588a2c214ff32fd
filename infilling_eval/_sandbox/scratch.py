"""Measuring and emptying the folder that samples write in."""

import errno
import os

DISK_LIMIT = 64 * 2**20
ENTRY_LIMIT = 1000
MODE = 0o700

FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
_PROBE_FILES = 64

# Strict isolation gives `os` another, for samples.
_chmod = os.chmod

TOO_FULL = f"the program passed the limit of {DISK_LIMIT >> 20} MiB or {ENTRY_LIMIT} files in its folder"


def is_too_full(scratch: str) -> bool:
    total_bytes = 0
    entry_count = 0
    folders = [scratch]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    entry_count += 1
                    total_bytes += entry.stat(follow_symlinks=False).st_size
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):
            pass  # the running program has just removed it
        except OSError:  # a folder too deep or too closed to measure
            return True
        if total_bytes > DISK_LIMIT or entry_count > ENTRY_LIMIT:
            return True
    return False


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
