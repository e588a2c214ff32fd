"""The raw Linux calls: seccomp, prctl and fork. The constants are those of the kernel's headers."""

import ctypes
import os
import struct

from . import seccomp
from .protocol import KILL_SIGNAL

# prctl's options.
_SET_PDEATHSIG = 1
_SET_DUMPABLE = 4
_SET_SECCOMP = 22
_SET_CHILD_SUBREAPER = 36
_SET_NO_NEW_PRIVS = 38
_FILTER_MODE = 2

# personality's arguments.
_ASK_PERSONALITY = 0xFFFFFFFF
_NO_RANDOMIZE = 0x40000

libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
libc.syscall.argtypes = [ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
libc.prctl.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]

# For a process with one thread, which has no lock to reset. `os.fork` would also seed `random` again in each child,
# and every page that a child writes has to be copied.
fork = ctypes.PyDLL(None, use_errno=True).fork


class _CallFailed(OSError):
    def __str__(self) -> str:
        return str(self.strerror)


def checked(what: str, result: int) -> int:
    if result < 0:
        raise _CallFailed(ctypes.get_errno(), f"{what} failed: {os.strerror(ctypes.get_errno())}")
    return result


def end_with_parent() -> None:
    libc.prctl(_SET_PDEATHSIG, KILL_SIGNAL, 0, 0, 0)


def adopt_orphans() -> None:
    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def fix_addresses() -> bool:
    """Turns address randomisation off for the next exec. Returns False if it is off already, or cannot be."""
    current = libc.personality(_ASK_PERSONALITY)
    if current < 0 or current & _NO_RANDOMIZE:
        return False
    libc.personality(current | _NO_RANDOMIZE)
    return bool(libc.personality(_ASK_PERSONALITY) & _NO_RANDOMIZE)


class Filter:
    """A BPF program from seccomp.py, prepared once in the server and installed by each child."""

    def __init__(self, code: bytes) -> None:
        self._code = ctypes.create_string_buffer(code)  # `_filter` points into this
        self._pid_offsets = seccomp.own_pid_offsets(code)
        self._filter = struct.pack("HP", len(code) // seccomp.STEP_BYTES, ctypes.addressof(self._code))

        self._server_pid = os.getpid()
        checked("Giving up new privileges", libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)  # a crash gives nothing to a core dump collector

    def install(self) -> None:
        # No sample outlives its server, even one that ended before this request was made.
        end_with_parent()
        if os.getppid() != self._server_pid:
            os._exit(1)
        for offset in self._pid_offsets:
            struct.pack_into("=I", self._code, offset, os.getpid())
        checked("Installing the seccomp filter", libc.prctl(_SET_SECCOMP, _FILTER_MODE, self._filter, 0, 0))
