"""The scorer's handle on one server."""

import contextlib
import os
import shutil
import site
import subprocess
import sys
import tempfile
from typing import Any

from .protocol import Ending, Hangup, python_command, receive, send

_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",
    # One arena and one BLAS thread, so that threads and NumPy fit in the address space on any machine.
    "MALLOC_ARENA_MAX": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_NEEDED_TO_START = ("LD_LIBRARY_PATH", "SYSTEMROOT")


class SandboxError(Exception):
    """The sandbox itself does not work. This is never a verdict."""


class Sandbox:
    """Starts a server without waiting for it. `landlock` caps the version used, as on an older kernel."""

    def __init__(self, isolation: str, memory: int, landlock: int | None = None) -> None:
        if isolation == "strict" and sys.platform != "linux":
            raise SandboxError(f"it needs Linux, and this is {sys.platform}")
        self._home = os.path.realpath(tempfile.mkdtemp(prefix="fim-eval-"))
        scratch = os.path.join(self._home, "scratch")
        self._details: dict[str, Any] | None = None
        environment = _ENVIRONMENT | {name: os.environ[name] for name in _NEEDED_TO_START if name in os.environ}
        try:
            self._process = subprocess.Popen(
                python_command("server"),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._home,
                env=environment | {"HOME": scratch, "TMPDIR": scratch},
                start_new_session=True,  # Ctrl-C reaches the scorer alone, and the server then cleans up
            )
        except OSError as error:
            os.rmdir(self._home)
            raise SandboxError(f"{sys.executable} did not start: {error}") from None
        assert self._process.stdin
        assert self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        paths = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
        config = {"isolation": isolation, "memory": memory, "landlock": landlock, "paths": paths}
        readable = [os.path.join(sys.base_prefix, "lib")]
        with contextlib.suppress(Hangup):  # `details` tells why
            send(self._requests, config | {"home": self._home, "scratch": scratch, "readable": readable})

    @property
    def details(self) -> dict[str, Any]:
        """The confinement in force. Waits for the server to start."""
        if self._details is None:
            self._details = self._exchange(None)
        return self._details

    def run(self, source: str, limit: float) -> Ending:
        _ = self.details
        ending: Ending = self._exchange((source, limit))
        return ending

    def hang_up(self) -> None:
        """Makes the server stop its sample, clean up and end."""
        with contextlib.suppress(OSError):
            self._requests.close()

    def close(self) -> None:
        self.hang_up()
        try:
            self._process.wait(10)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        for stream in filter(None, (self._process.stdout, self._process.stderr)):
            stream.close()
        shutil.rmtree(self._home, ignore_errors=True)

    def _exchange(self, job: tuple[str, float] | None) -> Any:
        try:
            if job:
                send(self._requests, job)
            reply = receive(self._replies)
        except Hangup:
            said = b""
            with contextlib.suppress(OSError, ValueError):
                said = self._process.stderr.read()[-300:] if self._process.stderr else b""
            status = self._process.wait()
            raise SandboxError(
                f"its server ended with status {status}. {said.decode(errors='replace')}".strip()
            ) from None
        if isinstance(reply, dict) and "error" in reply:
            raise SandboxError(reply["error"])
        return reply
