"""Strict isolation: one fork a sample, confined by a view of the files, seccomp and resource limits.

In a gVisor sandbox, the server does the same.
"""

import gc
import os
import resource
import select
import sys
import time
from typing import IO, Any

from . import kernel, metadata, program, seccomp, view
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
from .watch import KILL_SIGNAL, Watch

# What HumanEval's programs import. Loading more would make every fork dearer.
_WARM_MODULES = ("collections", "copy", "math", "re", "string", "typing")
_WARM_PROGRAM = """
from typing import List
def f(x: List[int]):
    '''.'''
    return [abs(i) for i in x]
assert f([1]) == [1]
"""


class Strict:
    def __init__(self, config: Config, requests: IO[bytes], replies: IO[bytes]) -> None:
        if os.uname().machine not in AUDIT_ARCH or sys.maxsize < 2**32:
            raise OSError(f"the system call filter is for 64-bit x86 and Arm, and this is {os.uname().machine}")
        program.prepare(config.package_paths)
        self._broker = metadata.Broker(config.scratch)
        self._answers_handle = self._broker.writer
        self._notes: list[bytes] = []  # of the running sample
        files = view.prepare(config.isolation, [*sys.path, *config.readable], config.scratch, landlock=config.landlock)
        self._confinement = kernel.Confinement(files.enter, seccomp.build(os.uname().machine))
        self._limits = program.limits(config.memory)
        self._scratch = config.scratch
        self._in_gvisor = config.isolation == "gvisor"
        self._requests = requests
        self._requests_handle = requests.fileno()
        self._replies_handle = replies.fileno()
        self.details: dict[str, Any] = {**files.details, "memory": self._limits[resource.RLIMIT_AS]}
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
        watch = Watch(pid, self._scratch, job.limit, in_gvisor=self._in_gvisor)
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

    def _wait(self, pid: int, reader: int, token: bytes, mark: bytes, watch: Watch) -> tuple[bytes, Ending | None]:
        """What the child wrote until it reported, ended or broke a limit; and that limit, if it did."""
        events = select.poll()
        events.register(reader, select.POLLIN)
        events.register(self._requests_handle, select.POLLIN)  # nothing comes during a sample but the end
        data = b""
        is_reading = True
        next_look = time.monotonic() + watch.interval
        while True:
            # Once the pipe is closed, no event tells of the child's end, so look for it often.
            milliseconds = max(0, next_look - time.monotonic()) * 1000 if is_reading else 1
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
            if time.monotonic() >= next_look:
                breach = watch.breach()
                if breach:
                    return data, breach
                next_look = time.monotonic() + watch.interval

    def _act_on_notes(self, data: bytes, mark: bytes) -> bytes:
        """It gives the rest of `data`."""
        data, notes = take_notes(data, mark)
        for note in notes:
            if note.startswith(metadata.REQUEST):
                self._broker.answer(note)
            elif note in KINDS and note not in self._notes:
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
    """The child is left unreaped, so that its id stays its own until it is killed."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
