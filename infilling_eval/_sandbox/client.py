"""The scorer's side: `Sandbox` runs Python programs, and `CommandSandbox` runs compilers and what they make."""

import contextlib
import itertools
import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from types import CodeType
from typing import Any

from .protocol import (
    ASK,
    BEGIN,
    KEEP,
    NO_ROOM,
    RUN,
    Command,
    Config,
    Ending,
    Finished,
    Hangup,
    python_command,
    receive,
    say_goodbye,
    send,
)
from .scratch import FULL_DISK, Contents, remove_home, scratch_of

ISOLATIONS = ("strict", "gvisor", "basic")

_PROGRAM_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    # One arena and one BLAS thread, so that threads and NumPy fit in the address space on any machine.
    "MALLOC_ARENA_MAX": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_NEEDED_TO_START = ("LD_LIBRARY_PATH", "SYSTEMROOT")
_CLEAN_UP_SECONDS = 10

# Sandboxes take the cores in turn, and two scorers on one machine seldom start at the same core.
_next_core = itertools.count(int.from_bytes(os.urandom(2)))


class SandboxError(Exception):
    """The sandbox itself does not work. This is never a verdict."""


class NoRoom(SandboxError):
    """The temporary folder's disk is full, or so nearly full that a sample may have failed for it."""


class NoRunsc(SandboxError):
    """gVisor is not installed."""


class _Client:
    """Starts a server in a new temporary folder, without waiting for it, and talks to it.

    `entry_point` names a function in server.py. Under gVisor the server sees Python, the system's libraries, `readable`
    and its folder, at the same paths as outside. With `one_core` the gVisor sandbox keeps to a core, which spares it
    waking another at each call and page fault.
    """

    def __init__(
        self,
        entry_point: str,
        isolation: str,
        readable: Sequence[str],
        environment: Mapping[str, str],
        *,
        one_core: bool = False,
    ) -> None:
        if isolation != "basic" and sys.platform != "linux":
            raise SandboxError(f"it needs Linux, and this is {sys.platform}")
        self._details: dict[str, Any] | None = None
        self._gvisor_details: dict[str, Any] = {}  # which the server inside cannot know
        command = python_command("server", entry_point)
        if isolation == "gvisor":
            runsc = _find_runsc()
            self._gvisor_details["runsc"] = _version_of(runsc)
            cores = [_take_a_core()] if one_core else sorted(os.sched_getaffinity(0))
            arguments = [runsc, command, [*_interpreter_paths(), *readable], cores]
            command = [*python_command("gvisor"), json.dumps(arguments)]
        try:
            self._home = os.path.realpath(tempfile.mkdtemp(prefix="fim-eval-"))
        except OSError as error:
            raise (NoRoom if error.errno in FULL_DISK else SandboxError)(str(error)) from None
        self.folder = scratch_of(self._home)  # where code runs, as it sees it; the server makes it
        self._process = self._start(command, environment)
        assert self._process.stdin
        assert self._process.stdout
        assert self._process.stderr
        self._requests = self._process.stdin
        self._replies = self._process.stdout
        self._errors = self._process.stderr

    def details(self) -> dict[str, Any]:
        """Returns the confinement in force. Waits for the server to start."""
        if self._details is None:
            self._details = self._gvisor_details | self._reply()
        return self._details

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
        remove_home(self._home)

    def _request(self, *message: Any) -> Any:
        self.details()  # the server's first reply comes before any other
        self._send(message)
        return self._reply()

    def _send(self, message: Any) -> None:
        """Sends a message. If the server has ended, `_reply` tells why."""
        with contextlib.suppress(Hangup):
            send(self._requests, message)

    def _reply(self) -> Any:
        try:
            reply = receive(self._replies)
        except Hangup:
            raise self._ended() from None
        if isinstance(reply, dict) and "error" in reply:
            raise (NoRoom if reply["errno"] in FULL_DISK else SandboxError)(reply["error"])
        return reply

    def _start(self, command: list[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        inherited = {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
        try:
            return subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._home,
                env={**environment, **inherited, "HOME": self.folder, "TMPDIR": self.folder},
                start_new_session=True,  # Ctrl-C reaches the scorer alone, and the server then cleans up
            )
        except OSError as error:
            os.rmdir(self._home)
            raise SandboxError(f"{sys.executable} did not start: {error}") from None

    def _ended(self) -> SandboxError:
        stderr = ""
        with contextlib.suppress(OSError, ValueError):
            stderr = self._errors.read()[-300:].decode(errors="replace")
        status = self._process.wait()
        return SandboxError(f"its server ended with status {status}. {stderr}".strip())


class Sandbox(_Client):
    """Runs Python programs, one at a time. `landlock` caps the version used, as on an older kernel."""

    def __init__(self, isolation: str, memory: int, landlock: int | None = None) -> None:
        packages = package_paths()
        readable = [os.path.join(sys.base_prefix, "lib")]
        super().__init__("serve_programs", isolation, [*packages, *readable], _PROGRAM_ENVIRONMENT, one_core=True)
        self._send(tuple(Config(isolation, landlock, readable, self._home, self.folder, memory, packages)))

    def run(self, source: str, limit: float, output_file: str = "", setup: CodeType | None = None) -> Ending:
        """Runs a program and returns how it ended. The arguments are the fields of `protocol.Job`."""
        ending = Ending(*self._request(source, limit, output_file, setup))
        if ending.outcome == NO_ROOM:
            raise NoRoom
        return ending


class Service:
    """A process that stays warm from one sample to the next, such as a compiler. It never runs a sample's code.

    It is confined as a command is. A request is one line on its standard input, and the answer one on its output.
    """

    def __init__(self, ask: Callable[[bytes], Finished]) -> None:
        self._ask = ask

    def ask(self, line: bytes) -> Finished:
        """Sends a request. An answer counts as success, and is the result's `stdout`.

        The command's `seconds` hold for each request. The first request starts the process. After anything but an
        answer, the next one starts it again.
        """
        return self._ask(line)


class CommandSandbox(_Client):
    """Runs commands, one at a time. `landlock` caps the version used, as on an older kernel.

    Commands see `readable`, read-only and at the same paths, the system's libraries, and `folder`. The server checks
    that the confinement holds before it gives its `details`. With `one_core`, commands see a machine with one core.
    """

    def __init__(
        self, isolation: str, readable: Sequence[str], landlock: int | None = None, *, one_core: bool = False
    ) -> None:
        if isolation == "basic" and not hasattr(os, "fork"):
            raise SandboxError(f"toolchains need Linux or macOS, and this is {sys.platform}")
        paths = list(map(str, readable))
        super().__init__("serve_commands", isolation, paths, {}, one_core=one_core)
        if one_core and isolation != "gvisor" and sys.platform == "linux":
            os.sched_setaffinity(self._process.pid, [_take_a_core()])
        self._service_numbers = itertools.count()
        self._send(tuple(Config(isolation, landlock, paths, self._home, self.folder, memory=0, package_paths=[])))

    def begin(
        self,
        files: Mapping[str, bytes],
        *,
        executables: Collection[str] = (),
        links: Mapping[str, str] = {},
        modified: Mapping[str, int] = {},
    ) -> None:
        """Leaves in the folder only what is given, as `Contents` has it, and a copy of what was kept."""
        self._request(BEGIN, tuple(Contents(dict(files), set(executables), dict(links), dict(modified))))

    def keep(self, name: str) -> None:
        """Takes a subfolder out of the commands' reach. Each later `begin` gives them a new copy of it."""
        self._request(KEEP, name)

    def run(self, command: Command) -> Finished:
        """Runs a command and ends all its processes. An ending with an outside cause raises SandboxError."""
        return Finished(*self._request(RUN, _plain(command)))

    def service(self, command: Command) -> Service:
        number = next(self._service_numbers)
        return Service(lambda line: Finished(*self._request(ASK, number, _plain(command), line)))


def package_paths() -> list[str]:
    paths = list(site.getsitepackages())
    if site.ENABLE_USER_SITE:
        paths.append(site.getusersitepackages())
    return paths


def _take_a_core() -> int:
    cores = sorted(os.sched_getaffinity(0))
    return cores[next(_next_core) % len(cores)]


def _plain(command: Command) -> tuple[Any, ...]:
    """Returns a command's fields in built-in types, for the server."""
    return tuple(command._replace(arguments=list(map(str, command.arguments)), environment=dict(command.environment)))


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
    """Returns the paths that a server needs in order to start."""
    library_folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [
        sys.executable,
        os.path.join(sys.prefix, "pyvenv.cfg"),
        os.path.join(sys.base_prefix, "lib"),
        sysconfig.get_path("stdlib"),
        os.path.dirname(__file__),
        *filter(os.path.isabs, library_folders),
    ]
