"""The records and messages that pass between the scorer, a server and a program's process."""

import marshal
import os
import sys
from collections.abc import Mapping, Sequence
from types import CodeType
from typing import IO, Any, NamedTuple, Protocol

from .program import READY
from .scratch import COMMAND_DISK_LIMIT, ENTRY_LIMIT

REPORT_LIMIT = 2**16
TOKEN_BYTES = 16
OUTPUT_LIMIT = 16 * 2**20  # bytes that are kept of each of a command's streams, from its end
KILL_SIGNAL = 9  # importing `signal` for this would make every fork slower
_LENGTH_BYTES = 4

# The ways in which a Python program ends, and the detail that comes with each.
PASSED = "passed"  # none
RAISED = "raised"  # the line's number, the exception's name and its message, with NUL between them
TIMEOUT = "timeout"  # none
OVER_LIMIT = "limit"  # a sentence that names the limit
DIED = "died"  # the exit status, or minus the signal's number
# These two say nothing about the program.
STOPPED = "stopped"  # the number of a signal that keeps coming from outside
NO_ROOM = "no room"  # none

# A command ends in TIMEOUT, in OVER_LIMIT, or in this.
EXITED = "exited"  # by itself, or by a crash

# What a `CommandSandbox` can ask of its server.
BEGIN = "begin"
KEEP = "keep"
RUN = "run"
ASK = "ask"


class Config(NamedTuple):
    """The first message to a server."""

    isolation: str
    landlock: int | None  # the highest version to use, or 0 to do without
    readable: list[str]  # what confined code may read, besides the system's libraries
    home: str  # the server's own folder
    scratch: str  # where programs or commands run, within `home`
    # For Python programs only.
    memory: int  # bytes of address space
    package_paths: list[str]  # added to `sys.path`


class Job(NamedTuple):
    """A Python program to run."""

    source: str
    limit: float  # seconds
    output_file: str = ""  # one to return from the folder if the program passes; never for a sample
    setup: CodeType | None = None  # runs first, and the program starts with the names that it defines


class Ending(NamedTuple):
    """How a Python program ended."""

    outcome: str
    detail: str = ""
    seconds: float = 0.0  # the time that the program was charged
    output: bytes = b""  # what the job's `output_file` held


class Attempt(NamedTuple):
    """One run of a program, before it is known whether the ending is the program's own."""

    ending: Ending
    notes: list[bytes]
    data: bytes  # what else was on the channel
    token: bytes
    was_paused: bool  # it timed out, and was suspended for some of that time


class Isolation(Protocol):
    """One way for a server to run programs. Both methods raise `Hangup` once the scorer has gone."""

    details: dict[str, Any]  # the confinement in force

    def next_job(self) -> Job: ...
    def run(self, job: Job) -> Attempt: ...


class Command(NamedTuple):
    """An executable to run, with its limits."""

    arguments: Sequence[str]  # the first is a program's whole path
    seconds: float  # that it may run or sleep, not counting waits for a core
    memory: int  # bytes in use, in all its processes
    environment: Mapping[str, str] = {}  # besides HOME and TMPDIR, which name the scratch folder
    stdin: bytes = b""
    processes: int = 1  # at once; with 1 it can start none
    entries: int = ENTRY_LIMIT  # files and folders, in the scratch folder
    disk: int = COMMAND_DISK_LIMIT  # bytes, in the scratch folder
    folder: str = ""  # where it starts, if not in the scratch folder itself


class Finished(NamedTuple):
    """How a command ended."""

    outcome: str
    status: int = 0  # the exit status, or minus the signal's number
    stdout: bytes = b""
    stderr: bytes = b""
    detail: str = ""  # for OVER_LIMIT, a sentence that names the limit
    seconds: float = 0.0

    @property
    def succeeded(self) -> bool:
        return self.outcome == EXITED and self.status == 0


class Hangup(Exception):
    """The other side has gone."""


def python_command(module: str, function: str = "main") -> list[str]:
    """Returns the command that calls a function of this package, with no site, user or current folder on its path."""
    load = f"from _sandbox.{module} import {function}"
    code = f"import sys; sys.path.insert(0, sys.argv[1]); {load}; del sys.path[0]; {function}()"
    package_parent = os.path.dirname(os.path.dirname(__file__))
    return [sys.executable, "-S", "-s", "-P", "-B", "-X", "utf8", "-c", code, package_parent]


def send(stream: IO[bytes], message: Any) -> None:
    """Writes one message. It may hold built-in types only, so a named tuple goes as a plain one."""
    data = marshal.dumps(message)
    try:
        stream.write(len(data).to_bytes(_LENGTH_BYTES) + data)
        stream.flush()
    except (OSError, ValueError):
        raise Hangup from None


def say_goodbye(stream: IO[bytes]) -> None:
    """Writes an empty message, which `receive` takes for a hang-up."""
    stream.write(bytes(_LENGTH_BYTES))


def receive(stream: IO[bytes]) -> Any:
    try:
        length = int.from_bytes(stream.read(_LENGTH_BYTES))
        return marshal.loads(stream.read(length))
    except (EOFError, OSError, ValueError):
        raise Hangup from None


def take_notes(data: bytes, mark: bytes) -> tuple[bytes, list[bytes]]:
    """Returns `data` without the whole notes in it, and those notes."""
    notes = []
    while data.count(mark) >= 2:
        before, note, after = data.split(mark, 2)
        notes.append(note)
        data = before + after
    return data, notes


def holds_report(data: bytes, token: bytes) -> bool:
    """Returns whether `data` has a whole report, which stands between two copies of the token."""
    return data.count(token) >= 2


def read_report(data: bytes, token: bytes, status: int) -> Ending:
    """Returns the ending that a program's process reported. Raises OSError if it never reached the program."""
    if not data.startswith(READY):
        raise OSError(data.decode(errors="replace") or f"a sample's process ended with status {status} as it started")
    if data.count(token) != 2:
        return Ending(DIED, str(status))
    _before, report, _after = data.split(token)
    if report:
        return Ending(RAISED, report.decode(errors="replace"))
    return Ending(PASSED)
