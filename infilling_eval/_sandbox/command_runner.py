"""Runs commands in the server: each in a process group of its own, within its limits and its confinement.

`CommandRunner` answers the client, `_Launcher` forks and execs a command, and `_Process` feeds, reads and ends it.
"""

import contextlib
import fcntl
import os
import resource
import select
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from . import scratch, seccomp
from .attempts import CommandAttempt, settle_command
from .protocol import EXITED, OUTPUT_LIMIT, OVER_LIMIT, Command, Config, Finished, Hangup
from .watch import CommandWatch, over_memory

_IS_LINUX = sys.platform == "linux"
if _IS_LINUX:
    from . import kernel
    from .confinement import Confinement

_FILE_LIMIT = 128 * 2**20
_LIMITS = {
    resource.RLIMIT_FSIZE: _FILE_LIMIT,
    resource.RLIMIT_NOFILE: 256,
    resource.RLIMIT_CORE: 0,
}
_STACK = 8 * 2**20
# Runtimes map far more than they touch, so the kernel's limit only stops what would outrun the watch.
_UNTOUCHED_MEMORY = 3 * 2**30

_CHUNK = 2**16
_MOST_CHUNKS_LEFT = 32  # in a pipe whose writers have ended
_MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024
_FILE_TOO_BIG = f"the program passed the limit of {_FILE_LIMIT >> 20} MiB for a file"
_HELD = b"held"  # the report of a self-check that passed


class _Started(NamedTuple):
    pid: int  # also its group's
    stdin: int
    stdout: int
    stderr: int
    held: list[int]  # handles to close once the group has ended


class _Lifeline(NamedTuple):
    """Pipes that only the server keeps, and never writes to."""

    readers: list[int]
    writers: list[int]


class CommandRunner:
    """Carries out the requests of a `client.CommandSandbox`. `requests` is the handle on which they come."""

    def __init__(self, config: Config, requests: int) -> None:
        self._config = config
        self._requests = requests
        self._launcher = _Launcher(config)
        self._services: dict[int, _Process] = {}
        self._kept = os.path.join(config.home, "kept")  # out of the commands' sight
        self.details = self._launcher.details

    def begin(self, fields: tuple[Any, ...]) -> tuple[()]:
        scratch.fill(self._config.scratch, scratch.Contents(*fields))
        if os.path.isdir(self._kept):
            shutil.copytree(self._kept, self._config.scratch, symlinks=True, dirs_exist_ok=True)
        return ()

    def keep(self, name: str) -> tuple[()]:
        os.makedirs(self._kept, scratch.MODE, exist_ok=True)
        if os.path.isdir(os.path.join(self._config.scratch, name)):
            os.rename(os.path.join(self._config.scratch, name), os.path.join(self._kept, name))
        return ()

    def run(self, fields: tuple[Any, ...]) -> Finished:
        command = Command(*fields)

        def attempt(trap: int) -> CommandAttempt:
            process = _Process(self._launcher, command, self._requests, trap=trap)
            return CommandAttempt(process.finish(), process.watch.was_suspended)

        return settle_command(attempt, command, self._config, can_trap=self._launcher.can_trap)

    def ask(self, number: int, fields: tuple[Any, ...], line: bytes) -> Finished:
        command = Command(*fields)

        def attempt(_trap: int) -> CommandAttempt:
            service = self._services.get(number)
            # Earlier requests may be why a warm one fails, so only a fresh one's failure counts.
            if service and not service.has_ended and (answer := service.ask(line)).succeeded:
                return CommandAttempt(answer, was_suspended=False)
            service = self._services[number] = _Process(self._launcher, command, self._requests, is_service=True)
            return CommandAttempt(service.ask(line), service.watch.was_suspended)

        return settle_command(attempt, command, self._config, can_trap=False)

    def end_services(self) -> None:
        for service in self._services.values():
            service.end()


class _Launcher:
    """Starts each command's first process. A server has one launcher, which takes over its signals."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._confinement = None
        self.details: dict[str, Any] = {}
        self.proc = "/proc"
        if config.isolation != "basic":
            self._confinement = Confinement(config, for_commands=True)
            _check_confinement(self._confinement, config.home)
            self.details = self._confinement.details
            self.proc = self._confinement.proc
        if _IS_LINUX:
            kernel.adopt_orphans()
            kernel.fix_addresses()  # commands get the same addresses in every run
        self.can_trap = _IS_LINUX and seccomp.is_supported()
        self.child_ended = _listen_for_children()  # readable whenever one may have
        os.umask(0o022)

    def start(self, command: Command, trap: int, *, is_service: bool) -> _Started:
        """Forks and execs a command. With `trap`, a process that sends that signal ends by SIGSYS instead."""
        scratch.make_executable(command.arguments[0], self.config.scratch)
        install_trap = kernel.Filter(seccomp.trap_filter(os.uname().machine, trap)).install if trap else None
        channel = _socket_pair if is_service else os.pipe
        stdin, stdin_writer = channel()
        stdout_reader, stdout = channel()
        stderr_reader, stderr = channel()
        fault_reader, fault = os.pipe()
        lifeline = _make_lifeline()
        pid = os.fork()
        if pid == 0:
            try:
                self._become(command, (stdin, stdout, stderr), lifeline, install_trap)
            except BaseException as error:
                os.write(fault, str(error).encode(errors="replace"))
            finally:
                os._exit(1)
        for handle in (stdin, stdout, stderr, fault):
            os.close(handle)
        started = _Started(
            pid,
            stdin_writer,
            stdout_reader,
            stderr_reader,
            [*lifeline.readers, *lifeline.writers, *_hold(f"{self.proc}/{pid}")],
        )
        message = os.read(fault_reader, 1000)  # a successful exec closes it
        os.close(fault_reader)
        if message:
            os.waitpid(pid, 0)
            for handle in (stdin_writer, stdout_reader, stderr_reader, *started.held):
                os.close(handle)
            raise OSError(f"{command.arguments[0]} did not start: {message.decode(errors='replace')}")
        for handle in (stdin_writer, stdout_reader, stderr_reader):
            os.set_blocking(handle, False)
        return started

    def _become(
        self,
        command: Command,
        streams: tuple[int, int, int],
        lifeline: _Lifeline,
        install_trap: Callable[[], None] | None,
    ) -> None:
        os.setpgid(0, 0)
        if _IS_LINUX:
            _die_with(lifeline)
        for number, handle in enumerate(streams):
            os.dup2(handle, number)
        if install_trap:
            install_trap()
        limits = dict(_LIMITS)
        if _IS_LINUX:
            limits |= {resource.RLIMIT_STACK: _STACK, resource.RLIMIT_DATA: command.memory + _UNTOUCHED_MEMORY}
        for kind, wanted in limits.items():
            _soft, hard = resource.getrlimit(kind)
            value = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(kind, (value, value))
        if self._confinement:
            self._confinement.enter(may_fork=command.processes > 1)
        os.chdir(command.folder or self.config.scratch)
        environment = {"HOME": self.config.scratch, "TMPDIR": self.config.scratch, **command.environment}
        os.execve(command.arguments[0], list(command.arguments), environment)


class _Process:
    """A running command. Its methods raise `Hangup` once the handle `requests` shows that the scorer has gone."""

    def __init__(
        self, launcher: _Launcher, command: Command, requests: int, *, trap: int = 0, is_service: bool = False
    ) -> None:
        self._command = command
        self._requests = requests
        self._child_ended = launcher.child_ended
        self._started = launcher.start(command, trap, is_service=is_service)
        self._stdin: int | None = self._started.stdin
        self._outputs = {self._started.stdout: bytearray(), self._started.stderr: bytearray()}
        self._status: int | None = None  # of the first process
        self._reaped_seconds = 0.0
        self._peak_memory = 0
        self.watch = CommandWatch(self._started.pid, command, launcher.config, launcher.proc)
        self.has_ended = False

    def finish(self) -> Finished:
        """Gives it its standard input, and waits for its end."""
        try:
            breach = self._exchange(self._command.stdin, is_request=False)
        finally:
            self.end()
        return self._finished(breach, self._reaped_seconds + self.watch.asleep)

    def ask(self, line: bytes) -> Finished:
        """Sends a service one request and returns its answer. Anything but an answer ends the process."""
        self.watch.restart()
        breach = self._exchange(line + b"\n", is_request=True)
        stdout, stderr = self._outputs.values()
        if breach or b"\n" not in stdout:
            self.end()
            finished = self._finished(breach, self.watch.charged)
            return finished._replace(status=1) if finished.succeeded else finished
        answer = Finished(EXITED, 0, bytes(stdout.partition(b"\n")[0]), bytes(stderr), seconds=self.watch.charged)
        stdout.clear()
        stderr.clear()
        return answer

    def end(self) -> None:
        if self.has_ended:
            return
        self.has_ended = True
        self._kill()
        while self._reap_one(0):
            self._kill()  # in gVisor, a process that is just being made can miss the signal
        for handle in self._outputs:
            for _ in range(_MOST_CHUNKS_LEFT):
                if not self._read(handle):
                    break
        self._close_stdin()
        for handle in (*self._outputs, *self._started.held):
            os.close(handle)

    def _exchange(self, data: bytes, *, is_request: bool) -> Finished | None:
        """Writes and reads until the first process ends or a request is answered. Returns a limit broken first."""
        events = select.poll()
        events.register(self._requests, select.POLLIN)  # nothing comes during a command but the end
        for handle in (self._child_ended, *self._outputs):
            events.register(handle, select.POLLIN)
        events.register(self._started.stdin, select.POLLOUT)
        unsent = memoryview(data)
        next_poll = time.monotonic() + self.watch.interval
        self._reap_ended()
        while self._status is None:
            for handle, _event in events.poll(max(0, next_poll - time.monotonic()) * 1000):
                if handle == self._requests:
                    raise Hangup
                if handle == self._child_ended:
                    os.read(handle, _CHUNK)
                    self._reap_ended()
                elif handle in self._outputs:
                    chunk = self._read(handle)
                    if not chunk:
                        events.unregister(handle)
                    if is_request and handle == self._started.stdout and b"\n" in chunk:
                        return None
                elif not (unsent := _write(handle, unsent)):
                    events.unregister(handle)
                    if not is_request:
                        self._close_stdin()
            if self._status is None and time.monotonic() >= next_poll:
                if breach := self.watch.breach(self._reaped_seconds):
                    return breach
                next_poll = time.monotonic() + self.watch.interval
        return None

    def _read(self, handle: int) -> bytes:
        try:
            chunk = os.read(handle, _CHUNK)
        except (BlockingIOError, ConnectionResetError):
            return b""
        output = self._outputs[handle]
        output += chunk
        del output[:-OUTPUT_LIMIT]
        return chunk

    def _close_stdin(self) -> None:
        if self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):  # none is left
            os.killpg(self._started.pid, signal.SIGKILL)

    def _reap_ended(self) -> None:
        while self._reap_one(os.WNOHANG):
            pass

    def _reap_one(self, options: int) -> bool:
        """Reaps one of the group's processes, and returns whether there was one.

        On Linux the server adopts the group's orphans, so none is left once it has no child in the group.
        """
        try:
            pid, status, usage = os.wait4(-self._started.pid, options)
        except ChildProcessError:
            return False
        if pid == 0:
            return False
        self._reaped_seconds += usage.ru_utime + usage.ru_stime
        self._peak_memory = max(self._peak_memory, usage.ru_maxrss * _MAXRSS_UNIT)
        if pid == self._started.pid:
            self._status = os.waitstatus_to_exitcode(status)
        return True

    def _finished(self, breach: Finished | None, seconds: float) -> Finished:
        finished = breach or Finished(EXITED, 1 if self._status is None else self._status)
        if self._peak_memory > self._command.memory:  # however briefly, so that no poll's timing decides
            finished = over_memory(self._command)
        elif finished.status == -signal.SIGXFSZ:
            finished = Finished(OVER_LIMIT, detail=_FILE_TOO_BIG)
        stdout, stderr = self._outputs.values()
        return finished._replace(stdout=bytes(stdout), stderr=bytes(stderr), seconds=seconds)


def _write(handle: int, unsent: memoryview) -> memoryview:
    """Writes what the handle takes now, and returns the rest."""
    try:
        return unsent[os.write(handle, unsent[:_CHUNK]) :]
    except BlockingIOError:
        return unsent
    except ConnectionError:  # the command wants no more
        return unsent[:0]


def _socket_pair() -> tuple[int, int]:
    """Returns a channel for a service.

    Unlike a pipe, it cannot be opened through /proc, where a view by mounts shows a service to the commands.
    """
    one, other = socket.socketpair()
    return one.detach(), other.detach()


def _listen_for_children() -> int:
    """Returns a handle that a child's end makes readable.

    It also unblocks all signals and handles the ignored ones: a command would inherit those states, but not a handler.
    """
    ignored = [number for number in signal.valid_signals() if signal.getsignal(number) == signal.SIG_IGN]
    for number in (signal.SIGCHLD, *ignored):
        signal.signal(number, lambda _number, _frame: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    return reader


def _make_lifeline() -> _Lifeline:
    """Returns two pipes, numbered so that either order of closing takes a writer before its reader.

    One writer's number is below its reader's, and the other's above.
    """
    first_reader, first_writer = os.pipe()
    low_reader, second_writer = os.pipe()
    second_reader = fcntl.fcntl(low_reader, fcntl.F_DUPFD_CLOEXEC, second_writer)
    os.close(low_reader)
    return _Lifeline([first_reader, second_reader], [first_writer, second_writer])


def _die_with(lifeline: _Lifeline) -> None:
    """Has the kernel kill this whole group when a writer closes, as at the server's death."""
    for handle in lifeline.readers:
        fcntl.fcntl(handle, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(handle, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(handle, fcntl.F_SETFL, os.O_ASYNC)


def _hold(proc_entry: str) -> list[int]:
    """Opens a process's entry in /proc: Landlock's rule for /proc/self lasts only while that is in memory."""
    with contextlib.suppress(OSError):
        return [os.open(proc_entry, os.O_RDONLY)]
    return []


def _check_confinement(confinement: "Confinement", home: str) -> None:
    """Raises OSError if a confined child can do, to the server or a file of the server's, what no command may."""
    outside = os.path.join(home, "outside")
    with open(outside, "wb"):
        pass
    server = os.getpid()
    trials: dict[str, Callable[[], object]] = {
        "read a file outside its folder": lambda: os.open(outside, os.O_RDONLY),
        "write a file outside its folder": lambda: os.open(outside, os.O_WRONLY),
        "reach its server's files": lambda: os.open(f"/proc/{server}/root{outside}", os.O_RDONLY),
        "make a socket": socket.socket,
        "start a process": lambda: os.fork() or os._exit(0),
        "signal another process": lambda: os.kill(server, 0),
    }
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            confinement.enter(may_fork=False)
            allowed = [action for action, trial in trials.items() if _succeeds(trial)]
            os.write(writer, f"a command could {' and '.join(allowed)}".encode() if allowed else _HELD)
        except BaseException as error:
            os.write(writer, str(error).encode(errors="replace"))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as channel:
        report = channel.read() or b"its process died"
    os.waitpid(pid, 0)
    if report != _HELD:
        raise OSError(f"the self-check of the confinement failed: {report.decode(errors='replace')}")


def _succeeds(trial: Callable[[], object]) -> bool:
    try:
        trial()
    except OSError:
        return False
    return True
