"""What runs inside a Python program's process: it sets the limits, runs the program, and reports how it ended.

It also sends the server notes of what the program does that an outside cause could be mistaken for. A death by SIGKILL
is the program's own only if it sent a signal, and a full disk can fail it only if it writes. A note stands between two
copies of a mark, and the report between two copies of a token, on the same channel.
"""

import _signal  # type: ignore[import-not-found]  # importing `signal` would make every fork slower
import _thread
import builtins
import marshal
import mmap
import os
import random
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any

READY = b"ready:"
_FILENAME = "<string>"

_FILE_LIMIT = 16 * 2**20
_OPEN_FILES = 64
_STACK = 8 * 2**20
# Given back to report a program that used up all the memory. Each fork has its own copy.
_reserve = mmap.mmap(-1, 16 * 2**20, access=mmap.ACCESS_COPY)

# The notes.
SIGNALS = b"signals"  # it sent a signal, or started something that could
HANDLES = b"handles"  # it set a handler; from then on, the number of each signal that it catches is on the channel
WRITES = b"writes"  # it tried to make or change a file
NOTES = (SIGNALS, HANDLES, WRITES)

_STOP_NAMES = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGXCPU")
STOP_SIGNALS: list[int] = [getattr(_signal, name) for name in _STOP_NAMES if hasattr(_signal, name)]

_SIGNALLING_EVENTS = ("os.kill", "os.killpg", "signal.pthread_kill", "resource.setrlimit", "fim.raise_signal")
_WRITING_EVENTS = ("os.mkdir", "os.rename", "os.link", "os.symlink", "os.truncate", "os.chmod", "sqlite3.connect")
_PROCESS_EVENTS = ("os.system", "os.exec", "os.fork", "os.posix_spawn", "os.spawn", "subprocess.Popen")
_EVENTS = frozenset(("open", "ctypes.dlsym", "fim.signal", *_SIGNALLING_EVENTS, *_WRITING_EVENTS, *_PROCESS_EVENTS))
_SIGNALLING_FUNCTIONS = ("kill", "killpg", "raise", "gsignal", "pthread_kill", "tgkill", "sigqueue", "syscall")
_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT

_set_handler = _signal.signal
_raise_signal = _signal.raise_signal
_write = os.write

_channel = -1
_mark = b""
_noted: set[bytes] = set()


def run(source: str, setup: CodeType | None, channel: int, token: bytes, mark: bytes) -> None:
    """Runs a program, reports its ending and exits. The report is empty only if the program reaches its end.

    Each call on the way here is a level of recursion that programs lose, which can change a verdict's message.
    """
    # The program may replace what the module holds.
    write = os.write
    leave = os._exit
    try:
        _start_notes(channel, mark)
        write(channel, READY)
        try:
            names: dict[str, object] = {}
            if setup:
                exec(setup, names)
            # A copy, so that the setup's functions do not see the names that the program defines.
            exec(compile(source, _FILENAME, "exec", dont_inherit=True, optimize=0), names.copy())
            report = b""
        except BaseException as error:
            _reserve.close()
            sys.setrecursionlimit(1000)
            report = _describe(error)
        write(channel, token + report + token)
    finally:
        leave(0)


def main() -> None:
    """Runs the job on standard input, in the fresh interpreter that basic isolation starts."""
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


def prepare(package_paths: list[str]) -> None:
    """Sets up the interpreter as a program finds it, under any isolation."""
    sys.path += package_paths
    sys.argv = [""]
    _prepare_signals()
    vars(builtins).update(help=None, exit=None, quit=None)  # as the reference harness leaves them
    random.seed(0)
    vars(random)["_urandom"] = random.Random(1).randbytes  # where `secrets` and NumPy get their seeds
    os.environ.pop("LD_LIBRARY_PATH", None)  # only the interpreter's own start needed it
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def limits(memory: int) -> dict[int, int]:
    """Returns the value of each resource limit that this platform has, clamped to the hard limit in force."""
    try:
        import resource
    except ImportError:
        return {}
    values = {
        resource.RLIMIT_AS: memory,
        resource.RLIMIT_FSIZE: _FILE_LIMIT,
        resource.RLIMIT_NOFILE: _OPEN_FILES,
        resource.RLIMIT_STACK: _STACK,
        resource.RLIMIT_CORE: 0,
    }
    for kind, wanted in values.items():
        _soft, hard = resource.getrlimit(kind)
        if hard != resource.RLIM_INFINITY:
            values[kind] = min(wanted, hard)
    return values


def send_note(note: bytes) -> None:
    _write(_channel, _mark + note + _mark)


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
    """Returns the program's innermost line in the traceback, or 0."""
    line = 0
    trace = error.__traceback__
    while trace:
        code = trace.tb_frame.f_code
        is_given_to_eval = line != 0 and code.co_name == "<module>"  # such a string has the program's file name
        if code.co_filename == _FILENAME and not is_given_to_eval:
            line = trace.tb_lineno or 0
        trace = trace.tb_next
    return line


def _prepare_signals() -> None:
    """Makes each stop signal fatal, whatever the scorer ignores, so that no `except` turns one into an answer."""
    for number in STOP_SIGNALS:
        _set_handler(number, _signal.SIG_DFL)
    _set_handler(_signal.SIGINT, _on_interrupt)
    if hasattr(_signal, "pthread_sigmask"):
        _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    # Python has no audit event for these.
    _signal.signal = _audited(_set_handler, "fim.signal")
    _signal.raise_signal = _audited(_raise_signal, "fim.raise_signal")
    _thread.interrupt_main = _audited(_thread.interrupt_main, "fim.raise_signal")


def _start_notes(channel: int, mark: bytes) -> None:
    global _channel, _mark
    _channel = channel
    _mark = mark
    sys.addaudithook(_notice)


def _on_interrupt(number: int, _frame: object) -> None:
    """Raises KeyboardInterrupt only in the server, and in a program that may have sent the signal itself."""
    if _mark and SIGNALS not in _noted:
        _set_handler(number, _signal.SIG_DFL)
        _raise_signal(number)
    raise KeyboardInterrupt


def _audited(function: Callable[..., Any], event: str) -> Callable[..., Any]:
    def audited(*arguments: Any) -> Any:
        sys.audit(event, *arguments)
        return function(*arguments)

    return audited


def _notice(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS:
        return
    for note in _notes_for(event, arguments):
        if note in _noted:
            continue
        _noted.add(note)
        try:
            send_note(note)
            if note == HANDLES:
                _pass_on_caught_signals()
        except (OSError, ValueError, AttributeError):  # a closed channel, a thread that is not the main one, Windows
            continue


def _notes_for(event: str, arguments: tuple[Any, ...]) -> list[bytes]:
    if event == "open":
        path, _mode, flags = arguments
        return [WRITES] if flags & _WRITING_FLAGS and path != os.devnull else []
    if event == "sqlite3.connect" and arguments == (":memory:",):
        return []
    if event == "ctypes.dlsym":
        _library, name = arguments
        return [SIGNALS] if name in _SIGNALLING_FUNCTIONS else []
    if event == "fim.signal":
        return [HANDLES]
    if event in _SIGNALLING_EVENTS:
        return [SIGNALS]
    if event in _WRITING_EVENTS:
        return [WRITES]
    return [SIGNALS, WRITES]


def _pass_on_caught_signals() -> None:
    os.set_blocking(_channel, False)
    _signal.set_wakeup_fd(_channel, warn_on_full_buffer=False)
