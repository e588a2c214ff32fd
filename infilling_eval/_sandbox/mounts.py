"""A view of the files by mounts: a root of read-only binds, in a mount namespace of the server's own.

Each child changes its root to it and gives up every capability, so it can undo nothing. The server keeps the old
root, which it needs to watch its children and to clean up; `pivot_root` would take that from it too, and does not
work on a machine that runs from its initial RAM disk.

The constants are those of the kernel's headers.
"""

import contextlib
import ctypes
import errno
import os
import re
import stat
import struct
from collections.abc import Iterable, Sequence
from typing import Any

from .kernel import checked, end_with_parent, libc
from .scratch import DETACH, real_chmod, view_of

# unshare's flags.
_NEW_MOUNTS = 0x20000
_NEW_USERS = 0x10000000
_NEW_PIDS = 0x20000000

# mount's flags.
_READ_ONLY = 1
_REMOUNT = 32
_BIND = 0x1000
_RECURSIVE = 0x4000
_PRIVATE = 0x40000
_LOCKED = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC  # a user namespace has to keep these; statvfs has the same bits

_DROP_FROM_BOUNDING_SET = 24  # prctl's option
_CAPABILITY_COUNT = 64
_THIS_THREAD = struct.pack("=Ii", 0x20080522, 0)  # capset's header, in its third version
_NO_CAPABILITIES = bytes(24)

_OCTAL_ESCAPE = re.compile(rb"\\([0-7]{3})")

# Some libraries are reached by links that pass through here. Landlock follows a link without a right to it.
_LINK_FOLDERS = ("/etc/alternatives",)

_SEARCH_ONLY = 0o111
_MOST_STAND_INS = 1000  # in one folder


class Mounts:
    def __init__(self, readable: Sequence[str], scratch: str, for_commands: bool, *, in_own_gvisor: bool) -> None:
        self.details: dict[str, Any] = {} if in_own_gvisor else {"namespaces": True}
        self.proc = "/proc"
        self._scratch = scratch
        self._root = view_of(os.path.dirname(scratch))
        self._set_capabilities = libc.capset
        # Before late 2023, gVisor has one mount namespace for everybody, and no way to make a bind read-only.
        is_old_gvisor = not in_own_gvisor and not _enter_namespaces()

        os.mkdir(self._root)
        _mount("tmpfs", self._root, kind="tmpfs")
        writable = [scratch, os.devnull]
        outside_proc = [path for path in readable if not is_within(path, ["/proc"])]
        for path in lay_out(self._root, outside_proc, [*writable, "/proc"], for_commands=for_commands):
            if in_own_gvisor or stat.S_ISCHR(os.stat(path).st_mode):  # read-only already, or it makes no difference
                _mount(path, self._root + path, _BIND)
            elif is_old_gvisor:
                self._overlay(path)
            else:
                self._bind_read_only(path)
        for path in writable:
            _mount(path, self._root + path, _BIND)

        if for_commands and in_own_gvisor:
            self._mount_proc()
        elif for_commands and self._can_mount_proc():
            _continue_in_new_pid_namespace()
            self._mount_proc()
            self.proc = self._root + "/proc"
            if not is_old_gvisor:
                _mount("proc", "/proc", _LOCKED, kind="proc")
        for capability in range(_CAPABILITY_COUNT):  # so that no exec gives one back to root
            libc.prctl(_DROP_FROM_BOUNDING_SET, capability, 0, 0, 0)

    def enter(self) -> None:
        os.chroot(self._root)
        os.chdir(self._scratch)
        checked("Giving up capabilities", self._set_capabilities(_THIS_THREAD, _NO_CAPABILITIES))

    def _bind_read_only(self, path: str) -> None:
        _mount(path, self._root + path, _BIND | _RECURSIVE)
        for target in {self._root + path, *_mounts_below(self._root + path)}:
            _mount("none", target, _REMOUNT | _BIND | _READ_ONLY | os.statvfs(target).f_flag & _LOCKED)

    def _overlay(self, path: str) -> None:
        """Shows a path read-only, as an overlay with no upper layer.

        Such an overlay needs two lower layers, and cannot show a single file.
        """
        if not os.path.isdir(path):
            _copy(path, self._root + path)
            return
        empty = self._root + "/proc"
        for folder in (path, *filter(os.path.isdir, _mounts_below(path))):
            if not is_within(folder, [self._root]):
                _mount("overlay", self._root + folder, _READ_ONLY, kind="overlay", options=f"lowerdir={folder}:{empty}")

    def _mount_proc(self) -> None:
        _mount("proc", self._root + "/proc", _READ_ONLY | _LOCKED, kind="proc")
        # gVisor would let a child open the server's pipes from there.
        _mount("tmpfs", f"{self._root}/proc/{os.getpid()}", _READ_ONLY, kind="tmpfs")

    def _can_mount_proc(self) -> bool:
        """Tries mounting /proc in a child, since there is no way back from trying.

        A container that hides parts of its /proc allows no other.
        """
        pid = os.fork()
        if pid == 0:
            try:
                _continue_in_new_pid_namespace()
                self._mount_proc()
                os._exit(libc.umount2(os.fsencode(self._root + "/proc"), DETACH))
            finally:
                os._exit(1)
        return os.waitpid(pid, 0)[1] == 0


def lay_out(root: str, readable: Iterable[str], writable: Iterable[str], *, for_commands: bool = False) -> list[str]:
    """Fills the empty folder `root` with places to mount on, and returns the real paths to mount for `readable`.

    What lies beside those paths gets an empty stand-in that nobody may open, so that trying fails as it does under
    Landlock, with "permission denied". No folder can be listed or written in.

    With `for_commands`, a path below such a stand-in is absent instead: a compiler takes a denial in its search path
    for an error.
    """
    links: set[str] = set()
    found = {_follow(path, links) for path in (*readable, *_LINK_FOLDERS) if os.path.exists(path)}
    sources = sorted(path for path in found if not is_within(os.path.dirname(path), found))
    places = {*sources, *writable}
    folders = {folder for path in places | links for folder in _folders_above(path) if not is_within(folder, places)}
    for folder in sorted(folders):
        os.makedirs(root + folder, exist_ok=True)
    for path in places | links:
        if os.path.dirname(path) in folders:
            # gVisor follows ".." out of a mount only if the folder under the mount can be searched.
            _stand_in(root, path, 0 if path == "/proc" else _SEARCH_ONLY)
    for folder in folders:
        for path in _entries(folder):
            with contextlib.suppress(FileExistsError, FileNotFoundError):
                _stand_in(root, path, _SEARCH_ONLY if for_commands else 0)
    for folder in folders:
        real_chmod(root + folder, _SEARCH_ONLY)
    return sources


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(folder + "/") for folder in folders)


def _enter_namespaces() -> bool:
    """Enters a new mount namespace. Returns False if the kernel has none, and ignores the request."""
    if libc.unshare(_NEW_MOUNTS) < 0:  # only a privileged process can do without a user namespace
        user = os.geteuid()
        group = os.getegid()
        checked("Making a user namespace", libc.unshare(_NEW_USERS | _NEW_MOUNTS))
        with contextlib.suppress(FileNotFoundError):  # gVisor has none
            _write("/proc/self/setgroups", "deny")
        _write("/proc/self/uid_map", f"{user} {user} 1")
        _write("/proc/self/gid_map", f"{group} {group} 1")
    try:
        _mount("none", "/", _PRIVATE | _RECURSIVE)
    except OSError as error:
        if error.errno == errno.EINVAL and "mnt" not in os.listdir("/proc/self/ns"):
            return False
        raise
    return True


def _continue_in_new_pid_namespace() -> None:
    """Returns in the namespace's first process. The caller stays outside, and ends as that one does."""
    checked("Making a PID namespace", libc.unshare(_NEW_PIDS))
    pid = os.fork()
    if pid == 0:
        end_with_parent()
        return
    try:
        os._exit(abs(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
    finally:
        os._exit(1)


def _mount(source: str, target: str, flags: int = 0, *, kind: str = "", options: str = "") -> None:
    arguments = os.fsencode(source), os.fsencode(target), kind.encode(), ctypes.c_ulong(flags), os.fsencode(options)
    checked(f"Mounting {target if source == 'none' else source}", libc.mount(*arguments))


def _mounts_below(folder: str) -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = [line.split(b" ")[4] for line in table]
    places = [os.fsdecode(_OCTAL_ESCAPE.sub(lambda match: bytes([int(match[1], 8)]), place)) for place in escaped]
    return sorted(place for place in places if place.startswith(folder + "/"))


def _write(path: str, text: str) -> None:
    handle = os.open(path, os.O_WRONLY)
    try:
        os.write(handle, text.encode())
    except OSError as error:
        raise OSError(f"Writing {path} failed: {error.strerror}") from None
    finally:
        os.close(handle)


def _copy(source: str, target: str) -> None:
    os.unlink(target)
    handle = os.open(target, os.O_WRONLY | os.O_CREAT, os.stat(source).st_mode & 0o555)
    with open(source, "rb") as original, open(handle, "wb") as copy:
        copy.write(original.read())


def _follow(path: str, links: set[str]) -> str:
    """Returns the real path. Each link on the way to it is added to `links`."""
    reached = "/"
    for name in os.path.abspath(path).split("/"):
        reached = os.path.normpath(os.path.join(reached, name))
        if os.path.islink(reached):
            links.add(reached)
            _follow(os.path.join(os.path.dirname(reached), os.readlink(reached)), links)
            reached = os.path.realpath(reached)
    return reached


def _folders_above(path: str) -> Iterable[str]:
    while path != "/":
        path = os.path.dirname(path)
        yield path


def _entries(folder: str) -> list[str]:
    try:
        names = os.listdir(folder)
    except OSError:
        return []
    return [os.path.join(folder, name) for name in names] if len(names) <= _MOST_STAND_INS else []


def _stand_in(root: str, path: str, folder_mode: int) -> None:
    if os.path.islink(path):
        os.symlink(os.readlink(path), root + path)
    elif os.path.isdir(path):
        os.mkdir(root + path, folder_mode)
    else:
        os.close(os.open(root + path, os.O_CREAT | os.O_EXCL, 0))
