"""The system call filter, as a classic BPF program."""

import errno
import os
import struct

from .syscalls import AUDIT_ARCH, numbers

Step = tuple[int, int, int, int]  # operation, steps to skip if true, steps to skip if false, operand

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW: Step = (_RETURN, 0, 0, 0x7FFF0000)
_KILL: Step = (_RETURN, 0, 0, 0x80000000)
_CLONE_THREAD, _NEW_NAMESPACES = 0x10000, 0x7E020000

OWN_PID = 0x7ABCDEF1  # stands in the program until a child puts its own id there


def build(machine: str) -> bytes:
    deny, absent = _fail(errno.EPERM), _fail(errno.ENOSYS)
    only_self = _when(0, [OWN_PID], _ALLOW, deny)
    guarded = {
        # Before Landlock 3, opening a file for reading could still truncate it.
        "open": _when(1, [os.O_TRUNC], deny, _ALLOW, os.O_TRUNC | os.O_ACCMODE),
        "openat": _when(2, [os.O_TRUNC], deny, _ALLOW, os.O_TRUNC | os.O_ACCMODE),
        "clone": _when(0, [_CLONE_THREAD], _ALLOW, deny, _CLONE_THREAD | _NEW_NAMESPACES),
        # These take their arguments in memory, out of the filter's sight. The C library falls back.
        "clone3": [absent],
        "openat2": [absent],
        "kill": only_self,
        "tgkill": only_self,
        "fcntl": _when(1, [0, 1, 2, 3, 4, 1030], _ALLOW, deny),  # duplicates and flags; no locks or owners
        "ioctl": _when(1, [0x5421, 0x5450, 0x5451], _ALLOW, _fail(errno.ENOTTY)),  # blocking, close-on-exec
        # Reading limits only: both halves of the pointer to the new limit are zero.
        "prlimit64": [(_LOAD, 0, 0, 36), (_IF_EQUAL, 1, 0, 0), deny, *_when(2, [0], _ALLOW, deny)],
        "socketpair": _when(1, [1], _ALLOW, deny, 0xF),  # a connected stream pair, for asyncio
    }
    actions = {number: guarded.get(name, [_ALLOW]) for name, number in numbers(machine).items()}
    # Runs of numbers that share an action, so that the kernel has a short program to compile.
    runs: list[tuple[int, list[Step]]] = []
    for number in range(max(actions) + 2):
        action = actions.get(number, [deny])
        if not runs or runs[-1][1] != action:
            runs.append((number, action))
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, AUDIT_ARCH[machine]), _KILL, (_LOAD, 0, 0, 0), *_search(runs)]
    return b"".join(struct.pack("=HBBI", *step) for step in steps)


def _search(runs: list[tuple[int, list[Step]]]) -> list[Step]:
    if len(runs) == 1:
        return runs[0][1]
    half = len(runs) // 2
    low = _search(runs[:half])
    return [(_IF_AT_LEAST, len(low), 0, runs[half][0]), *low, *_search(runs[half:])]


def _fail(code: int) -> Step:
    return (_RETURN, 0, 0, 0x00050000 | code)


def _when(argument: int, values: list[int], then: Step, otherwise: Step, mask: int | None = None) -> list[Step]:
    """Compare the low half of an argument with each of `values`."""
    tests = [(_IF_EQUAL, len(values) - i, 0, value) for i, value in enumerate(values)]
    masking = [(_AND, 0, 0, mask)] if mask else []
    return [(_LOAD, 0, 0, 16 + 8 * argument), *masking, *tests, otherwise, then]
