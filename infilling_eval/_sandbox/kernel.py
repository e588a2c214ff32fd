"""The raw Linux calls: Landlock, seccomp, prctl and fork. The constants are those of the kernel's headers."""

import ctypes
import os
import struct
from collections.abc import Iterable

from . import seccomp
from .watch import KILL_SIGNAL

# Landlock's calls, which have the same numbers on every architecture, and their arguments.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = 1
_PATH_BENEATH = 1

# Landlock's rights.
_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_READ_DIR = 1 << 3
_REMOVE = 1 << 4 | 1 << 5  # folders and files
_MAKE = 1 << 7 | 1 << 8  # folders and regular files
_REFER = 1 << 13
_TRUNCATE = 1 << 14
_BIND_AND_CONNECT = 0b11  # from version 4
_SOCKETS_AND_SIGNALS = 0b11  # from version 6

# How many rights on files each version knows. What an older one lacks, the system call filter denies.
_FILE_RIGHTS = {1: 13, 2: 14, 3: 15, 4: 15}
_FILE_RIGHTS_LATER = 16

# prctl's options.
_SET_PDEATHSIG = 1
_SET_DUMPABLE = 4
_SET_SECCOMP = 22
_SET_NO_NEW_PRIVS = 38
_FILTER_MODE = 2

# personality's arguments.
_ASK_PERSONALITY = 0xFFFFFFFF
_NO_RANDOMIZE = 0x40000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long
_libc.syscall.argtypes = [ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]
_libc.prctl.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p]

# For a process with one thread, which has no lock to reset. `os.fork` would also seed `random` again in each child,
# and every page that a child writes has to be copied.
fork = ctypes.PyDLL(None, use_errno=True).fork


def _checked(what: str, result: int) -> int:
    if result < 0:
        raise OSError(f"{what} failed: {os.strerror(ctypes.get_errno())}")
    return result


def landlock_version() -> int:
    return _checked("Asking for Landlock", _libc.syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION, 0))


def fix_addresses() -> bool:
    """Turn address randomisation off for the next exec. False if it is off already, or cannot be."""
    current = _libc.personality(_ASK_PERSONALITY)
    if current < 0 or current & _NO_RANDOMIZE:
        return False
    _libc.personality(current | _NO_RANDOMIZE)
    return bool(_libc.personality(_ASK_PERSONALITY) & _NO_RANDOMIZE)


class Confinement:
    """Prepared once in the server, and entered by each child."""

    def __init__(self, readable: Iterable[str], scratch: str, version: int) -> None:
        self._known_rights = (1 << _FILE_RIGHTS.get(version, _FILE_RIGHTS_LATER)) - 1
        self._ruleset = self._create_ruleset(version)
        for path in readable:
            if os.path.isdir(path):
                self._grant(path, _READ_FILE | _READ_DIR)
            elif os.path.exists(path):
                self._grant(path, _READ_FILE)
        self._grant(os.devnull, _READ_FILE | _WRITE_FILE | _TRUNCATE)
        self._grant(scratch, _READ_FILE | _READ_DIR | _WRITE_FILE | _REMOVE | _MAKE | _REFER | _TRUNCATE)

        code = seccomp.build(os.uname().machine)
        self._code = ctypes.create_string_buffer(code)  # `_filter` points into this
        self._pid_offsets = seccomp.own_pid_offsets(code)
        self._filter = struct.pack("HP", len(code) // seccomp.STEP_BYTES, ctypes.addressof(self._code))

        self._server_pid = os.getpid()
        _checked("Giving up new privileges", _libc.prctl(_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        _libc.prctl(_SET_DUMPABLE, 0, 0, 0, 0)  # a crash hands nothing to a core dump collector

    def enter(self) -> None:
        # No sample outlives its server, even one that ended before this request was made.
        _libc.prctl(_SET_PDEATHSIG, KILL_SIGNAL, 0, 0, 0)
        if os.getppid() != self._server_pid:
            os._exit(1)
        _checked("Entering Landlock", _libc.syscall(_RESTRICT_SELF, self._ruleset, 0, 0, 0))
        os.close(self._ruleset)
        for offset in self._pid_offsets:
            struct.pack_into("=I", self._code, offset, os.getpid())
        _checked("Installing the seccomp filter", _libc.prctl(_SET_SECCOMP, _FILTER_MODE, self._filter, 0, 0))

    def _create_ruleset(self, version: int) -> int:
        """A ruleset that denies everything that this version can, until it is granted."""
        network = _BIND_AND_CONNECT if version >= 4 else 0
        scopes = _SOCKETS_AND_SIGNALS if version >= 6 else 0
        handled = struct.pack("=QQQ", self._known_rights, network, scopes)
        return _checked("Creating a Landlock ruleset", _libc.syscall(_CREATE_RULESET, handled, len(handled), 0, 0))

    def _grant(self, path: str, rights: int) -> None:
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights & self._known_rights, handle)
        _checked(f"Adding a Landlock rule for {path}", _libc.syscall(_ADD_RULE, self._ruleset, _PATH_BENEATH, rule, 0))
        os.close(handle)
