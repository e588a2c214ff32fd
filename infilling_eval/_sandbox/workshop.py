"""The scorer's handle on one worker's place for compilers and the programs that they make."""

import itertools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .commands import ASK, BEGIN, RUN, Command, Finished, Setup
from .launch import SandboxError, Server


class Service:
    """A process that stays warm from one sample to the next, such as a compiler. It never runs a sample's code.

    It is confined as a command is. A request is one line on its standard input, and the answer one on its output.
    """

    def __init__(self, ask: Callable[[bytes], Finished]) -> None:
        self._ask = ask

    def ask(self, line: bytes) -> Finished:
        """The command's `seconds` hold for each request. An answer counts as success, and is the `stdout`.

        The first request starts the process. After anything but an answer, the next one starts it again.
        """
        return self._ask(line)


class CommandSandbox:
    """Commands see `readable`, read-only and at the same paths, the system's libraries, and `folder`.

    It starts a server without waiting for it. `landlock` caps the version used, as on an older kernel.
    """

    def __init__(self, isolation: str, readable: Sequence[str], landlock: int | None = None) -> None:
        if isolation == "basic" and not hasattr(os, "fork"):
            raise SandboxError(f"toolchains need Linux or macOS, and this is {sys.platform}")
        paths = list(map(str, readable))
        self._server = Server("workshop_server", isolation, paths, {})
        self.folder = self._server.scratch  # where commands run, as they see it
        self._details: dict[str, Any] | None = None
        self._service_numbers = itertools.count()
        self._server.send(tuple(Setup(isolation, paths, landlock, self._server.home, self.folder)))

    def details(self) -> dict[str, Any]:
        """The confinement in force, once a self-check has shown that it holds."""
        if self._details is None:
            self._details = self._server.details | self._server.reply()
        return self._details

    def begin(self, files: Mapping[str, bytes]) -> None:
        """Leaves only these files in the folder. A name may have folders in it."""
        self._request(BEGIN, dict(files))

    def run(self, command: Command) -> Finished:
        """None of its processes is left afterwards. An ending with an outside cause raises SandboxError."""
        return Finished(*self._request(RUN, _plain(command)))

    def service(self, command: Command) -> Service:
        number = next(self._service_numbers)
        return Service(lambda line: Finished(*self._request(ASK, number, _plain(command), line)))

    def close(self) -> None:
        self._server.close()

    def _request(self, *message: Any) -> Any:
        self.details()  # the server's first reply comes before any other
        self._server.send(message)
        return self._server.reply()


def _plain(command: Command) -> tuple[Any, ...]:
    """In built-in types, for the server."""
    return tuple(command._replace(arguments=list(map(str, command.arguments)), environment=dict(command.environment)))
