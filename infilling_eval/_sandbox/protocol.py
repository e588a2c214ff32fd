"""What passes between the scorer, a server and a sample's process."""

import marshal
import os
import sys
from typing import IO, Any

from .program import READY

# How a program ended: passed, raised, timeout, limit or died; then a detail, and the seconds it was charged.
Ending = tuple[str, str, float]

REPORT_LIMIT = 2**16


class Hangup(Exception):
    """The other side has gone."""


def python_command(module: str) -> list[str]:
    """An interpreter that runs one of this package's modules, with no site, user or current folder on its path."""
    code = f"import sys; sys.path.insert(0, sys.argv[1]); from _sandbox.{module} import main; del sys.path[0]; main()"
    return [
        sys.executable,
        "-S",
        "-s",
        "-P",
        "-B",
        "-X",
        "utf8",
        "-c",
        code,
        os.path.dirname(os.path.dirname(__file__)),
    ]


def send(stream: IO[bytes], message: Any) -> None:
    data = marshal.dumps(message)
    try:
        stream.write(len(data).to_bytes(4) + data)
        stream.flush()
    except (OSError, ValueError):
        raise Hangup from None


def receive(stream: IO[bytes]) -> Any:
    try:
        return marshal.loads(stream.read(int.from_bytes(stream.read(4))))
    except (EOFError, OSError, ValueError):
        raise Hangup from None


def read_report(data: bytes, token: bytes, status: int) -> tuple[str, str]:
    """What a sample's process said before it ended. Raises OSError if it never reached the program."""
    if not data.startswith(READY):
        raise OSError(data.decode(errors="replace") or f"a sample's process ended with status {status} as it started")
    parts = data.split(token)
    if len(parts) != 3:
        return "died", str(status)
    return ("raised", parts[1].decode(errors="replace")) if parts[1] else ("passed", "")
