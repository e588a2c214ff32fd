"""Measuring and emptying the folder that samples write in."""

import os

DISK_LIMIT = 64 * 2**20
ENTRY_LIMIT = 1000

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
    os.chmod(subfolder, 0o700)
    for entry in list(os.scandir(subfolder)):
        if entry.is_dir(follow_symlinks=False):
            os.chmod(entry.path, 0o700)
        os.rename(entry.path, os.path.join(folder, os.urandom(8).hex()))
