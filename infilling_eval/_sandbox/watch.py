"""Watches running code from outside: its time, threads and folder, and a command's memory and processes too.

Code is charged the time that it runs or sleeps, and not the time that it waits for a core. Without Linux's /proc, it
is charged the time on the clock.
"""

import contextlib
import os
import time
from collections.abc import Collection
from typing import NamedTuple

from . import scratch
from .protocol import OVER_LIMIT, TIMEOUT, Command, Config, Ending, Finished

INTERVAL = 0.02  # seconds between polls
GVISOR_INTERVAL = 0.05  # a poll costs far more there; the host's clock is updated as often
_LONGEST_GAP = 1.0  # seconds between polls; after more, the watcher itself was suspended

_THREAD_LIMIT = 256
_TOO_MANY_THREADS = f"the program passed the limit of {_THREAD_LIMIT} threads"

# The fields of /proc/PID/stat, counted from the one after the command's name.
_STATE = 0
_OWN_TICKS = slice(11, 13)  # in user and in system mode
_TICKS = slice(11, 15)  # its own and its reaped children's
_THREAD_COUNT = 17
_RESIDENT_PAGES = 21

_RUNNABLE = b"R"
_SUSPENDED = b"T"
_ENDED = b"Z"
_WAITING_FOR_THE_HOST = b"D"  # in gVisor

_CLOCK_BYTES = 8
_UPDATES_PER_SEARCH = 10  # of the host's clock, between searches for new stubs


class _Watch:
    """Keeps the time that has been charged. A subclass's `breach` has to be called every `interval`."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._in_gvisor = config.isolation == "gvisor"
        self.interval = GVISOR_INTERVAL if self._in_gvisor else INTERVAL
        self._start(0.0)

    @property
    def charged(self) -> float:
        return self._corrected + self.asleep

    def _start(self, running: float) -> None:
        self._stopwatch = _HostStopwatch(self._config.home) if self._in_gvisor else None
        self._last_poll = time.monotonic()
        self._was_asleep = False
        self._running = self._running_before = running
        self._corrected = 0.0
        self.asleep = 0.0
        self.was_suspended = False

    def _begin_poll(self) -> float:
        """Returns the seconds since the last poll."""
        now = time.monotonic()
        elapsed = now - self._last_poll
        self._last_poll = now
        return elapsed

    def _charge(self, elapsed: float, running: float, states: Collection[bytes]) -> None:
        is_asleep = _RUNNABLE not in states and not (self._in_gvisor and _WAITING_FOR_THE_HOST in states)
        if is_asleep:
            # A poll that comes late may cover a wait for a core, unless the code slept right through.
            slept_through = self._was_asleep and running == self._running
            self.asleep += elapsed if slept_through else min(elapsed, self.interval)
        since_start = running - self._running_before
        self._corrected = self._stopwatch.correct(since_start) if self._stopwatch else since_start
        self._running = running
        self._was_asleep = is_asleep

    def _detect_suspension(self, elapsed: float, states: Collection[bytes]) -> None:
        """Sets `was_suspended` if the code is suspended, or was asleep at the last `_charge` and this poll is late."""
        if _SUSPENDED in states or (elapsed > _LONGEST_GAP and self._was_asleep):
            self.was_suspended = True


class ProgramWatch(_Watch):
    """Watches the one process of a Python program."""

    def __init__(self, pid: int, limit: float, config: Config) -> None:
        super().__init__(config)
        self._pid = pid
        self._limit = limit
        self.timed_out_by_pause = False

    def breach(self) -> Ending | None:
        """Polls the process. Returns an ending once it has to be stopped."""
        elapsed = self._begin_poll()
        try:
            running, thread_states = self._read()
        except OSError:
            running = self._running + elapsed
            thread_states = [_RUNNABLE]
        self._charge(elapsed, running, thread_states)
        self._detect_suspension(elapsed, thread_states)
        if len(thread_states) > _THREAD_LIMIT:
            return Ending(OVER_LIMIT, _TOO_MANY_THREADS)
        if scratch.is_too_full(self._config.scratch):
            return Ending(OVER_LIMIT, scratch.TOO_FULL)
        if self.charged >= self._limit:
            self.timed_out_by_pause = self.was_suspended
            return Ending(TIMEOUT)
        return None

    def _read(self) -> tuple[float, list[bytes]]:
        """Returns the seconds that the process has run, and the state of each of its threads."""
        fields = _status(f"/proc/{self._pid}/stat")
        running = sum(map(int, fields[_OWN_TICKS])) / os.sysconf("SC_CLK_TCK")
        if fields[_THREAD_COUNT] == b"1":
            return running, [fields[_STATE]]
        states = []
        for thread in os.listdir(f"/proc/{self._pid}/task"):
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                states.append(_status(f"/proc/{self._pid}/task/{thread}/stat")[_STATE])
        return running, states


class _Usage(NamedTuple):
    running: float  # seconds
    memory: int
    processes: int
    threads: int
    states: set[bytes]  # of each process, by its busiest thread


class CommandWatch(_Watch):
    """Watches a command's process group, which counts as asleep only while all its processes are."""

    def __init__(self, group: int, command: Command, config: Config, proc: str) -> None:
        self._group = group
        self._command = command
        self._proc = proc
        self._polls = 0
        self._is_alone = config.isolation != "basic" and command.processes == 1  # it cannot have started a process
        self._has_proc = os.path.exists(f"{proc}/{group}/stat")
        super().__init__(config)

    def restart(self) -> None:
        """Charges nothing that came before: for a service's next request."""
        self._start(self._read(0.0).running)

    def breach(self, reaped_seconds: float) -> Finished | None:
        """Polls the group. Returns an ending once it has to be stopped. `reaped_seconds` is what ended orphans ran."""
        elapsed = self._begin_poll()
        usage = self._read(elapsed)
        self._detect_suspension(elapsed, usage.states)
        self._charge(elapsed, usage.running + reaped_seconds, usage.states)
        if usage.memory > self._command.memory:
            return over_memory(self._command)
        if usage.processes > self._command.processes:
            return Finished(OVER_LIMIT, detail=f"the program passed the limit of {self._command.processes} processes")
        if usage.threads > _THREAD_LIMIT:
            return Finished(OVER_LIMIT, detail=_TOO_MANY_THREADS)
        if self._is_folder_too_full():
            return Finished(OVER_LIMIT, detail=scratch.command_too_full(self._command.disk, self._command.entries))
        return Finished(TIMEOUT) if self.charged >= self._command.seconds else None

    def _is_folder_too_full(self) -> bool:
        """Measures the folder. One that may hold more files takes longer, so it is measured less often."""
        self._polls += 1
        if self._polls % max(self._command.entries // scratch.ENTRY_LIMIT, 1):
            return False
        return scratch.listing(self._config.scratch, self._command.disk, self._command.entries) is None

    def _read(self, elapsed: float) -> _Usage:
        if not self._has_proc:
            return _Usage(self._running + elapsed, 0, 1, 1, {_RUNNABLE})
        ticks = pages = processes = threads = 0
        states = set()
        for pid in [self._group] if self._is_alone else _members(self._proc, self._group):
            with contextlib.suppress(OSError, IndexError):  # it has just ended
                fields = _status(f"{self._proc}/{pid}/stat")
                ticks += sum(map(int, fields[_TICKS]))
                threads += int(fields[_THREAD_COUNT])
                processes += 1
                if fields[_THREAD_COUNT] != b"1" and fields[_STATE] != _RUNNABLE:
                    fields = _busiest_thread(f"{self._proc}/{pid}/task") or fields
                pages += int(fields[_RESIDENT_PAGES])
                states.add(fields[_STATE])
        return _Usage(ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE"), processes, threads, states)


class HostClock:
    """Runs outside a gVisor sandbox, and keeps in a file the processor time that the programs inside have really had.

    gVisor counts a wait for one of the host's cores as running. The host's own count is that of the stubs: its
    processes in which gVisor runs programs' code.
    """

    def __init__(self, home: str) -> None:
        self._handle = os.open(_clock_path(home), os.O_WRONLY | os.O_CREAT, 0o600)
        self._ticks: dict[int, int] = {}  # by stub, including any that has ended
        self._stubs: list[int] = []
        self._updates = 0

    def update(self, runsc: int) -> None:
        if self._updates % _UPDATES_PER_SEARCH == 0 or not self._stubs:
            self._stubs = _stubs_below(runsc)
        self._updates += 1
        for pid in self._stubs:
            fields = _read_or_empty(f"/proc/{pid}/stat").rpartition(b")")[2].split()
            if fields:
                self._ticks[pid] = sum(map(int, fields[_OWN_TICKS]))
        milliseconds = sum(self._ticks.values()) * 1000 // os.sysconf("SC_CLK_TCK")
        with contextlib.suppress(OSError):  # a full disk is for the server to report
            os.pwrite(self._handle, milliseconds.to_bytes(_CLOCK_BYTES), 0)


class _HostStopwatch:
    """Corrects by the `HostClock` what gVisor says that one program has run, from the first reading on."""

    # gVisor's own work for a program is not in the stubs, so a program that only makes calls is charged this much.
    _LEAST_SHARE = 0.05

    def __init__(self, home: str) -> None:
        self._home = home
        self._start: float | None = None

    def correct(self, running: float) -> float:
        now = _read_host_clock(self._home)
        if now is None:
            return running
        if self._start is None:
            self._start = now
        return min(running, max(now - self._start, running * self._LEAST_SHARE))


def over_memory(command: Command) -> Finished:
    return Finished(OVER_LIMIT, detail=f"the program passed the limit of {command.memory >> 20} MiB of memory")


def _status(path: str) -> list[bytes]:
    with open(path, "rb", buffering=0) as file:
        _name, _bracket, fields = file.read(1024).rpartition(b")")
    return fields.split()


def _members(proc: str, group: int) -> list[int]:
    members = []
    for name in os.listdir(proc):
        if name.isdigit():
            try:
                if os.getpgid(int(name)) == group:
                    members.append(int(name))
            except OSError:
                pass  # it has just ended
    return members


def _busiest_thread(tasks: str) -> list[bytes]:
    """Returns the status of a thread that is runnable, else of one that waits for the host, else of one that lives.

    A thread that has ended shows no memory.
    """
    busiest: list[bytes] = []
    for thread in os.listdir(tasks):
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            fields = _status(f"{tasks}/{thread}/stat")
            if fields[_STATE] == _RUNNABLE:
                return fields
            if fields[_STATE] != _ENDED and not (busiest and busiest[_STATE] == _WAITING_FOR_THE_HOST):
                busiest = fields
    return busiest


def _clock_path(home: str) -> str:
    return os.path.join(home, "clock")


def _read_host_clock(home: str) -> float | None:
    """Returns seconds; or None outside gVisor, and on a host that does not list a process's children."""
    return int.from_bytes(_read_or_empty(_clock_path(home))) / 1000 or None


def _stubs_below(parent: int) -> list[int]:
    """Returns the descendants that are gVisor's stubs, which have no command line."""
    stubs = []
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{parent}/task"):
            for child in map(int, _read_or_empty(f"/proc/{parent}/task/{thread}/children").split()):
                if not _read_or_empty(f"/proc/{child}/cmdline"):
                    stubs.append(child)
                stubs += _stubs_below(child)
    return stubs


def _read_or_empty(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
