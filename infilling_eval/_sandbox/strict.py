"""Strict isolation: one fork a sample, confined by Landlock, seccomp and resource limits."""

import gc
import os
import resource
import select
import sys
import time
from typing import Any

from . import kernel, program
from .protocol import REPORT_LIMIT, Ending, Hangup, read_report
from .syscalls import AUDIT_ARCH
from .watch import INTERVAL, Watch

_SYSTEM = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/nix/store"),
    *("/etc/ld.so.cache", "/etc/localtime", "/dev/urandom", "/dev/zero"),
)
# What HumanEval's programs import. Loading more would make every fork dearer.
_WARM = ("collections", "copy", "math", "re", "string", "typing")
_SAMPLE = (
    "from typing import List\ndef f(x: List[int]):\n    '''.'''\n    return [abs(i) for i in x]\nassert f([1]) == [1]"
)


class Strict:
    def __init__(self, config: dict[str, Any], lifeline: int, private: list[int]) -> None:
        if os.uname().machine not in AUDIT_ARCH or sys.maxsize < 2**32:
            raise OSError(f"the system call filter is for 64-bit x86 and Arm, and this is {os.uname().machine}")
        version = min(kernel.landlock_version(), config["landlock"] or sys.maxsize)
        self._scratch = config["scratch"]
        self._confinement = kernel.Confinement([*_SYSTEM, *sys.path, *config["readable"]], self._scratch, version)
        self._limits = program.limits(config["memory"])
        self._lifeline = lifeline
        self._private = private
        self.details = {"landlock": version, "memory": dict(self._limits)[resource.RLIMIT_AS][0]}
        for name in _WARM:
            __import__(name)
        exec(compile(_SAMPLE, "", "exec"), {})  # the first call of `compile` builds every AST class
        os.chdir(self._scratch)
        gc.collect()
        gc.freeze()

    def run(self, source: str, limit: float) -> Ending:
        token = os.urandom(16)
        reader, writer = os.pipe()
        pid = os.fork()
        if not pid:
            try:
                for handle in (reader, *self._private):
                    os.close(handle)
                for kind, values in self._limits:
                    resource.setrlimit(kind, values)
                self._confinement.enter()
                program.run(source, writer, token)
            except BaseException as error:
                os.write(writer, repr(error).encode())
            finally:
                os._exit(1)
        os.close(writer)
        watch = Watch(pid, self._scratch, limit)
        try:
            data, breach = self._wait(pid, reader, token, watch)
        finally:
            os.close(reader)
            os.kill(pid, 9)
            _, status, usage = os.wait4(pid, 0)
        outcome = breach or read_report(data, token, os.waitstatus_to_exitcode(status))
        return *outcome, usage.ru_utime + usage.ru_stime + watch.asleep

    def _wait(self, pid: int, reader: int, token: bytes, watch: Watch) -> tuple[bytes, tuple[str, str] | None]:
        events = select.poll()
        events.register(reader, select.POLLIN)
        events.register(self._lifeline, select.POLLHUP)
        data, is_open, look = b"", True, time.monotonic() + INTERVAL
        while data.count(token) < 2:
            for handle, _ in events.poll(max(0, look - time.monotonic()) * 1000 if is_open else 1):
                if handle == self._lifeline:
                    raise Hangup
                chunk = os.read(reader, REPORT_LIMIT)
                data += chunk
                if not (is_open := bool(chunk) and len(data) < REPORT_LIMIT):
                    events.unregister(reader)
            if not is_open and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                break
            if data.count(token) < 2 and time.monotonic() >= look:
                if breach := watch.breach():
                    return data, breach
                look = time.monotonic() + INTERVAL
        return data, None
