"""System call numbers, from the kernel's headers.

A sample may make these calls and no others: files (which Landlock confines), memory, waiting, and its own
state. seccomp.py also checks the arguments of those from `open` on.
"""

AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

_NUMBERS = {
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


def numbers(machine: str) -> dict[str, int]:
    table = {}
    for entry in _NUMBERS[machine].split():
        name, number = entry.split("=")
        table[name] = int(number)
    return table
