"""The raw Linux calls: Landlock, seccomp and prctl."""

import ctypes
import os
import struct
from collections.abc import Iterable

from . import seccomp

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every architecture
_WRITE_FILE, _READ_FILE, _READ_DIR, _REMOVE, _MAKE, _REFER, _TRUNCATE = 2, 4, 8, 0x30, 0x180, 1 << 13, 1 << 14
_SET_PDEATHSIG, _SET_DUMPABLE, _SET_SECCOMP, _SET_NO_NEW_PRIVS = 1, 4, 22, 38
_NO_RANDOMIZE = 0x40000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long
_libc.syscall.argtypes = [ctypes.c_long, *[ctypes.c_void_p] * 4]
_libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_void_p] * 4]


def _checked(what: str, result: int) -> int:
    if result < 0:
        raise OSError(f"{what} failed: {os.strerror(ctypes.get_errno())}")
    return result


def landlock_version() -> int:
    return _checked("Asking for Landlock", _libc.syscall(_CREATE_RULESET, 0, 0, 1, 0))


def fix_addresses() -> bool:
    """Turn address randomisation off for the next exec. False if it is off already, or cannot be."""
    current = _libc.personality(0xFFFFFFFF)
    if current < 0 or current & _NO_RANDOMIZE:
        return False
    _libc.personality(current | _NO_RANDOMIZE)
    return bool(_libc.personality(0xFFFFFFFF) & _NO_RANDOMIZE)


class Confinement:
    """Prepared once in the server, and entered by each child."""

    def __init__(self, readable: Iterable[str], scratch: str, version: int) -> None:
        # Each version knows more rights. What an older one lacks, the system call filter denies.
        self._known = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(version, 16)) - 1
        handled = struct.pack("=QQQ", self._known, 3 * (version >= 4), 3 * (version >= 6))
        self._ruleset = _checked("Creating a Landlock ruleset", _libc.syscall(_CREATE_RULESET, handled, 24, 0, 0))
        for path in filter(os.path.exists, readable):
            self._grant(path, _READ_FILE | _READ_DIR * os.path.isdir(path))
        self._grant(os.devnull, _READ_FILE | _WRITE_FILE | _TRUNCATE)
        self._grant(scratch, _READ_FILE | _READ_DIR | _WRITE_FILE | _REMOVE | _MAKE | _REFER | _TRUNCATE)
        code = seccomp.build(os.uname().machine)
        self._code = ctypes.create_string_buffer(code)
        self._pid_places = [i for i in range(4, len(code), 8) if code[i : i + 4] == struct.pack("=I", seccomp.OWN_PID)]
        self._filter = struct.pack("HP", len(code) // 8, ctypes.addressof(self._code))
        self._server = os.getpid()
        _checked("Giving up new privileges", _libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        _libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)  # a crash hands nothing to a core dump collector

    def enter(self) -> None:
        _libc.prctl(_SET_PDEATHSIG, 9, 0, 0, 0)
        if os.getppid() != self._server:
            os._exit(1)
        _checked("Entering Landlock", _libc.syscall(_RESTRICT_SELF, self._ruleset, 0, 0, 0))
        os.close(self._ruleset)
        for place in self._pid_places:
            struct.pack_into("=I", self._code, place, os.getpid())
        _checked("Installing the seccomp filter", _libc.prctl(_SET_SECCOMP, 2, self._filter, 0, 0))

    def _grant(self, path: str, rights: int) -> None:
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights & self._known, handle)
        _checked(f"Adding a Landlock rule for {path}", _libc.syscall(_ADD_RULE, self._ruleset, 1, rule, 0))
        os.close(handle)
