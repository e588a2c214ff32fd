"""Runs a program or a command until its ending is its own, and not the work of an outside signal or a full disk."""

import _signal  # type: ignore[import-not-found]
import errno
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from . import program, scratch
from .protocol import (
    DIED,
    EXITED,
    NO_ROOM,
    OVER_LIMIT,
    PASSED,
    STOPPED,
    TIMEOUT,
    Attempt,
    Command,
    Config,
    Ending,
    Finished,
    Isolation,
    Job,
)

_MOST_ATTEMPTS = 4
# What the kernel sends a program for its own faults and timers, and what `abort` raises.
_CRASH_NAMES = ("SEGV", "BUS", "FPE", "ILL", "TRAP", "SYS", "ABRT", "PIPE", "XFSZ", "ALRM", "VTALRM", "PROF")
_CRASH_SIGNALS = [getattr(_signal, f"SIG{name}", None) for name in _CRASH_NAMES]

# How a runtime that catches a signal, such as the JVM, then exits.
_CAUGHT_STATUSES = [128 + number for number in (1, 2, 9, 15)]  # SIGHUP, SIGINT, SIGKILL, SIGTERM
# How GCC, its collect2, Clang, rustc and Go say that one of their own processes was stopped.
_STOPPED_CHILD = (
    rb"(?m)^ *(= note: )?[\w.+-]+: (fatal error|error|internal compiler error): ("
    rb"(Killed|Terminated|Interrupt|Hangup) signal terminated program"
    rb"|\w+ terminated with signal (1|2|9|15) "
    rb"|unable to execute command: (Killed|Terminated|Interrupt|Hangup))"
    rb"|^error: linking with `[^`\n]*` failed: signal: (1|2|9|15) "
    rb"|^[\w./-]+: [\w./-]+: signal: (killed|terminated|interrupt|hangup)$"
)
_NO_SPACE = rb"[Nn]o space left on device|[Dd]isk quota exceeded"
_SEARCHED_BYTES = 2**16  # at the end of a stream


class CommandAttempt(NamedTuple):
    finished: Finished
    was_suspended: bool


class _Evidence(NamedTuple):
    """What one attempt shows about the cause of its ending."""

    signature: object  # equal for attempts that ended in the same way
    is_ambiguous: bool  # an outside cause could explain the ending
    is_from_outside: bool  # the code did nothing that could have sent the signal that stopped it


def settle_program(isolation: Isolation, job: Job, config: Config) -> Ending:
    """Returns a Python program's own ending; or STOPPED or NO_ROOM, if it had none."""
    previous = None
    for _ in range(_MOST_ATTEMPTS):
        attempt = isolation.run(job)
        if attempt.ending.outcome == PASSED and not attempt.notes and scratch.is_empty(config.scratch):
            return attempt.ending
        if attempt.ending.outcome == PASSED and job.output_file:
            with open(os.path.join(config.scratch, job.output_file), "rb") as file:
                attempt = attempt._replace(ending=attempt.ending._replace(output=file.read()))
        ending, wrote = _clean_up_after(attempt, config.scratch)
        failed = ending.outcome != PASSED
        if failed and wrote and not scratch.has_room(config.home):
            return Ending(NO_ROOM)
        signal = _signal_in(attempt)
        signalled = program.SIGNALS in attempt.notes  # such a program gets a KeyboardInterrupt, whoever sends SIGINT
        evidence = _Evidence(
            signature=signal,
            is_ambiguous=signal != 0 or (failed and (wrote or signalled)),
            is_from_outside=signal != 0 and signal not in _CRASH_SIGNALS and not signalled,
        )
        if _is_own_ending(evidence, previous):
            return ending
        previous = evidence
    if evidence.is_from_outside:
        return Ending(STOPPED, str(signal))
    return ending  # it crashes in a different way each time


def settle_command(
    attempt: Callable[[int], CommandAttempt], command: Command, config: Config, *, can_trap: bool
) -> Finished:
    """Returns a command's own ending. Raises OSError if it had none.

    `attempt` runs the command once. It takes a signal to trap, or 0: a process that sends that signal ends by SIGSYS
    instead, which tells a command's own signal from an outside one.
    """
    before = scratch.listing(config.scratch, command.disk, command.entries) or {}
    previous = None
    trap = 0
    for _ in range(_MOST_ATTEMPTS):
        finished, was_suspended = attempt(trap)
        after = scratch.listing(config.scratch, command.disk, command.entries)
        if after is None:  # however quickly it ended, the same program gets the same verdict
            detail = scratch.command_too_full(command.disk, command.entries)
            return finished._replace(outcome=OVER_LIMIT, status=0, detail=detail)
        if trap and finished.status == -_signal.SIGSYS:
            # The command sent the signal itself.
            return finished._replace(status=-trap) if trap != _signal.SIGSTOP else Finished(TIMEOUT)
        names_full_disk = _says(_NO_SPACE, finished)
        wrote = not finished.succeeded and after != before
        if (names_full_disk or wrote) and not scratch.has_room(config.home):
            raise OSError(errno.ENOSPC, "No space is left")
        stopping = _stopping_signal(finished, was_suspended)
        child_was_stopped = command.processes > 1 and finished.status > 0 and _says(_STOPPED_CHILD, finished)
        is_ambiguous = (
            names_full_disk
            or (wrote and command.processes == 1 and finished.outcome == EXITED)
            or finished.status < 0
            or finished.status in _CAUGHT_STATUSES
        )
        evidence = _Evidence((finished.outcome, finished.status), is_ambiguous, stopping != 0 or child_was_stopped)
        if _is_own_ending(evidence, previous):
            return finished
        previous = evidence
        trap = stopping if can_trap else 0
        scratch.remove_new(before, after)
    if evidence.is_from_outside:
        name = _signal.strsignal(stopping) if stopping else "a signal"
        raise OSError(
            f"{command.arguments[0]} was stopped from outside ({name}) {_MOST_ATTEMPTS} times. "
            "If the machine is short of memory, use fewer workers"
        )
    return finished  # it crashes in a different way each time


def _is_own_ending(evidence: _Evidence, previous: _Evidence | None) -> bool:
    """Returns whether an ending counts. An ambiguous one does only if the attempt before ended in the same way."""
    is_repeated = previous is not None and evidence.signature == previous.signature
    return not evidence.is_from_outside and (is_repeated or not evidence.is_ambiguous)


def _clean_up_after(attempt: Attempt, folder: str) -> tuple[Ending, bool]:
    """Empties the folder. Returns the ending, with the disk limit applied, and whether the program wrote anything."""
    ending = attempt.ending
    wrote = program.WRITES in attempt.notes
    if os.path.islink(folder):  # under basic isolation, a program can replace its folder
        scratch.fill(folder, scratch.Contents({}))
    if wrote:
        scratch.reopen(folder)
    if not scratch.is_empty(folder):
        wrote = True
        if scratch.is_too_full(folder):  # however quickly it ended, the same program gets the same verdict
            ending = Ending(OVER_LIMIT, scratch.TOO_FULL, ending.seconds)
        scratch.empty(folder)
    return ending, wrote


def _signal_in(attempt: Attempt) -> int:
    """Returns the signal that ended the program, paused it or was caught by it; else 0."""
    if attempt.ending.outcome == DIED and int(attempt.ending.detail) < 0:
        return -int(attempt.ending.detail)
    if attempt.was_paused:
        return int(_signal.SIGSTOP)
    if program.HANDLES in attempt.notes:
        before_report, _token, _report = attempt.data.partition(attempt.token)
        return next((number for number in program.STOP_SIGNALS if number in before_report), 0)
    return 0


def _stopping_signal(finished: Finished, was_suspended: bool) -> int:
    """Returns a signal that ended or suspended the command and that no fault explains; else 0."""
    if finished.status < 0 and -finished.status not in _CRASH_SIGNALS:
        return -finished.status
    return int(_signal.SIGSTOP) if finished.outcome == TIMEOUT and was_suspended else 0


def _says(pattern: bytes, finished: Finished) -> bool:
    return any(re.search(pattern, stream[-_SEARCHED_BYTES:]) for stream in (finished.stderr, finished.stdout))
