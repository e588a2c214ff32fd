"""Inside a sample's process: telling the server what a program does that an outside cause could be mistaken for.

A death by SIGKILL is the program's own only if it sent a signal, and a full disk can fail it only if it writes.
A note stands between two copies of a mark, on the channel that also takes the report.
"""

import _signal  # type: ignore[import-not-found]  # importing `signal` would make every fork dearer
import _thread
import os
import sys
from collections.abc import Callable
from typing import Any

SIGNALS = b"signals"  # it sent a signal, or started something that could
HANDLES = b"handles"  # it set a handler; from then on, the number of each signal that it catches is on the channel
WRITES = b"writes"  # it tried to make or change a file
KINDS = (SIGNALS, HANDLES, WRITES)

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

channel = -1
_mark = b""
_noted: set[bytes] = set()


def prepare() -> None:
    """Every stop signal ends a sample, whatever the scorer ignores: an `except` cannot turn one into an answer."""
    for number in STOP_SIGNALS:
        _set_handler(number, _signal.SIG_DFL)
    _set_handler(_signal.SIGINT, _on_interrupt)
    if hasattr(_signal, "pthread_sigmask"):
        _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    # Python has no audit event for these.
    _signal.signal = _audited(_set_handler, "fim.signal")
    _signal.raise_signal = _audited(_raise_signal, "fim.raise_signal")
    _thread.interrupt_main = _audited(_thread.interrupt_main, "fim.raise_signal")


def start(to_server: int, mark: bytes) -> None:
    global channel, _mark
    channel = to_server
    _mark = mark
    sys.addaudithook(_notice)


def send(note: bytes) -> None:
    _write(channel, _mark + note + _mark)


def _on_interrupt(number: int, _frame: object) -> None:
    """A KeyboardInterrupt only in the server, and in a program that may have sent the signal itself."""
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
            send(note)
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
    os.set_blocking(channel, False)
    _signal.set_wakeup_fd(channel, warn_on_full_buffer=False)
