"""Running programs on several sandboxes, after proving that they work."""

import tempfile
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from infilling_eval._sandbox.client import Sandbox, SandboxError
from infilling_eval._sandbox.protocol import Ending
from infilling_eval._score.verdicts import word

ISOLATIONS = ("strict", "basic")

_CHECK_LIMIT = 10.0
_RIGHT = "from typing import List\nassert sorted([2, 1]) == [1, 2]\nlen(bytes(2**20))"
_WRONG = "assert sorted([2, 1]) == [2, 1]"
_CONFINED = """
import _socket, os
attempts = {{
    "reading a file outside": lambda: open({path!r}),
    "writing a file outside": lambda: open({path!r}, "w"),
    "making a socket": _socket.socket,
    "starting a process": lambda: os.fork() or os._exit(0),
    "signalling a process": lambda: os.kill(os.getppid(), 0),
}}
for name, attempt in attempts.items():
    try:
        attempt()
    except PermissionError:
        continue
    raise RuntimeError(name + " was not denied")
open("own", "w").close()
"""


class Pool:
    def __init__(self, isolation: str, memory: int, workers: int) -> None:
        self._isolation = isolation
        self._memory = memory
        self.size = workers
        self._sandboxes: list[Sandbox] = []
        try:
            for _ in range(workers):
                self._sandboxes.append(Sandbox(isolation, memory))
            self._check()
            self.details: dict[str, Any] = self._sandboxes[0].details
        except BaseException as error:
            self.close()
            if not isinstance(error, SandboxError):
                raise
            remedy = "Use --isolation basic, which confines less, preferably inside a container."
            raise FimError(
                f"{isolation.title()} isolation does not work here: {error}. Nothing was scored. "
                + (remedy if isolation == "strict" else "Check the Python installation and the temporary folder.")
            ) from None

    def run(self, source: str, limit: float, worker: int = 0) -> Ending:
        try:
            return self._sandboxes[worker].run(source, limit)
        except SandboxError as error:
            raise FimError(
                f"The sandbox broke, so there is no score: {error}. Run the command again to resume."
            ) from None

    def close(self) -> None:
        for sandbox in self._sandboxes:
            sandbox.hang_up()
        for sandbox in self._sandboxes:
            sandbox.close()

    def _check(self) -> None:
        def verdict(source: str) -> str:
            return word(self._sandboxes[0].run(source, _CHECK_LIMIT), source)

        if "MemoryError" in (found := verdict(_RIGHT)):
            raise FimError(
                f"A memory limit of {self._memory:,} bytes leaves Python no room. Give --memory 256MiB or more."
            )
        if found != "passed":
            raise SandboxError(f"in the self-check, a right answer got {found!r}")
        if not (found := verdict(_WRONG)).startswith("failed: AssertionError"):
            raise SandboxError(f"in the self-check, a wrong answer got {found!r}")
        if self._isolation == "strict":
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "outside").touch()
                if (found := verdict(_CONFINED.format(path=str(Path(folder, "outside"))))) != "passed":
                    raise SandboxError(f"the self-check of the confinement {found}")
