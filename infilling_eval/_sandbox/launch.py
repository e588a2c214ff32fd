"""Starting a server of any kind, plainly or in a gVisor sandbox of its own, and talking to it."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

from . import home
from .protocol import Hangup, python_command, receive, say_goodbye, send
from .scratch import FULL_DISK

_NEEDED_TO_START = ("LD_LIBRARY_PATH", "SYSTEMROOT")
_CLEAN_UP_SECONDS = 10

# Sandboxes take the cores in turn, and two scorers on one machine seldom start at the same core.
_turns = itertools.count(int.from_bytes(os.urandom(2)))


class SandboxError(Exception):
    """The sandbox itself does not work. This is never a verdict."""


class NoRoom(SandboxError):
    """The temporary folder's disk is full, or so nearly full that a sample may have failed for it."""


class NoRunsc(SandboxError):
    """gVisor is not installed."""


class Server:
    """Runs `main` of one of this package's modules in a new `home`, without waiting for it. See `serving.connection`.

    Under gVisor the server sees Python, the system's libraries, `readable` and `home`, at the same paths as outside.
    With `one_core` the sandbox keeps to a core, which spares it waking another at each call and page fault.
    """

    def __init__(
        self,
        module: str,
        isolation: str,
        readable: Sequence[str],
        environment: Mapping[str, str],
        *,
        one_core: bool = False,
    ) -> None:
        if isolation != "basic" and sys.platform != "linux":
            raise SandboxError(f"it needs Linux, and this is {sys.platform}")
        self.details: dict[str, Any] = {}  # of the confinement, besides those that the server knows
        command = python_command(module)
        if isolation == "gvisor":
            runsc = _find_runsc()
            self.details["runsc"] = _version_of(runsc)
            cores = sorted(os.sched_getaffinity(0))
            if one_core:
                cores = [cores[next(_turns) % len(cores)]]
            orders = [runsc, command, [*_interpreter_paths(), *readable], cores]
            command = [*python_command("gvisor"), json.dumps(orders)]
        try:
            self.home = os.path.realpath(tempfile.mkdtemp(prefix="fim-eval-"))
        except OSError as error:
            raise (NoRoom if error.errno in FULL_DISK else SandboxError)(str(error)) from None
        self.scratch = home.scratch_of(self.home)  # the server makes it
        self._process = self._start(command, environment)
        assert self._process.stdin
        assert self._process.stdout
        assert self._process.stderr
        self._requests = self._process.stdin
        self._replies = self._process.stdout
        self._errors = self._process.stderr

    def send(self, message: Any) -> None:
        """If the server has ended, `reply` tells why."""
        with contextlib.suppress(Hangup):
            send(self._requests, message)

    def reply(self) -> Any:
        try:
            reply = receive(self._replies)
        except Hangup:
            raise self._ended() from None
        if isinstance(reply, dict) and "error" in reply:
            raise (NoRoom if reply["errno"] in FULL_DISK else SandboxError)(reply["error"])
        return reply

    def hang_up(self) -> None:
        """Makes the server stop its sample, clean up and end."""
        with contextlib.suppress(OSError, ValueError):
            say_goodbye(self._requests)  # a fork of this process, such as a loader's worker, may hold the pipe open
        with contextlib.suppress(OSError):
            self._requests.close()

    def close(self) -> None:
        self.hang_up()
        try:
            self._process.wait(_CLEAN_UP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._replies.close()
        self._errors.close()
        home.remove(self.home)

    def _start(self, command: list[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        inherited = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
        try:
            return subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self.home,
                env={**environment, **inherited, "HOME": self.scratch, "TMPDIR": self.scratch},
                start_new_session=True,  # Ctrl-C reaches the scorer alone, and the server then cleans up
            )
        except OSError as error:
            os.rmdir(self.home)
            raise SandboxError(f"{sys.executable} did not start: {error}") from None

    def _ended(self) -> SandboxError:
        last_words = ""
        with contextlib.suppress(OSError, ValueError):
            last_words = self._errors.read()[-300:].decode(errors="replace")
        status = self._process.wait()
        return SandboxError(f"its server ended with status {status}. {last_words}".strip())


def _find_runsc() -> str:
    runsc = shutil.which("runsc")
    if runsc is None:
        raise NoRunsc("there is no runsc on PATH")
    return os.path.abspath(runsc)


def _version_of(runsc: str) -> str:
    try:
        printed = subprocess.run([runsc, "--version"], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise SandboxError(f"{runsc} did not tell its version: {error}") from None
    return printed.partition("\n")[0].removeprefix("runsc version ")


def _interpreter_paths() -> list[str]:
    """What a server needs in order to start."""
    library_folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [
        sys.executable,
        os.path.join(sys.prefix, "pyvenv.cfg"),
        os.path.join(sys.base_prefix, "lib"),
        sysconfig.get_path("stdlib"),
        os.path.dirname(__file__),
        *filter(os.path.isabs, library_folders),
    ]
