"""Inside a sample's process: set the limits, run the program, and say how it ended."""

import builtins
import marshal
import mmap
import os
import random
import sys
from types import CodeType

from . import notes

FILENAME = "<string>"
READY = b"ready:"
FILE_LIMIT = 16 * 2**20

_OPEN_FILES = 64
_STACK = 8 * 2**20
# Given back to report a program that used up all the memory. Each fork has its own copy.
_reserve = mmap.mmap(-1, 16 * 2**20, access=mmap.ACCESS_COPY)


def limits(memory: int) -> dict[int, int]:
    """The value of each resource limit that this platform has, clamped to the hard limit in force."""
    try:
        import resource
    except ImportError:
        return {}
    values = {
        resource.RLIMIT_AS: memory,
        resource.RLIMIT_FSIZE: FILE_LIMIT,
        resource.RLIMIT_NOFILE: _OPEN_FILES,
        resource.RLIMIT_STACK: _STACK,
        resource.RLIMIT_CORE: 0,
    }
    for kind, wanted in values.items():
        _soft, hard = resource.getrlimit(kind)
        if hard != resource.RLIM_INFINITY:
            values[kind] = min(wanted, hard)
    return values


def prepare(package_paths: list[str]) -> None:
    """What a program finds in either kind of isolation."""
    sys.path += package_paths
    sys.argv = [""]
    notes.prepare()
    vars(builtins).update(help=None, exit=None, quit=None)  # as the reference harness leaves them
    random.seed(0)
    vars(random)["_urandom"] = random.Random(1).randbytes  # where `secrets` and NumPy get their seeds
    os.environ.pop("LD_LIBRARY_PATH", None)  # only the interpreter's own start needed it
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def run(source: str, setup: CodeType | None, channel: int, token: bytes, mark: bytes) -> None:
    """Never returns. Only a program that reaches its end is followed by the token and an empty report.

    Each call on the way here is a level of recursion that programs lose, which can change a verdict's words.
    """
    # The program may replace what the module holds.
    write = os.write
    leave = os._exit
    try:
        notes.start(channel, mark)
        write(channel, READY)
        try:
            names: dict[str, object] = {}
            if setup:
                exec(setup, names)
            # A copy, so that the setup's functions do not see the names that the program defines.
            exec(compile(source, FILENAME, "exec", dont_inherit=True, optimize=0), names.copy())
            report = b""
        except BaseException as error:
            _reserve.close()
            sys.setrecursionlimit(1000)
            report = _describe(error)
        write(channel, token + report + token)
    finally:
        leave(0)


def _describe(error: BaseException) -> bytes:
    line = _failing_line(error)
    try:
        message = str(error)
        if isinstance(error, SyntaxError) and not line:
            line = error.lineno or 0
            message = error.msg
    except BaseException:
        message = ""
    return f"{line}\0{type(error).__name__[:100]}\0{message[:300]}".encode(errors="backslashreplace")


def _failing_line(error: BaseException) -> int:
    """The program's innermost line in the traceback, or 0."""
    line = 0
    trace = error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        is_given_to_eval = line != 0 and code.co_name == "<module>"  # such a string has the program's file name
        if code.co_filename == FILENAME and not is_given_to_eval:
            line = trace.tb_lineno or 0
        trace = trace.tb_next
    return line


def main() -> None:
    """A fresh interpreter's part in basic isolation. The job comes on standard input."""
    source, setup, report_path, token, mark, memory, package_paths = marshal.loads(sys.stdin.buffer.read())
    channel = os.open(report_path, os.O_WRONLY | getattr(os, "O_BINARY", 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 0)  # reading fails, as in the reference harness
    prepare(package_paths)
    for kind, value in limits(memory).items():
        import resource  # a platform that lacks it has no limits to set

        try:
            resource.setrlimit(kind, (value, value))
        except (OSError, ValueError):  # macOS rejects a limit on address space
            continue
    run(source, setup, channel, token, mark)
