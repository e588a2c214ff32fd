"""The system call filters, as classic BPF programs. Numbers and constants are those of the kernel's headers."""

import errno
import os
import struct
import sys
from typing import NamedTuple

AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# A Python program may make these calls and no others: files (which the view confines), memory, waiting, and its own
# state. Those from `open` on are restricted further in `_program_guards`.
_PROGRAM_NUMBERS = {
    "x86_64": """
        read=0 write=1 readv=19 writev=20 pread64=17 pwrite64=18 lseek=8 close=3 close_range=436 dup=32 dup2=33
        dup3=292 stat=4 fstat=5 lstat=6 newfstatat=262 statx=332 access=21 faccessat=269 faccessat2=439 readlink=89
        readlinkat=267 getdents64=217 getcwd=79 chdir=80 fchdir=81 mkdir=83 mkdirat=258 rmdir=84 unlink=87
        unlinkat=263 rename=82 renameat=264 renameat2=316 ftruncate=77 fsync=74 fdatasync=75 umask=95 brk=12 mmap=9
        munmap=11 mremap=25 mprotect=10 madvise=28 msync=26 mbind=237 futex=202 nanosleep=35 clock_nanosleep=230
        pause=34 sched_yield=24 pipe=22 pipe2=293 poll=7 ppoll=271 select=23 pselect6=270 epoll_create1=291
        epoll_ctl=233 epoll_wait=232 epoll_pwait=281 sendto=44 recvfrom=45 getsockname=51 restart_syscall=219
        exit=60 exit_group=231 rt_sigaction=13 rt_sigprocmask=14 rt_sigreturn=15 sigaltstack=131 alarm=37
        setitimer=38 getitimer=36 set_robust_list=273 rseq=334 getpid=39 getppid=110 gettid=186 getuid=102
        geteuid=107 getgid=104 getegid=108 getrlimit=97 getrusage=98 times=100 sched_getaffinity=204 getcpu=309
        uname=63 sysinfo=99 getrandom=318 clock_gettime=228 clock_getres=229 gettimeofday=96 time=201 flock=73
        listxattr=194 llistxattr=195 flistxattr=196 open=2
        openat=257 clone=56 clone3=435 openat2=437 kill=62 tgkill=234 fcntl=72 ioctl=16 prlimit64=302 socketpair=53
    """,
    "aarch64": """
        read=63 write=64 readv=65 writev=66 pread64=67 pwrite64=68 lseek=62 close=57 close_range=436 dup=23 dup3=24
        fstat=80 newfstatat=79 statx=291 faccessat=48 faccessat2=439 readlinkat=78 getdents64=61 getcwd=17 chdir=49
        fchdir=50 mkdirat=34 unlinkat=35 renameat=38 renameat2=276 ftruncate=46 fsync=82 fdatasync=83 umask=166
        brk=214 mmap=222 munmap=215 mremap=216 mprotect=226 madvise=233 msync=227 mbind=235 futex=98 nanosleep=101
        clock_nanosleep=115 sched_yield=124 pipe2=59 ppoll=73 pselect6=72 epoll_create1=20 epoll_ctl=21
        epoll_pwait=22 sendto=206 recvfrom=207 getsockname=204 restart_syscall=128 exit=93 exit_group=94
        rt_sigaction=134 rt_sigprocmask=135 rt_sigreturn=139 sigaltstack=132 setitimer=103 getitimer=102
        set_robust_list=99 rseq=293 getpid=172 getppid=173 gettid=178 getuid=174 geteuid=175 getgid=176 getegid=177
        getrlimit=163 getrusage=165 times=153 sched_getaffinity=123 getcpu=168 uname=160 sysinfo=179 getrandom=278
        clock_gettime=113 clock_getres=114 gettimeofday=169 flock=32 listxattr=11 llistxattr=12 flistxattr=13
        openat=56 clone=220 clone3=435 openat2=437 kill=129 tgkill=131 fcntl=25 ioctl=29 prlimit64=261 socketpair=199
    """,
}

# A command may make these as well. `_command_guards` restricts some of them.
_COMMAND_NUMBERS = {
    "x86_64": """
        execve=59 wait4=61 waitid=247 arch_prctl=158 set_tid_address=218 mincore=27 membarrier=324 fadvise64=221
        preadv=295 pwritev=296 sendfile=40 statfs=137 fstatfs=138 creat=85 getdents=78 eventfd2=290
        epoll_create=213 epoll_pwait2=441 rt_sigpending=127 rt_sigtimedwait=128 rt_sigsuspend=130
        getpgrp=111 getgroups=115 getresuid=118 getresgid=120
        getpriority=140 sched_getparam=143 sched_getscheduler=145 sched_get_priority_max=146
        sched_get_priority_min=147 sendmsg=46 recvmsg=47 getsockopt=55 getpeername=52 shutdown=48
        fork=57 vfork=58 prctl=157 tkill=200 chmod=90 fchmod=91 fchmodat=268 fallocate=285 copy_file_range=326
        memfd_create=319 pidfd_open=434 io_uring_setup=425 sched_setscheduler=144 setresuid=117 setresgid=119
    """,
    "aarch64": """
        execve=221 wait4=260 waitid=95 set_tid_address=96 mincore=232 membarrier=283 fadvise64=223 preadv=69
        pwritev=70 sendfile=71 statfs=43 fstatfs=44 eventfd2=19 epoll_pwait2=441 rt_sigpending=136
        rt_sigtimedwait=137 rt_sigsuspend=133
        getgroups=158 getresuid=148 getresgid=150 getpriority=141 sched_getparam=121 sched_getscheduler=120
        sched_get_priority_max=125 sched_get_priority_min=126 getsockopt=209 getpeername=205 shutdown=210
        prctl=167 tkill=130 fchmod=52 fchmodat=53 fallocate=47 copy_file_range=285 memfd_create=279 pidfd_open=434
        io_uring_setup=425 sched_setscheduler=119 setresuid=147 setresgid=149 sendmsg=211 recvmsg=212
    """,
}

OWN_PID = 0x7ABCDEF1  # stands in the program until a child puts its own id there
STEP_BYTES = 8
_OPERAND_OFFSET = 4  # within a step
_LONGEST_SKIP = 255  # of a comparison

# Operations.
_LOAD = 0x20
_AND = 0x54
_JUMP = 0x05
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

# For commands.
_CLONE_PARENT = 0x8000
_CONNECTED_SOCKETS = [1, 5]  # SOCK_STREAM, SOCK_SEQPACKET
_OWN_GROUP = 0
_PRCTLS = [15, 16]  # PR_SET_NAME, PR_GET_NAME
_COMMAND_IOCTLS = [0x541B, 0x5421, 0x5450, 0x5451]  # FIONREAD, FIONBIO, FIONCLEX, FIOCLEX
_SUSPENDING = [19, 20, 21, 22]  # SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU
_SIGNAL_ARGUMENT = {"kill": 1, "tkill": 1, "tgkill": 2}


class _Step(NamedTuple):
    operation: int
    operand: int
    skip_if_true: int = 0
    skip_if_false: int = 0

    def packed(self) -> bytes:
        return struct.pack("=HBBI", self.operation, self.skip_if_true, self.skip_if_false, self.operand)


class _Range(NamedTuple):
    """The calls from `first_number` up to the next range, which all get the same action."""

    first_number: int
    action: list[_Step]


def fail_with(code: int) -> _Step:
    return _Step(_RETURN, 0x00050000 | code)


ALLOW = _Step(_RETURN, 0x7FFF0000)
_KILL = _Step(_RETURN, 0x80000000)
_DENY = fail_with(errno.EPERM)


def is_supported() -> bool:
    return os.uname().machine in AUDIT_ARCH and sys.maxsize > 2**32


def program_filter(machine: str) -> bytes:
    """Returns the filter for a Python program."""
    return _allow_only(machine, program_numbers(machine), _program_guards())


def command_filter(machine: str, *, may_fork: bool, may_signal: bool = False) -> bytes:
    """Returns the filter for a command. `setsid` and `setpgid` are not listed, so no process leaves its group.

    `may_signal` allows any signal, for where something else keeps them within the command.
    """
    guards = _command_guards(may_fork)
    if may_signal:
        guards |= {name: [ALLOW] for name in _SIGNAL_ARGUMENT}
    return _allow_only(machine, command_numbers(machine), guards)


def trap_filter(machine: str, signal: int) -> bytes:
    """Returns a filter that ends with SIGSYS a process that sends this signal, and allows everything else.

    The signals that suspend a process count as one.
    """
    signals = _SUSPENDING if signal in _SUSPENDING else [signal]
    table = command_numbers(machine)
    actions = {
        table[name]: _when(argument, signals, then=_KILL, otherwise=ALLOW)
        for name, argument in _SIGNAL_ARGUMENT.items()
    }
    return build(machine, actions, ALLOW)


def program_numbers(machine: str) -> dict[str, int]:
    return _parse_numbers(_PROGRAM_NUMBERS[machine])


def command_numbers(machine: str) -> dict[str, int]:
    return program_numbers(machine) | _parse_numbers(_COMMAND_NUMBERS[machine])


def _program_guards() -> dict[str, list[_Step]]:
    """Returns the action for each call that a program may make only with some arguments, or never."""
    open_mask = os.O_TRUNC | os.O_ACCMODE
    return {
        # Before Landlock 3, opening a file for reading could still truncate it.
        "open": _when(1, [os.O_TRUNC], mask=open_mask, then=_DENY, otherwise=ALLOW),
        "openat": _when(2, [os.O_TRUNC], mask=open_mask, then=_DENY, otherwise=ALLOW),
        "clone": _when(0, [_CLONE_THREAD], mask=_CLONE_THREAD | _NEW_NAMESPACES),
        # These take their arguments in memory, out of the filter's sight. The C library falls back.
        "clone3": [fail_with(errno.ENOSYS)],
        "openat2": [fail_with(errno.ENOSYS)],
        "kill": _when(0, [OWN_PID]),
        "tgkill": _when(0, [OWN_PID]),
        "fcntl": _when(1, _FCNTLS + _LOCKS),
        "ioctl": _when(1, _IOCTLS, otherwise=fail_with(errno.ENOTTY)),
        "prlimit64": _when_null(2),  # with no new limit, it only reads
        "socketpair": _when(1, [_SOCK_STREAM], mask=_SOCK_TYPE_MASK),  # a connected pair, for asyncio
    }


def _command_guards(may_fork: bool) -> dict[str, list[_Step]]:
    absent = [fail_with(errno.ENOSYS)]  # callers fall back on other calls
    ignored = [fail_with(0)]
    actions = _program_guards() | {
        "kill": _when(0, [OWN_PID, _OWN_GROUP]),
        "tkill": _when(0, [OWN_PID]),
        "prctl": _when(0, _PRCTLS, otherwise=fail_with(errno.EINVAL)),
        "ioctl": _when(1, _COMMAND_IOCTLS, otherwise=fail_with(errno.ENOTTY)),
        "socketpair": _when(1, _CONNECTED_SOCKETS, mask=_SOCK_TYPE_MASK),
        # No view confines modes. A linker must see success, and the server makes its output executable.
        "chmod": ignored,
        "fchmod": ignored,
        "fchmodat": ignored,
        "sched_setscheduler": ignored,  # Mono would print a warning among a program's output
        # make has each child set its ids to what they are.
        "setresuid": ignored,
        "setresgid": ignored,
        "fallocate": [fail_with(errno.EOPNOTSUPP)],  # it can take space that no file's size shows
        "copy_file_range": absent,
        "memfd_create": absent,
        "pidfd_open": absent,
        "io_uring_setup": absent,
    }
    if may_fork:
        return actions | {"clone": _when(0, [0], mask=_NEW_NAMESPACES | _CLONE_PARENT)}
    return actions | {"fork": [_DENY], "vfork": [_DENY]}


def build(machine: str, actions: dict[int, list[_Step]], otherwise: _Step = _DENY) -> bytes:
    """Returns a filter from the action for each call's number."""
    steps = [
        _Step(_LOAD, _ARCH_OFFSET),
        _Step(_IF_EQUAL, AUDIT_ARCH[machine], skip_if_true=1),
        _KILL,  # another architecture's calls have other numbers
        _Step(_LOAD, _NUMBER_OFFSET),
        *_binary_search(_ranges(actions, otherwise)),
    ]
    return b"".join(step.packed() for step in steps)


def own_pid_offsets(code: bytes) -> list[int]:
    """Returns where `OWN_PID` stands in a built filter."""
    operands = range(_OPERAND_OFFSET, len(code), STEP_BYTES)
    return [offset for offset in operands if code.startswith(struct.pack("=I", OWN_PID), offset)]


def _parse_numbers(table: str) -> dict[str, int]:
    entries = (entry.split("=") for entry in table.split())
    return {name: int(number) for name, number in entries}


def _allow_only(machine: str, numbers: dict[str, int], guards: dict[str, list[_Step]]) -> bytes:
    return build(machine, {number: guards.get(name, [ALLOW]) for name, number in numbers.items()})


def _ranges(actions: dict[int, list[_Step]], otherwise: _Step) -> list[_Range]:
    """Joins neighbouring calls that share an action, so that the kernel has a short program to compile."""
    ranges = []
    previous = None
    for number in range(max(actions) + 2):  # the last range takes every higher number
        action = actions.get(number, [otherwise])
        if action != previous:
            ranges.append(_Range(number, action))
        previous = action
    return ranges


def _binary_search(ranges: list[_Range]) -> list[_Step]:
    half = len(ranges) // 2
    if half == 0:
        return ranges[0].action
    lower = _binary_search(ranges[:half])
    upper = _binary_search(ranges[half:])
    first = ranges[half].first_number
    if len(lower) > _LONGEST_SKIP:
        return [_Step(_IF_AT_LEAST, first, skip_if_false=1), _Step(_JUMP, len(lower)), *lower, *upper]
    return [_Step(_IF_AT_LEAST, first, skip_if_true=len(lower)), *lower, *upper]


def _when(
    argument: int, values: list[int], *, mask: int | None = None, then: _Step = ALLOW, otherwise: _Step = _DENY
) -> list[_Step]:
    """Compares the low half of an argument with each of `values`."""
    steps = [_Step(_LOAD, _ARGUMENTS_OFFSET + 8 * argument)]
    if mask:
        steps.append(_Step(_AND, mask))
    for index, value in enumerate(values):
        steps.append(_Step(_IF_EQUAL, value, skip_if_true=len(values) - index))  # lands on `then`
    return [*steps, otherwise, then]


def _when_null(argument: int) -> list[_Step]:
    """Allows a call only if both halves of a pointer are zero."""
    load_high_half = _Step(_LOAD, _ARGUMENTS_OFFSET + 8 * argument + 4)
    return [load_high_half, _Step(_IF_EQUAL, 0, skip_if_true=1), _DENY, *_when(argument, [0])]
