"""Confined commands: real compilers, and small Python programs that misbehave."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from sandboxing import ENDLESS_TREES, decide

from infilling_eval._sandbox import seccomp
from infilling_eval._sandbox.client import CommandSandbox, NoRoom, SandboxError
from infilling_eval._sandbox.protocol import EXITED, OUTPUT_LIMIT, OVER_LIMIT, TIMEOUT, Command, Config
from infilling_eval._sandbox.watch import CommandWatch

PYTHON = os.path.realpath(sys.executable)
READABLE = [PYTHON, f"{sys.base_prefix}/lib", "/usr/bin", "/usr/include", "/usr/local/include", "/usr/libexec"]
MEMORY = 2**30
KINDS = {
    "landlock": ("strict", None),
    "landlock 1": ("strict", 1),
    "namespaces": ("strict", 0),
    "gvisor": ("gvisor", None),
    "basic": ("basic", None),
}
CONFINED = [kind for kind in KINDS if kind != "basic"]
MECHANISMS = [kind for kind in KINDS if kind != "landlock 1"]
ALLOWED = 0x7FFF0000

slow = pytest.mark.slow


def rust_root():
    if not shutil.which("rustc"):
        return None
    return subprocess.run(["rustc", "--print", "sysroot"], capture_output=True, text=True).stdout.strip()


def make(kind, readable=()):
    isolation, landlock = KINDS[kind]
    if isolation == "gvisor" and not shutil.which("runsc"):
        pytest.skip("runsc is not installed")
    return CommandSandbox(isolation, [*READABLE, *readable], landlock)


@pytest.fixture(scope="module")
def opened():
    sandboxes = {}
    yield sandboxes
    for sandbox in sandboxes.values():
        sandbox.close()


@pytest.fixture
def sandbox(request, opened):
    kind = getattr(request, "param", "landlock")
    if kind not in opened:
        opened[kind] = make(kind, filter(None, [rust_root()]))
    opened[kind].begin({})
    return opened[kind]


def under(kinds):
    quick = ("landlock", "basic")
    values = [kind if kind in quick else pytest.param(kind, marks=slow) for kind in kinds]
    return pytest.mark.parametrize("sandbox", values, indirect=True)


def python(code, seconds=10, memory=MEMORY, **options):
    return Command([PYTHON, "-I", "-S", "-c", f"import os, sys, time\n{code}"], seconds, memory, **options)


def printed(sandbox, code, **options):
    finished = sandbox.run(python(code, **options))
    assert finished.succeeded, finished
    return finished.stdout.decode().strip()


def succeeding(sandbox, statements, **options):
    """Those of the statements that raise no OSError."""
    code = f"""
import _socket, resource
for statement in {statements!r}:
    try:
        exec(statement)
        print(statement)
    except (OSError, ValueError):
        pass"""
    return printed(sandbox, code, **options).splitlines()


def holders(word):
    """The processes with this word on their command line."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if word.encode() in path.read_bytes():
                found.append(int(path.parent.name))
    return found


def until(condition):
    deadline = time.monotonic() + 20
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


@under(KINDS)
def test_a_command_gets_its_files_input_and_environment_and_nothing_else(sandbox):
    sandbox.begin({"a/b.txt": b"text"})
    code = "print(open('a/b.txt').read(), input(), os.getcwd(), *sorted(os.environ)); sys.exit('bad')"
    finished = sandbox.run(python(code, stdin=b"line", environment={"LC_ALL": "C"}))
    assert finished[:4] == (EXITED, 1, f"text line {sandbox.folder} HOME LC_ALL TMPDIR\n".encode(), b"bad\n")
    assert printed(sandbox, "print([n for n in range(3, 200) if os.path.exists(f'/proc/self/fd/{n}')])") == "[]"


@under(CONFINED)
@pytest.mark.parametrize("processes", [1, 4])
def test_nothing_outside_the_folder_is_in_reach(sandbox, tmp_path, processes):
    secret = tmp_path / "secret"
    secret.write_text("secret")
    secret.chmod(0o644)
    harmless = [
        "open('mine', 'w')",
        "open('/dev/null', 'w')",
        "open('/proc/self/maps').read()",
        "os.kill(os.getpid(), 0)",
    ]
    denied = [
        f"open('{secret}')",
        f"open('{secret}', 'a')",
        f"os.open('{secret}', os.O_RDONLY | os.O_TRUNC)",
        f"os.truncate('{secret}', 0)",
        f"os.unlink('{secret}')",
        f"os.link('{secret}', 'link')",
        f"os.symlink('{secret}', 'link')",
        f"os.listdir('{tmp_path}')",
        "open('../beside', 'w')",
        "os.mkfifo('fifo')",
        f"open('/proc/{os.getpid()}/environ').read()",
        f"open('/proc/{os.getpid()}/cmdline').read()",
        f"open(f'/proc/{{os.getppid()}}/root{secret}')",
        "open(f'/proc/{os.getppid()}/cwd/outside')",
        "open(f'/proc/{os.getppid()}/mem', 'r+b')",
        "open(f'/proc/{os.getppid()}/fd/3')",
        "open(f'/proc/{os.getppid()}/fd/4', 'w')",
        "_socket.socket()",
        "_socket.socket(_socket.AF_UNIX)",
        "os.kill(os.getppid(), 0)",
        "os.setsid()",
        "os.setpgid(0, 0)",
        "resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))",
    ]
    assert succeeding(sandbox, harmless + denied, processes=processes) == harmless
    sandbox.run(python(f"os.chmod('{secret}', 0o777)", processes=processes))
    assert (secret.read_text(), secret.stat().st_mode & 0o777) == ("secret", 0o644)


@under(CONFINED)
def test_one_process_may_start_threads_and_no_process(sandbox):
    thread = "import _thread; _thread.start_new_thread(int, ())"
    starts = ["os.fork() or os._exit(0)", "os.posix_spawn('/usr/bin/true', ['true'], {})"]
    assert succeeding(sandbox, [thread, *starts]) == [thread]
    assert succeeding(sandbox, starts, processes=4) == starts


@under(MECHANISMS)
def test_no_process_outlives_its_command(sandbox):
    code = "pid = os.fork()\nif pid: print(pid)\nelse: time.sleep(30)"
    pid = printed(sandbox, code, processes=2)
    assert printed(sandbox, f"print(os.path.exists('/proc/{pid}'))") == "False"


@slow
@pytest.mark.parametrize("victim", ["scorer", "server", "both"])
def test_no_process_outlives_a_killed_scorer_or_server(tmp_path, victim):
    word = os.urandom(8).hex()
    script = tmp_path / "scorer.py"
    script.write_text(f"""
from infilling_eval._sandbox.client import CommandSandbox
from infilling_eval._sandbox.protocol import Command
sandbox = CommandSandbox("strict", {READABLE!r})
sandbox.service({python(f"print(input(), flush=True); time.sleep(30)  # {word}")!r}).ask(b"")
print(sandbox._process.pid, flush=True)
sandbox.run({python(f"os.fork(); time.sleep(30)  # {word}", seconds=30, processes=2)!r})
""")
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, script], stdout=-1, stderr=-1, env=environment) as scorer:
        server = int(scorer.stdout.readline())
        until(lambda: len(holders(word)) == 3)
        for pid in {"scorer": [scorer.pid], "server": [server], "both": [server, scorer.pid]}[victim]:
            os.kill(pid, signal.SIGKILL)
        until(lambda: not holders(word))
        if victim == "server":
            assert b"SandboxError" in scorer.stderr.read()
    if victim == "scorer":
        until(lambda: not list(tmp_path.glob("fim-eval-*")))


@slow
@under(MECHANISMS)
def test_running_and_sleeping_are_charged_over_all_processes(sandbox):
    assert sandbox.run(python("time.sleep(30)", seconds=0.15)).outcome == TIMEOUT
    busy_child = "if os.fork(): os.wait()\nelse:\n  while True: pass"
    finished = sandbox.run(python(busy_child, seconds=0.15, processes=2))
    assert finished.outcome == TIMEOUT
    assert finished.seconds >= 0.1


@slow
def test_waiting_for_a_core_is_not_charged():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        sandboxes = [make("landlock") for _ in range(4)]
    finally:
        os.sched_setaffinity(0, cores)
    command = python("while time.process_time() < 0.15: pass", seconds=0.35)
    endings = []
    threads = [threading.Thread(target=lambda each=each: endings.append(each.run(command))) for each in sandboxes]
    for each in sandboxes:
        each.details()
    for thread in threads:
        thread.start()
    for thread, each in zip(threads, sandboxes, strict=True):
        thread.join()
        each.close()
    assert [ending.succeeded for ending in endings] == [True] * 4


@slow
@under(MECHANISMS)
def test_memory_counts_what_all_processes_use_and_not_what_they_reserve(sandbox):
    memory = 80 * 2**20
    assert printed(sandbox, "import mmap; print(len(mmap.mmap(-1, 2**36, mmap.MAP_PRIVATE, 0)))", memory=memory)
    at_once = sandbox.run(python("x = b'x' * 90 * 2**20; os._exit(0)", memory=memory))
    together = sandbox.run(python("os.fork(); x = b'x' * 45 * 2**20; time.sleep(30)", memory=memory, processes=2))
    for finished in (at_once, together):
        assert (finished.outcome, finished.detail) == (OVER_LIMIT, "the program passed the limit of 80 MiB of memory")


@slow
@under(["landlock", "basic"])
@pytest.mark.parametrize(
    ("code", "limit"),
    [
        ("for _ in range(6):\n  if not os.fork(): break\ntime.sleep(30)", "3 processes"),
        (
            "import _thread; _thread.stack_size(2**16)\n"
            "for _ in range(270): _thread.start_new_thread(time.sleep, (30,))\ntime.sleep(30)",
            "256 threads",
        ),
        ("for name in 'abc': open(name, 'w').truncate(100 * 2**20)", "256 MiB or 1000 files"),
        ("import _signal; _signal.signal(_signal.SIGXFSZ, 0); open('a', 'w').truncate(2**28)", "128 MiB for a file"),
    ],
    ids=["processes", "threads", "disk", "file"],
)
def test_a_broken_limit_is_named(sandbox, code, limit):
    finished = sandbox.run(python(code, processes=3))
    assert finished.outcome == OVER_LIMIT
    assert limit in finished.detail


@slow
@under(MECHANISMS)
@pytest.mark.parametrize("code", ENDLESS_TREES.values(), ids=ENDLESS_TREES)
def test_an_endless_tree_is_stopped_and_leaves_nothing_behind(sandbox, code):
    finished = sandbox.run(python(code))
    assert finished.outcome == OVER_LIMIT
    assert "1000 files in its folder, or of 64 levels" in finished.detail
    sandbox.begin({})
    assert printed(sandbox, "print(os.listdir())") == "[]"


@slow
@under(["landlock", "basic"])
def test_large_streams_do_not_block_and_the_end_is_kept(sandbox):
    data = bytes(range(256)) * 2**13
    assert sandbox.run(Command(["/usr/bin/cat"], 10, MEMORY, stdin=data)).stdout == data
    assert sandbox.run(Command(["/usr/bin/true"], 10, MEMORY, stdin=data)).succeeded
    flood = sandbox.run(python("for _ in range(20): sys.stdout.write('x' * 2**20)\nprint('end')"))
    assert (flood.succeeded, len(flood.stdout), flood.stdout[-5:]) == (True, OUTPUT_LIMIT, b"xend\n")


@under(MECHANISMS)
def test_begin_leaves_nothing_of_the_last_sample(sandbox):
    printed(sandbox, "os.makedirs('a/b'); open('a/b/c', 'w'); os.mkdir('closed', 0); os.chmod('.', 0o500)")
    sandbox.begin({"a": b"new"})
    assert printed(sandbox, "print(os.listdir(), oct(os.stat('.').st_mode))") == "['a'] 0o40700"
    with pytest.raises(SandboxError, match="outside the scratch folder"):
        sandbox.begin({"../a": b""})


@under(["basic"])
def test_the_server_follows_no_link(sandbox, tmp_path):
    (tmp_path / "kept").write_text("kept")
    printed(sandbox, f"os.symlink('{tmp_path}', 'a'); os.symlink('{tmp_path}/kept', 'b')")
    with pytest.raises(SandboxError, match="did not start"):
        sandbox.run(Command([f"{sandbox.folder}/b"], 1, MEMORY))
    sandbox.begin({"a/kept": b"new", "b": b"new"})
    printed(sandbox, f"import shutil; here = os.getcwd(); shutil.rmtree(here); os.symlink('{tmp_path}', here)")
    sandbox.begin({"kept": b"new"})
    assert (tmp_path / "kept").read_text() == "kept"
    assert not os.access(tmp_path / "kept", os.X_OK)


@under(MECHANISMS)
def test_a_signal_that_a_program_sends_itself_is_its_own_ending(sandbox):
    for number in (signal.SIGKILL, signal.SIGABRT):
        assert sandbox.run(python(f"os.kill(os.getpid(), {number})"))[:2] == (EXITED, -number)


@slow
def test_a_program_that_suspends_itself_times_out(sandbox):
    assert sandbox.run(python(f"os.kill(os.getpid(), {signal.SIGTSTP})", seconds=0.15)).outcome == TIMEOUT


@contextlib.contextmanager
def signalling(folder, number, times):
    """Sends a signal to each of the first processes that name themselves by a file in the folder."""

    def send():
        seen = set()
        for _ in range(times):
            name = until(lambda: set(os.listdir(folder)) - seen).pop()
            seen.add(name)
            os.kill(int(name), number)

    thread = threading.Thread(target=send)
    thread.start()
    yield
    thread.join()


@slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP])
def test_a_signal_from_outside_is_no_verdict(sandbox, number):
    code = "assert not os.listdir(); os.mkdir(str(os.getpid())); time.sleep(0.25)"
    with signalling(sandbox.folder, number, times=1):
        assert sandbox.run(python(code, seconds=0.6)).succeeded


@slow
def test_a_command_that_keeps_being_killed_gets_no_verdict(sandbox):
    with signalling(sandbox.folder, signal.SIGKILL, times=4), pytest.raises(SandboxError, match="from outside"):
        sandbox.run(python("os.mkdir(str(os.getpid())); time.sleep(30)"))


@slow
def test_a_full_disk_is_no_verdict(tmp_path):
    script = f"""
from infilling_eval._sandbox.client import CommandSandbox
from infilling_eval._sandbox.protocol import Command
sandbox = CommandSandbox("strict", {READABLE!r})
assert sandbox.run({python("sys.exit(3)")!r}).status == 3
sandbox.run({python("open('a', 'wb').write(bytes(2**22))")!r})
"""
    mounted = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs -o size=1m none "$TMPDIR" && exec "$@"', "sh"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"], env=environment).returncode:
        pytest.skip("a small disk cannot be mounted here")
    ran = subprocess.run([*mounted, sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert NoRoom.__name__ in ran.stderr.splitlines()[-1]


def test_basic_isolation_without_proc_keeps_time_by_the_clock(tmp_path):
    config = Config("basic", None, [], str(tmp_path), str(tmp_path), memory=0, package_paths=[])
    watch = CommandWatch(os.getpid(), python("", seconds=0.05), config, proc=str(tmp_path))
    assert until(lambda: watch.breach(0.0)).outcome == TIMEOUT


@under(["landlock", "basic"])
def test_addresses_are_the_same_in_each_run(sandbox):
    assert len({printed(sandbox, "print(id(None), id([]))") for _ in range(2)}) == 1


SERVICE = """
for line in sys.stdin:
    print(eval(line), flush=True)"""


@slow
@under(["landlock", "basic"])
def test_a_service_stays_warm_and_starts_again_after_a_failure(sandbox):
    service = sandbox.service(python(SERVICE, seconds=0.5))
    pid = service.ask(b"os.getpid()").stdout
    sandbox.begin({"a": b"shared"})
    assert service.ask(b"open('a').read()").stdout == b"shared"
    for _ in range(3):  # each request has the time anew
        assert service.ask(b"time.sleep(0.2) or os.getpid()").stdout == pid
    assert not service.ask(b"sys.exit(0)").succeeded
    assert service.ask(b"os.getpid()").stdout not in (pid, b"")
    assert service.ask(b"print('last', flush=True) or os._exit(0)").stdout == b"last"
    assert service.ask(b"1 + 1").stdout == b"2"


@slow
def test_a_service_has_a_deadline(sandbox):
    assert sandbox.service(python(SERVICE, seconds=0.15)).ask(b"time.sleep(30)").outcome == TIMEOUT


@under(CONFINED)
def test_a_service_is_confined_and_out_of_the_commands_reach(sandbox, tmp_path):
    service = sandbox.service(python(SERVICE))
    pid = int(service.ask(b"os.getpid()").stdout)
    reaches = [f"open('/proc/{pid}/{name}', 'r+b', 0)" for name in ("fd/0", "fd/1", "mem")] + [f"os.kill({pid}, 0)"]
    if "landlock" in sandbox.details():
        reaches += [f"open('/proc/{pid}/{name}', 'rb').read(1)" for name in ("environ", "cmdline", "maps")]
    assert succeeding(sandbox, reaches, processes=4) == []
    assert not service.ask(f"os.listdir('{tmp_path}')".encode()).succeeded


def build(sandbox, *arguments):
    if not os.path.exists(arguments[0]):
        pytest.skip(f"{arguments[0]} is not installed")
    return sandbox.run(Command(arguments, 30, MEMORY, {"PATH": "/usr/bin"}, processes=8))


@slow
@pytest.mark.parametrize(
    ("sandbox", "language"),
    [*((kind, "cpp") for kind in CONFINED), ("landlock", "rs"), ("landlock 1", "rs")],
    indirect=["sandbox"],
)
def test_a_compiler_builds_a_program_but_cannot_include_a_users_file(sandbox, tmp_path, language):
    compiler, source = {
        "cpp": ("/usr/bin/g++", '#include <stdio.h>\nint main() { puts(\n#include "PATH"\n); }'),
        "rs": (f"{rust_root()}/bin/rustc", 'fn main() { println!("{}", include_str!("PATH").trim_matches(\'"\')); }'),
    }[language]
    (tmp_path / "text").write_text('"secret"')
    sandbox.begin({f"a.{language}": source.replace("PATH", "text").encode(), "text": b'"hello"'})
    assert build(sandbox, compiler, f"a.{language}", "-o", "a").succeeded
    assert sandbox.run(Command([f"{sandbox.folder}/a"], 10, MEMORY)).stdout == b"hello\n"
    sandbox.begin({f"a.{language}": source.replace("PATH", f"{tmp_path}/text").encode()})
    refused = build(sandbox, compiler, f"a.{language}", "-o", "a")
    assert refused.status == 1
    assert re.search(b"Permission denied|No such file", refused.stderr)


@slow
def test_a_compiler_whose_child_is_killed_runs_again(sandbox):
    word = os.urandom(8).hex()
    sandbox.begin({f"{word}.cpp": b"#include <iostream>\nint main() {}"})
    killed = []

    def kill_the_child():
        children = until(lambda: set(holders(word)) & set(holders("cc1plus")))
        os.kill(children.pop(), signal.SIGKILL)
        killed.append(True)

    if not os.path.exists("/usr/bin/g++"):
        pytest.skip("/usr/bin/g++ is not installed")
    thread = threading.Thread(target=kill_the_child)
    thread.start()
    finished = build(sandbox, "/usr/bin/g++", "-fsyntax-only", f"{word}.cpp")
    thread.join()
    assert killed
    assert finished.succeeded


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize("may_fork", [False, True])
def test_the_filter_allows_listed_calls_only(machine, may_fork):
    code, arch = seccomp.command_filter(machine, may_fork=may_fork), seccomp.AUDIT_ARCH[machine]
    numbers = seccomp.command_numbers(machine)
    allowed = {number for number in [*range(600), 0x40000000] if decide(code, arch, number) == ALLOWED}
    assert numbers["execve"] in allowed
    assert allowed <= set(numbers.values()) - {numbers[name] for name in ("fchmod", "memfd_create", "io_uring_setup")}
    assert decide(code, arch, numbers["clone"], 0x3D0F00) == ALLOWED  # what pthread_create passes
    assert (decide(code, arch, numbers["clone"], 0x1200011) == ALLOWED) == may_fork  # what fork passes
    assert decide(code, arch, numbers["clone"], 0x10000011) != ALLOWED  # a new user namespace
    assert [decide(code, arch, numbers["kill"], pid) == ALLOWED for pid in (seccomp.OWN_PID, 2**32 - 1)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("machine", "header"), [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")]
)
def test_the_numbers_equal_the_kernels_headers(machine, header):
    path = Path("/usr/include", header)
    if not path.exists():
        pytest.skip("the kernel's headers are not installed")
    defined = {name: int(n) for name, n in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", path.read_text())}
    defined.setdefault("newfstatat", defined.get("fstatat"))
    assert seccomp.command_numbers(machine).items() <= defined.items()
