"""The scorer's handle on one Python server."""

import os
import site
import sys
from types import CodeType
from typing import Any

from .launch import NoRoom, SandboxError, Server
from .protocol import NO_ROOM, Config, Ending

__all__ = ["ISOLATIONS", "NoRoom", "Sandbox", "SandboxError", "package_paths"]

ISOLATIONS = ("strict", "gvisor", "basic")

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    # One arena and one BLAS thread, so that threads and NumPy fit in the address space on any machine.
    "MALLOC_ARENA_MAX": "1",
    "OPENBLAS_NUM_THREADS": "1",
}


class Sandbox:
    """Starts a server without waiting for it. `landlock` caps the version used, as on an older kernel."""

    def __init__(self, isolation: str, memory: int, landlock: int | None = None) -> None:
        packages = package_paths()
        readable = [os.path.join(sys.base_prefix, "lib")]
        self._server = Server("server", isolation, [*packages, *readable], _ENVIRONMENT, one_core=True)
        self._details: dict[str, Any] | None = None
        config = Config(
            isolation=isolation,
            memory=memory,
            landlock=landlock,
            package_paths=packages,
            readable=readable,
            home=self._server.home,
            scratch=self._server.scratch,
        )
        self._server.send(tuple(config))

    def details(self) -> dict[str, Any]:
        """The confinement in force. Waits for the server to start."""
        if self._details is None:
            self._details = self._server.details | self._server.reply()
        return self._details

    def run(self, source: str, limit: float, output_file: str = "", setup: CodeType | None = None) -> Ending:
        self.details()  # the server's first reply comes before any other
        self._server.send((source, limit, output_file, setup))
        ending = Ending(*self._server.reply())
        if ending.outcome == NO_ROOM:
            raise NoRoom
        return ending

    def hang_up(self) -> None:
        """Makes the server stop its sample, clean up and end."""
        self._server.hang_up()

    def close(self) -> None:
        self._server.close()


def package_paths() -> list[str]:
    paths = list(site.getsitepackages())
    if site.ENABLE_USER_SITE:
        paths.append(site.getusersitepackages())
    return paths
