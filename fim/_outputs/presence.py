"""Which runs are at work in an output folder.

Each holds a lock file of its part for as long as it lives, so a paused run counts and a killed one does not.
Call everything here under the folder's own lock.
"""

from filelock import FileLock, Timeout

from fim._base.errors import FimError
from fim._outputs.folder import Folder


class Presence:
    def __init__(self, folder: Folder, part: int, parts: int) -> None:
        self._folder = folder
        self._parts = parts
        self._path = folder.state / "running" / f"{part}-of-{parts}"
        self._lock = FileLock(self._path, timeout=0)

    def enter(self) -> None:
        """Runs may share the folder only as different parts of one division, whose units never meet."""
        for name in self.others():
            if name == self._path.name or not name.endswith(f"-of-{self._parts}"):
                raise FimError(
                    f"Another run is writing {self._folder.path}. Wait for it, or stop it and run this command "
                    "again to resume. To share the work, give each run its own --part I/N, with one N."
                )
        self._path.parent.mkdir(exist_ok=True)
        self._lock.acquire()

    def others(self) -> list[str]:
        """The parts that other runs hold."""
        held = []
        for path in sorted(self._path.parent.glob("*")):
            if path == self._path and self._lock.is_locked:
                continue
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                held.append(path.name)
        return held

    def leave(self) -> None:
        self._lock.release()
