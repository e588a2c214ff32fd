"""Strict isolation: one fork a sample, confined by Landlock, seccomp and resource limits."""

import contextlib
import gc
import os
import resource
import select
import sys
import time
from typing import IO, Any

from . import kernel, metadata, program
from .notes import KINDS
from .protocol import (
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
from .syscalls import AUDIT_ARCH
from .watch import INTERVAL, KILL_SIGNAL, Watch

_SYSTEM_PATHS = (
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
# What HumanEval's programs import. Loading more would make every fork dearer.
_WARM_MODULES = ("collections", "copy", "math", "re", "string", "typing")
_WARM_PROGRAM = """
from typing import List
def f(x: List[int]):
    '''.'''
    return [abs(i) for i in x]
assert f([1]) == [1]
"""


class _Channel:
    """The server's end of a sample's channel. It answers requests as they come, and keeps the rest."""

    def __init__(self, handle: int, mark: bytes, scratch: str) -> None:
        self.handle = handle
        self.data = b""
        self.notes: set[bytes] = set()
        self._mark = mark
        self._scratch = scratch

    def read(self) -> bool:
        """False once there is no more to read."""
        try:
            chunk = os.read(self.handle, REPORT_LIMIT)
        except ConnectionResetError:  # the sample ended with an answer unread
            return False
        self.data, notes = take_notes(self.data + chunk, self._mark)
        for note in notes:
            if note.startswith(metadata.REQUEST):
                self._answer(metadata.serve(note, self._scratch))
            elif note in KINDS:
                self.notes.add(note)
        return bool(chunk) and len(self.data) < REPORT_LIMIT

    def _answer(self, answer: bytes) -> None:
        os.set_blocking(self.handle, False)  # a sample that reads no answer must not hold up the server
        with contextlib.suppress(OSError):
            os.write(self.handle, answer)


class Strict:
    def __init__(self, config: Config, requests: IO[bytes], replies: IO[bytes]) -> None:
        if os.uname().machine not in AUDIT_ARCH or sys.maxsize < 2**32:
            raise OSError(f"the system call filter is for 64-bit x86 and Arm, and this is {os.uname().machine}")
        program.prepare(config.package_paths)
        metadata.install()
        version = kernel.landlock_version()
        if config.landlock:
            version = min(version, config.landlock)
        readable = [*_SYSTEM_PATHS, *sys.path, *config.readable]
        self._confinement = kernel.Confinement(readable, config.scratch, version)
        self._limits = program.limits(config.memory)
        self._scratch = config.scratch
        self._requests = requests
        self._requests_handle = requests.fileno()
        self._replies_handle = replies.fileno()
        self.details: dict[str, Any] = {"landlock": version, "memory": self._limits[resource.RLIMIT_AS]}
        os.chdir(config.scratch)
        _warm_up()

    def next_job(self) -> Job:
        return Job(*receive(self._requests))

    def run(self, job: Job) -> Attempt:
        token = os.urandom(TOKEN_BYTES)
        mark = os.urandom(TOKEN_BYTES)
        reader, writer = kernel.socket_pair()
        pid = os.fork()
        if pid == 0:
            # The child never returns into the server's loop.
            try:
                self._confine_child(reader)
                program.run(job.source, writer, token, mark)
            except BaseException as error:
                os.write(writer, repr(error).encode())
            finally:
                os._exit(1)
        os.close(writer)
        watch = Watch(pid, self._scratch, job.limit)
        channel = _Channel(reader, mark, self._scratch)
        try:
            breach = self._wait(pid, channel, token, watch)
        finally:
            os.close(reader)
            os.kill(pid, KILL_SIGNAL)
            _pid, status, usage = os.wait4(pid, 0)
        ending = breach or read_report(channel.data, token, os.waitstatus_to_exitcode(status))
        ending = Ending(ending.outcome, ending.detail, usage.ru_utime + usage.ru_stime + watch.asleep)
        before_report, _token, _report = channel.data.partition(token)
        return Attempt(ending, channel.notes, before_report, watch.timed_out_by_pause)

    def _confine_child(self, reader: int) -> None:
        for handle in (reader, self._requests_handle, self._replies_handle):
            os.close(handle)
        for kind, value in self._limits.items():
            resource.setrlimit(kind, (value, value))
        self._confinement.enter()

    def _wait(self, pid: int, channel: _Channel, token: bytes, watch: Watch) -> Ending | None:
        """Reads until the child reports, ends or breaks a limit. It gives that limit, if it did."""
        events = select.poll()
        events.register(channel.handle, select.POLLIN)
        events.register(self._requests_handle, select.POLLHUP)
        is_reading = True
        next_look = time.monotonic() + INTERVAL
        while True:
            # Once the channel is closed, no event tells of the child's end, so look for it often.
            milliseconds = max(0, next_look - time.monotonic()) * 1000 if is_reading else 1
            for handle, _event in events.poll(milliseconds):
                if handle == self._requests_handle:
                    raise Hangup
                if not channel.read():
                    is_reading = False
                    events.unregister(channel.handle)
            if holds_report(channel.data, token):
                return None
            if not is_reading and _has_ended(pid):
                return None
            if time.monotonic() >= next_look:
                breach = watch.breach()
                if breach:
                    return breach
                next_look = time.monotonic() + INTERVAL


def _warm_up() -> None:
    """Does once, before any fork, what every program would otherwise do."""
    for name in _WARM_MODULES:
        __import__(name)
    exec(compile(_WARM_PROGRAM, "", "exec"), {})  # the first call of `compile` builds every AST class
    gc.collect()
    gc.freeze()


def _has_ended(pid: int) -> bool:
    """The child is left unreaped, so that its id stays its own until it is killed."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
