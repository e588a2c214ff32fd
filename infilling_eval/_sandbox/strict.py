"""Strict isolation: one fork of a warm server per program, under a `Confinement` and resource limits.

In a gVisor sandbox, the server does the same. The second half of this file is `_MetadataBroker`, which gives a confined
program back `os.chmod`, `os.utime` and `os.chown` within its folder.
"""

import _thread
import contextlib
import errno
import gc
import os
import resource
import select
import stat
import sys
import time
from collections.abc import Callable
from typing import IO, Any

from . import kernel, program
from .confinement import Confinement
from .protocol import (
    KILL_SIGNAL,
    REPORT_LIMIT,
    TOKEN_BYTES,
    Attempt,
    Config,
    Ending,
    Hangup,
    Job,
    holds_report,
    read_report,
    receive,
    take_notes,
)
from .scratch import real_chmod
from .watch import ProgramWatch

# What HumanEval's programs import. Loading more would make every fork slower.
_WARM_MODULES = ("collections", "copy", "math", "re", "string", "typing")
_WARM_PROGRAM = """
from typing import List
def f(x: List[int]):
    '''.'''
    return [abs(i) for i in x]
assert f([1]) == [1]
"""

# For `_MetadataBroker`.
_REQUEST = b"change\0"  # then the action, two numbers and a path, with NUL between them

_PERMISSIONS = 0o1777  # no set-user or set-group bit
_MEASURABLE = stat.S_IRUSR | stat.S_IXUSR  # a folder keeps these, so that the disk limit holds in it

_real_utime = os.utime  # `_replace_os_functions` puts another in `os`

_asking = _thread.allocate_lock()
_answers = -1  # the pipe on which a sample reads them
_scratch = ""


class _Removed(Exception):
    """An open file has no path, though gVisor still counts a link to it."""


class Strict:
    def __init__(self, config: Config, requests: IO[bytes], replies: IO[bytes]) -> None:
        program.prepare(config.package_paths)
        self._broker = _MetadataBroker(config.scratch)
        self._answers_handle = self._broker.writer
        self._notes: list[bytes] = []  # of the running sample
        self._confinement = Confinement(config)
        self._limits = program.limits(config.memory)
        self._config = config
        self._in_gvisor = config.isolation == "gvisor"
        self._requests = requests
        self._requests_handle = requests.fileno()
        self._replies_handle = replies.fileno()
        self.details: dict[str, Any] = {**self._confinement.details, "memory": self._limits[resource.RLIMIT_AS]}
        os.chdir(config.scratch)
        _warm_up()

    def next_job(self) -> Job:
        return Job(*receive(self._requests))

    def run(self, job: Job) -> Attempt:
        token = os.urandom(TOKEN_BYTES)
        mark = os.urandom(TOKEN_BYTES)
        reader, writer = os.pipe()
        pid = kernel.fork()
        if pid == 0:
            # The child never returns into the server's loop.
            try:
                self._confine_child(reader)
                program.run(job.source, job.setup, writer, token, mark)
            except BaseException as error:
                os.write(writer, repr(error).encode())
            finally:
                os._exit(1)
        if pid < 0:
            raise OSError("no process could be started for a sample; check the limits on memory and processes")
        os.close(writer)
        watch = ProgramWatch(pid, job.limit, self._config)
        self._notes = []
        try:
            data, breach = self._wait(pid, reader, token, mark, watch)
        finally:
            os.close(reader)
            os.kill(pid, KILL_SIGNAL)
            _pid, status, usage = os.wait4(pid, 0)
        if self._broker.has_answered:
            self._broker.forget()
        ending = breach or read_report(data, token, os.waitstatus_to_exitcode(status))
        seconds = watch.charged if self._in_gvisor else usage.ru_utime + usage.ru_stime + watch.asleep
        ending = Ending(ending.outcome, ending.detail, seconds)
        return Attempt(ending, self._notes, data, token, watch.timed_out_by_pause)

    def _confine_child(self, reader: int) -> None:
        for handle in (reader, self._requests_handle, self._replies_handle, self._answers_handle):
            os.close(handle)
        for kind, value in self._limits.items():
            resource.setrlimit(kind, (value, value))
        self._confinement.enter()

    def _wait(
        self, pid: int, reader: int, token: bytes, mark: bytes, watch: ProgramWatch
    ) -> tuple[bytes, Ending | None]:
        """Returns what the child wrote until it reported, ended or broke a limit; and that limit, if it did."""
        events = select.poll()
        events.register(reader, select.POLLIN)
        events.register(self._requests_handle, select.POLLIN)  # nothing comes during a sample but the end
        data = b""
        is_reading = True
        next_poll = time.monotonic() + watch.interval
        while True:
            # Once the pipe is closed, no event tells of the child's end, so look for it often.
            milliseconds = max(0, next_poll - time.monotonic()) * 1000 if is_reading else 1
            for handle, _event in events.poll(milliseconds):
                if handle == self._requests_handle:
                    raise Hangup
                chunk = os.read(reader, REPORT_LIMIT)
                data += chunk
                if data.count(mark):
                    data = self._act_on_notes(data, mark)
                if not chunk or len(data) >= REPORT_LIMIT:
                    is_reading = False
                    events.unregister(reader)
            if holds_report(data, token):
                return data, None
            if not is_reading and _has_ended(pid):
                return data, None
            if time.monotonic() >= next_poll:
                breach = watch.breach()
                if breach:
                    return data, breach
                next_poll = time.monotonic() + watch.interval

    def _act_on_notes(self, data: bytes, mark: bytes) -> bytes:
        """Answers or records the notes in `data`, and returns the rest of it."""
        data, notes = take_notes(data, mark)
        for note in notes:
            if note.startswith(_REQUEST):
                self._broker.answer(note)
            elif note in program.NOTES and note not in self._notes:
                self._notes.append(note)
        return data


def _warm_up() -> None:
    """Does once, before any fork, what every program would otherwise do."""
    for name in _WARM_MODULES:
        __import__(name)
    exec(compile(_WARM_PROGRAM, "", "exec"), {})  # the first call of `compile` builds every AST class
    gc.collect()
    gc.freeze()


def _has_ended(pid: int) -> bool:
    """Returns whether a child has ended. It is left unreaped, so that its id stays its own until it is killed."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


class _MetadataBroker:
    """Changes modes, times and owners in the scratch folder, on a program's behalf.

    Landlock cannot confine these calls by path, so the filter denies them. Making a broker replaces them in `os` with
    functions that ask the server, which changes nothing outside the folder. A program can make no link, so no path in
    the folder leads out.
    """

    def __init__(self, scratch: str) -> None:
        global _answers, _scratch
        _scratch = scratch
        _answers, self.writer = os.pipe()
        os.set_blocking(self.writer, False)  # a sample that reads no answer must not hold up the server
        self.has_answered = False
        _replace_os_functions()

    def answer(self, request: bytes) -> None:
        self.has_answered = True
        with contextlib.suppress(BlockingIOError):
            os.write(self.writer, _serve(request, _scratch))

    def forget(self) -> None:
        """Drops any unread answer, so that the next program does not find it."""
        os.set_blocking(_answers, False)
        with contextlib.suppress(BlockingIOError):
            while os.read(_answers, 4096):
                continue
        os.set_blocking(_answers, True)
        self.has_answered = False


def _replace_os_functions() -> None:
    replacements: dict[str, Callable[..., None]] = {
        "chmod": _chmod,
        "fchmod": _chmod,
        "utime": _utime,
        "chown": _chown,
        "fchown": _chown,
        "lchown": _chown,
    }
    for name, function in replacements.items():
        for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if getattr(os, name) in abilities:
                abilities.add(function)
        setattr(os, name, function)


def _serve(request: bytes, scratch: str) -> bytes:
    """Carries out a request in the server. Returns one byte, which is 0 or an error's number."""
    try:
        action, first, second, name = request.removeprefix(_REQUEST).split(b"\0")
        path = os.path.realpath(os.fsdecode(name))
        if os.path.commonpath([path, scratch]) != scratch:
            return bytes([errno.EPERM])
        _change(action, path, int(first), int(second))
    except OSError as error:
        return bytes([error.errno or errno.EPERM])
    except (ValueError, OverflowError, RecursionError):
        return bytes([errno.EINVAL])
    return bytes([0])


def _change(action: bytes, path: str, first: int, second: int) -> None:
    if action == b"mode":
        kept = _MEASURABLE if os.path.isdir(path) else 0
        real_chmod(path, first & _PERMISSIONS | kept)
    elif action == b"times":
        _real_utime(path, ns=(first, second))
    else:  # an owner can be set only to what it is
        status = os.stat(path)
        if first not in (-1, status.st_uid) or second not in (-1, status.st_gid):
            raise OSError(errno.EPERM, "another owner")


def _chmod(path: Any, mode: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    sys.audit("os.chmod", path, mode, dir_fd)
    _ask_server(b"mode", path, dir_fd, mode, 0)


def _chown(path: Any, uid: int, gid: int, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    _ask_server(b"owner", path, dir_fd, uid, gid)


def _utime(
    path: Any,
    times: tuple[float, float] | None = None,
    *,
    ns: tuple[int, int] | None = None,
    dir_fd: int | None = None,
    follow_symlinks: bool = True,
) -> None:
    if times is not None and ns is not None:
        raise ValueError("utime: you may specify either 'times' or 'ns' but not both")
    if times is not None:
        accessed, modified = (int(seconds // 1) * 10**9 + int(seconds % 1 * 10**9) for seconds in times)
    elif ns is not None:
        accessed, modified = ns
    else:
        accessed = modified = time.time_ns()
    _ask_server(b"times", path, dir_fd, accessed, modified)


def _ask_server(action: bytes, path: Any, dir_fd: int | None, first: int, second: int) -> None:
    """Sends a request from the program's process, and raises the error that the server answers with."""
    if os.stat(path, dir_fd=dir_fd).st_nlink == 0:  # this also raises what a wrong path would
        return  # an open file that has been removed has no path to ask by
    try:
        absolute = _absolute(path, dir_fd)
    except _Removed:
        return
    with _asking:
        program.send_note(_REQUEST + b"%s\0%d\0%d\0%s" % (action, first, second, absolute))
        error = _read_answer()
    if error:
        raise OSError(error, os.strerror(error), path if isinstance(path, int) else os.fspath(path))


def _absolute(path: Any, dir_fd: int | None) -> bytes:
    if isinstance(path, int):
        try:
            return os.readlink(b"/proc/self/fd/%d" % path)
        except OSError:  # a view by mounts has no /proc
            return _find(path)
    folder = os.getcwdb() if dir_fd is None else _absolute(dir_fd, None)
    return os.path.join(folder, os.fsencode(path))


def _find(handle: int) -> bytes:
    """Returns an open file's path. For one outside the scratch folder it is the root, which the server refuses."""
    import fcntl  # here, since each module makes every fork slower

    wanted = os.fstat(handle)
    for folder, _subfolders, names in os.walk(_scratch):
        for path in (folder, *(os.path.join(folder, name) for name in names)):
            if os.path.samestat(os.stat(path), wanted):
                return os.fsencode(path)
    if stat.S_ISREG(wanted.st_mode) and fcntl.fcntl(handle, fcntl.F_GETFL) & os.O_ACCMODE:
        raise _Removed  # no file elsewhere opens for writing
    return b"/"


def _read_answer() -> int:
    while True:
        try:
            return os.read(_answers, 1)[0]
        except BlockingIOError:  # a sample can make the pipe so, for later ones too
            time.sleep(0.0001)
