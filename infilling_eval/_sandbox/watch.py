"""Watching a running sample from outside: its time, its threads and its folder."""

import contextlib
import os
import time

INTERVAL = 0.02
THREAD_LIMIT = 256
DISK_LIMIT = 64 * 2**20
ENTRY_LIMIT = 1000

DISK_FULL = f"the program passed the limit of {DISK_LIMIT >> 20} MiB or {ENTRY_LIMIT} files in its folder"


class Watch:
    """Charges the time that a process runs or sleeps, and not the time that it waits for a core.

    Without Linux's /proc, that is the time on the clock.
    """

    def __init__(self, pid: int, scratch: str, limit: float) -> None:
        self._pid = pid
        self._scratch = scratch
        self._limit = limit
        self._looked = time.monotonic()
        self._was_asleep = False
        self._running = 0.0
        self.asleep = 0.0

    def breach(self) -> tuple[str, str] | None:
        """Call it every `INTERVAL`. The outcome and its detail, once the sample has to be stopped."""
        before, self._looked = self._looked, time.monotonic()
        elapsed = self._looked - before
        try:
            running, states = self._read()
        except OSError:
            running, states = self._running + elapsed, [b"R"]
        is_asleep = b"R" not in states
        if is_asleep:
            # A look that comes late may cover a wait for a core, unless the process slept right through.
            slept_through = self._was_asleep and running == self._running
            self.asleep += elapsed if slept_through else min(elapsed, INTERVAL)
        self._running, self._was_asleep = running, is_asleep
        if len(states) > THREAD_LIMIT:
            return "limit", f"the program passed the limit of {THREAD_LIMIT} threads"
        if is_too_full(self._scratch):
            return "limit", DISK_FULL
        return ("timeout", "") if self.charged >= self._limit else None

    @property
    def charged(self) -> float:
        return self._running + self.asleep

    def _read(self) -> tuple[float, list[bytes]]:
        fields = _status(f"/proc/{self._pid}/stat")
        states = [fields[0]]
        if fields[17] != b"1":
            states = []
            for thread in os.listdir(f"/proc/{self._pid}/task"):
                with contextlib.suppress(OSError, IndexError):  # it has just ended
                    states.append(_status(f"/proc/{self._pid}/task/{thread}/stat")[0])
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), states


def _status(path: str) -> list[bytes]:
    with open(path, "rb", buffering=0) as file:
        return file.read(1024).rpartition(b")")[2].split()


def is_too_full(scratch: str) -> bool:
    size = entries = 0
    folders = [scratch]
    while folders and size <= DISK_LIMIT and entries <= ENTRY_LIMIT:
        try:
            with os.scandir(folders.pop()) as found:
                for entry in found:
                    entries += 1
                    size += entry.stat(follow_symlinks=False).st_size
                    folders += [entry.path] * entry.is_dir(follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:  # a folder too deep or too closed to measure
            return True
    return size > DISK_LIMIT or entries > ENTRY_LIMIT


def empty(scratch: str) -> None:
    """Remove everything in a folder. Subfolders are moved up, so that no depth is too much."""
    while entries := list(os.scandir(scratch)):
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
                continue
            os.chmod(entry.path, 0o700)
            for inner in list(os.scandir(entry.path)):
                if inner.is_dir(follow_symlinks=False):
                    os.chmod(inner.path, 0o700)
                os.rename(inner.path, os.path.join(scratch, os.urandom(8).hex()))
            os.rmdir(entry.path)
