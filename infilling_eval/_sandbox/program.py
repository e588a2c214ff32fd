"""Inside a sample's process: set the limits, run the program, and say how it ended."""

import builtins
import marshal
import mmap
import os
import random
import sys

FILENAME = "<string>"
READY = b"ready:"
FILE_LIMIT = 16 * 2**20

_OPEN_FILES = 64
_STACK = 8 * 2**20
# Given back to report a program that used up all the memory. Each fork has its own copy.
_reserve = mmap.mmap(-1, 16 * 2**20, access=mmap.ACCESS_COPY)


def limits(memory: int) -> list[tuple[int, tuple[int, int]]]:
    """The arguments for `setrlimit` that this platform has, clamped to the hard limits in force."""
    try:
        import resource
    except ImportError:
        return []
    wanted = {
        resource.RLIMIT_AS: memory,
        resource.RLIMIT_FSIZE: FILE_LIMIT,
        resource.RLIMIT_NOFILE: _OPEN_FILES,
        resource.RLIMIT_STACK: _STACK,
        resource.RLIMIT_CORE: 0,
    }
    hard = {kind: resource.getrlimit(kind)[1] for kind in wanted}
    clamped = {k: v if hard[k] == resource.RLIM_INFINITY else min(v, hard[k]) for k, v in wanted.items()}
    return [(kind, (value, value)) for kind, value in clamped.items()]


def run(source: str, channel: int, token: bytes) -> None:
    """Never returns. Only a program that reaches its end is followed by the token and an empty report."""
    write, leave = os.write, os._exit  # the program may replace what the module holds
    try:
        random.seed(0)
        write(channel, READY)
        try:
            exec(compile(source, FILENAME, "exec", dont_inherit=True, optimize=0), {})
            report = b""
        except BaseException as error:
            _reserve.close()
            sys.setrecursionlimit(1000)
            report = _describe(error)
        write(channel, token + report + token)
    finally:
        leave(0)


def _describe(error: BaseException) -> bytes:
    line, trace = 0, error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        if code.co_filename == FILENAME and (not line or code.co_name != "<module>"):  # not a string given to eval
            line = trace.tb_lineno or 0
        trace = trace.tb_next
    try:
        message = str(error)
        if isinstance(error, SyntaxError) and not line:
            line, message = error.lineno or 0, error.msg
    except BaseException:
        message = ""
    return f"{line}\0{type(error).__name__[:100]}\0{message[:300]}".encode(errors="backslashreplace")


def main() -> None:
    """A fresh interpreter's part in basic isolation. The job comes on standard input."""
    source, report, token, memory, paths = marshal.loads(sys.stdin.buffer.read())
    channel = os.open(report, os.O_WRONLY | getattr(os, "O_BINARY", 0))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 0)
    prepare(paths)
    for kind, values in limits(memory):
        try:  # noqa: SIM105
            sys.modules["resource"].setrlimit(kind, values)
        except (OSError, ValueError):  # macOS rejects a limit on address space
            pass
    run(source, channel, token)


def prepare(paths: list[str]) -> None:
    """What a program finds in either kind of isolation."""
    sys.path += paths
    sys.argv = [""]
    vars(builtins).update(help=None, exit=None, quit=None)  # as the reference harness leaves them
    vars(random)["_urandom"] = random.Random(1).randbytes  # where `secrets` and NumPy get their seeds
    os.environ.pop("LD_LIBRARY_PATH", None)  # only the interpreter's own start needed it
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
