"""The system call filter, as a classic BPF program. The constants are those of the kernel's headers."""

import errno
import os
import struct
from typing import NamedTuple

from .syscalls import AUDIT_ARCH, numbers

OWN_PID = 0x7ABCDEF1  # stands in the program until a child puts its own id there
STEP_BYTES = 8
_OPERAND_OFFSET = 4  # within a step

# Operations.
_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06

# Where a call's parts lie in what the filter reads. An argument has 8 bytes, the low half first.
_NUMBER_OFFSET = 0
_ARCH_OFFSET = 4
_ARGUMENTS_OFFSET = 16

_CLONE_THREAD = 0x10000
_NEW_NAMESPACES = 0x7E020000
_SOCK_STREAM = 1
_SOCK_TYPE_MASK = 0xF
_FCNTLS = [0, 1, 2, 3, 4, 1030]  # F_DUPFD, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_DUPFD_CLOEXEC: no owners or leases
_LOCKS = [5, 6, 7, 36, 37, 38]  # F_GETLK, F_SETLK, F_SETLKW, and the same for an open file description
_IOCTLS = [0x5421, 0x5450, 0x5451]  # FIONBIO, FIONCLEX, FIOCLEX


class Step(NamedTuple):
    operation: int
    operand: int
    skip_if_true: int = 0
    skip_if_false: int = 0

    def packed(self) -> bytes:
        return struct.pack("=HBBI", self.operation, self.skip_if_true, self.skip_if_false, self.operand)


class _Range(NamedTuple):
    """The calls from `first_number` up to the next range, which all get the same action."""

    first_number: int
    action: list[Step]


def _fail_with(code: int) -> Step:
    return Step(_RETURN, 0x00050000 | code)


_ALLOW = Step(_RETURN, 0x7FFF0000)
_KILL = Step(_RETURN, 0x80000000)
_DENY = _fail_with(errno.EPERM)


def build(machine: str) -> bytes:
    steps = [
        Step(_LOAD, _ARCH_OFFSET),
        Step(_IF_EQUAL, AUDIT_ARCH[machine], skip_if_true=1),
        _KILL,  # another architecture's calls have other numbers
        Step(_LOAD, _NUMBER_OFFSET),
        *_binary_search(_ranges(machine)),
    ]
    return b"".join(step.packed() for step in steps)


def own_pid_offsets(code: bytes) -> list[int]:
    """Where `OWN_PID` stands in a built program."""
    operands = range(_OPERAND_OFFSET, len(code), STEP_BYTES)
    return [offset for offset in operands if code.startswith(struct.pack("=I", OWN_PID), offset)]


def _guarded_actions() -> dict[str, list[Step]]:
    """The calls that are allowed only with some arguments, or never."""
    open_mask = os.O_TRUNC | os.O_ACCMODE
    return {
        # Before Landlock 3, opening a file for reading could still truncate it.
        "open": _when(1, [os.O_TRUNC], mask=open_mask, then=_DENY, otherwise=_ALLOW),
        "openat": _when(2, [os.O_TRUNC], mask=open_mask, then=_DENY, otherwise=_ALLOW),
        "clone": _when(0, [_CLONE_THREAD], mask=_CLONE_THREAD | _NEW_NAMESPACES),
        # These take their arguments in memory, out of the filter's sight. The C library falls back.
        "clone3": [_fail_with(errno.ENOSYS)],
        "openat2": [_fail_with(errno.ENOSYS)],
        "kill": _when(0, [OWN_PID]),
        "tgkill": _when(0, [OWN_PID]),
        "fcntl": _when(1, _FCNTLS + _LOCKS),
        "ioctl": _when(1, _IOCTLS, otherwise=_fail_with(errno.ENOTTY)),
        "prlimit64": _when_null(2),  # with no new limit, it only reads
        "socketpair": _when(1, [_SOCK_STREAM], mask=_SOCK_TYPE_MASK),  # a connected pair, for asyncio
    }


def _ranges(machine: str) -> list[_Range]:
    """Neighbours that share an action are joined, so that the kernel has a short program to compile."""
    guarded = _guarded_actions()
    actions = {number: guarded.get(name, [_ALLOW]) for name, number in numbers(machine).items()}
    ranges = []
    previous = None
    for number in range(max(actions) + 2):  # the last range denies every higher number
        action = actions.get(number, [_DENY])
        if action != previous:
            ranges.append(_Range(number, action))
        previous = action
    return ranges


def _binary_search(ranges: list[_Range]) -> list[Step]:
    half = len(ranges) // 2
    if half == 0:
        return ranges[0].action
    lower = _binary_search(ranges[:half])
    upper = _binary_search(ranges[half:])
    return [Step(_IF_AT_LEAST, ranges[half].first_number, skip_if_true=len(lower)), *lower, *upper]


def _when(
    argument: int, values: list[int], *, mask: int | None = None, then: Step = _ALLOW, otherwise: Step = _DENY
) -> list[Step]:
    """Compare the low half of an argument with each of `values`."""
    steps = [Step(_LOAD, _ARGUMENTS_OFFSET + 8 * argument)]
    if mask:
        steps.append(Step(_AND, mask))
    for index, value in enumerate(values):
        steps.append(Step(_IF_EQUAL, value, skip_if_true=len(values) - index))  # lands on `then`
    return [*steps, otherwise, then]


def _when_null(argument: int) -> list[Step]:
    """Allow a call only if both halves of a pointer are zero."""
    load_high_half = Step(_LOAD, _ARGUMENTS_OFFSET + 8 * argument + 4)
    return [load_high_half, Step(_IF_EQUAL, 0, skip_if_true=1), _DENY, *_when(argument, [0])]
