"""Confines a server's children on Linux: which files they see, and which system calls they may make.

Files are confined by Landlock where the kernel has it, and by mounts.py otherwise. Landlock's constants are those of
the kernel's headers.
"""

import errno
import os
import struct
import sys
from collections.abc import Sequence
from typing import Any, Protocol

from . import seccomp
from .kernel import Filter, checked, libc
from .protocol import Config

SYSTEM_PATHS = (
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/share/zoneinfo",
    "/nix/store",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/dev/urandom",
    "/dev/zero",
)
# What runtimes read besides the system's libraries, mostly to size their heaps and thread pools.
_RUNTIME_PATHS = ("/dev/random", "/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu")

# Landlock's calls, which have the same numbers on every architecture, and their arguments.
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = 1
_PATH_BENEATH = 1

# Landlock's rights.
_EXECUTE = 1 << 0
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


class Confinement:
    """Prepared once in the server, before any thread starts, and entered by each child.

    A child sees the system's libraries and `config.readable`, read-only, and the scratch folder.

    With `for_commands` the files can also be executed, and there is a /proc/self where the kernel allows: under
    Landlock, that of the child that enters. The constructor may then return in a new process, the first of a PID
    namespace.
    """

    def __init__(self, config: Config, *, for_commands: bool = False) -> None:
        machine = os.uname().machine
        if not seccomp.is_supported():
            raise OSError(f"the system call filter is for 64-bit x86 and Arm, and this is {machine}")
        readable = [*SYSTEM_PATHS, *(_RUNTIME_PATHS if for_commands else sys.path), *config.readable]
        self._view = _prepare_view(config, readable, for_commands)
        if for_commands:
            confines_signals = self._view.details.get("landlock", 0) >= 6
            codes = {
                False: seccomp.command_filter(machine, may_fork=False),
                True: seccomp.command_filter(machine, may_fork=True, may_signal=confines_signals),
            }
        else:
            codes = {False: seccomp.program_filter(machine)}
        # After the view, since a filter records the server's process id.
        self._filters = {may_fork: Filter(code) for may_fork, code in codes.items()}
        self.details = self._view.details
        self.proc = self._view.proc

    def enter(self, *, may_fork: bool = False) -> None:
        """Confines the calling child for good. Only a command may fork."""
        self._view.enter()
        self._filters[may_fork].install()


class _View(Protocol):
    """A mechanism that confines files. None confines modes, times and owners, so the filter denies changing them."""

    details: dict[str, Any]  # the mechanism in force
    proc: str  # where the server finds its children by their ids

    def enter(self) -> None:
        """Confines the calling child. The server's own view stays whole."""


def _prepare_view(config: Config, readable: Sequence[str], for_commands: bool) -> _View:
    """Returns a view of the files, by the best mechanism that the kernel has."""
    no_landlock = "Landlock is not used"
    if config.isolation != "gvisor" and config.landlock != 0:
        try:
            return _Landlock(readable, config.scratch, config.landlock, for_commands)
        except OSError as error:
            no_landlock = str(error)

    from .mounts import Mounts  # only if it is used, since each module makes every fork slower

    if config.isolation == "gvisor":
        return Mounts(readable, config.scratch, for_commands, in_own_gvisor=True)
    try:
        return Mounts(readable, config.scratch, for_commands, in_own_gvisor=False)
    except OSError as error:
        raise OSError(f"{no_landlock}. Namespaces, the other way to confine files, failed too: {error}") from None


class _Landlock:
    proc = "/proc"

    def __init__(self, readable: Sequence[str], scratch: str, highest: int | None, for_commands: bool) -> None:
        version = checked("Asking for Landlock", libc.syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION, 0))
        self._version = min(version, highest or version)
        self._readable = readable
        self._scratch = scratch
        self._for_commands = for_commands
        try:
            self._ruleset = self._make_ruleset()
        except OSError as error:
            if error.errno != errno.EINVAL or self._version != 6:
                raise
            self._version = 5  # some RHEL 9 kernels report 6, and lack its signal scope
            self._ruleset = self._make_ruleset()
        self.details: dict[str, Any] = {"landlock": self._version}

    def enter(self) -> None:
        if self._for_commands:  # a rule names one folder, and /proc/self is another in each process
            os.close(self._ruleset)
            self._ruleset = self._make_ruleset()
            self._grant(self._ruleset, "/proc/self", _READ_FILE | _READ_DIR)
        checked("Entering Landlock", libc.syscall(_RESTRICT_SELF, self._ruleset, 0, 0, 0))
        os.close(self._ruleset)

    def _make_ruleset(self) -> int:
        """Returns a ruleset that denies everything that this version can, other than what is granted here."""
        network = _BIND_AND_CONNECT if self._version >= 4 else 0
        scopes = _SOCKETS_AND_SIGNALS if self._version >= 6 else 0
        handled = struct.pack("=QQQ", self._known_rights(), network, scopes)
        ruleset = checked("Creating a Landlock ruleset", libc.syscall(_CREATE_RULESET, handled, len(handled), 0, 0))
        read = _READ_FILE | _EXECUTE if self._for_commands else _READ_FILE
        for path in self._readable:
            if os.path.isdir(path):
                self._grant(ruleset, path, read | _READ_DIR)
            elif os.path.exists(path):
                self._grant(ruleset, path, read)
        self._grant(ruleset, os.devnull, _READ_FILE | _WRITE_FILE | _TRUNCATE)
        self._grant(ruleset, self._scratch, read | _READ_DIR | _WRITE_FILE | _REMOVE | _MAKE | _REFER | _TRUNCATE)
        return ruleset

    def _known_rights(self) -> int:
        return (1 << _FILE_RIGHTS.get(self._version, _FILE_RIGHTS_LATER)) - 1

    def _grant(self, ruleset: int, path: str, rights: int) -> None:
        handle = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", rights & self._known_rights(), handle)
        checked(f"Adding a Landlock rule for {path}", libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0))
        os.close(handle)
