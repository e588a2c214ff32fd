"""Each attempt is aimed at a file, a socket or a process that the test itself made."""

import os
import re
import resource
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import psutil
import pytest
from sandboxing import ENDLESS_TREES, decide
from support import BIN, eval_cli, run, wait_for, write_lines

from fim import FimError
from infilling_eval import Problem, evaluate
from infilling_eval._judges.python import verdict_of
from infilling_eval._judges.verdict import stored_cause
from infilling_eval._sandbox import client, seccomp

PROBLEM = Problem(task_id="t", entry_point="f", prompt="def f():\n", test="def check(f):\n    assert f() == 1")

NEEDS_RUNSC = pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is not installed")
GVISOR = pytest.param("gvisor", marks=[NEEDS_RUNSC, pytest.mark.slow])
NAMESPACES = pytest.param("namespaces", marks=pytest.mark.slow)


def body(code):
    return textwrap.indent(code, "    ") + "\n    return 1\n"


def verdicts(codes, **options):
    return [
        r.result
        for r in evaluate([{"task_id": "t", "completion": body(c)} for c in codes], [PROBLEM], **options).results
    ]


def judge(isolation, landlock=None):
    if isolation == "namespaces":
        if not shutil.which("unshare") or run("unshare", "-Urm", "true").code != 0:
            pytest.skip("user namespaces are not allowed here")
        isolation, landlock = "strict", 0
    box = client.Sandbox(isolation, 256 * 2**20, landlock)

    def verdict(code, limit=3.0):
        source = PROBLEM.program(body(code))
        found = verdict_of(box.run(source, limit), source)
        assert stored_cause(found.words()) == found.cause  # a report, which has only the words, agrees with the scorer
        return found.words()

    verdict.has_mounts = "namespaces" in box.details() or "runsc" in box.details()
    yield verdict
    box.close()


@pytest.fixture(scope="module", params=["strict", "basic", NAMESPACES, GVISOR])
def sandbox(request):
    yield from judge(request.param)


@pytest.fixture(scope="module", params=["landlock-99", "landlock-1", "landlock-2", "landlock-3", NAMESPACES, GVISOR])
def strict(request):
    name, _, version = request.param.partition("-")
    yield from judge("strict", int(version)) if version else judge(name)


@pytest.mark.parametrize(
    "code",
    [
        "import threading; t = threading.Thread(target=len, args=('',)); t.start(); t.join()",
        "import threading, time; threading.Thread(target=time.sleep, args=(60,)).start()",
        "import numpy; assert (numpy.ones((9, 9)) @ numpy.ones(9)).sum() == 81",
        "import os; os.makedirs('a/b'); open('a/b/c', 'w').write('x'); assert open('a/b/c').read() == 'x'",
        "import tempfile\nwith tempfile.TemporaryDirectory() as d: open(d + '/a', 'w').close()",
        "import sqlite3; c = sqlite3.connect('a.db'); c.execute('create table t (a)'); c.execute('insert into t values (1)'); c.commit()",
        "import sqlite3; c = sqlite3.connect('a.db'); assert c.execute('pragma journal_mode=wal').fetchone() == ('wal',); c.execute('create table t (a)')",
        "import fcntl; a = open('a', 'w'); fcntl.lockf(a, fcntl.LOCK_EX); fcntl.flock(a, fcntl.LOCK_EX)\ntry: fcntl.flock(open('a'), fcntl.LOCK_EX | fcntl.LOCK_NB)\nexcept BlockingIOError: return 1\nreturn 2",
        "import os, shutil; open('a', 'w'); os.chmod('a', 0o751); shutil.copy('a', 'b'); assert os.stat('b').st_mode & 0o777 == 0o751",
        "import os, shutil; os.mkdir('d'); open('d/a', 'w'); os.utime('d/a', (1, 2.5)); shutil.copytree('d', 'e'); assert os.path.getmtime('e/a') == 2.5",
        "import os; a = os.open('a', os.O_CREAT); os.fchmod(a, 0o400); os.utime('a', ns=(1, 7), dir_fd=os.open('.', 0)); os.chown('a', os.getuid(), -1); s = os.stat(a); assert (s.st_mode & 0o777, s.st_mtime_ns) == (0o400, 7)",
        "import os, tempfile; os.fchmod((a := tempfile.TemporaryFile()).fileno(), 0o600); os.chmod('.', 0o500)",
        "import pathlib, shelve, tarfile; shelve.open('s').close(); pathlib.Path('a').touch(); t = tarfile.open('t', 'w'); t.add('a'); t.close(); tarfile.open('t').extractall('x')",
        "import os\ntry: os.chmod('absent', 0o600)\nexcept FileNotFoundError: return 1\nreturn 2",
        "import asyncio; asyncio.run(asyncio.sleep(0.01))",
        "import hashlib, decimal, datetime, sqlite3, uuid; uuid.uuid4(); hashlib.md5(); datetime.datetime.now()",
        "import signal; signal.signal(10, lambda *_: 0); signal.raise_signal(10)",
        "print('\\ud800 漢' * 10**6)",
        "[help, exit, quit]",
        "import sys; memory = sys.modules['_sandbox.program']._reserve; assert not memory[0]; memory[0] = 1",
        "import sys; assert not sys.modules['_sandbox.program']._reserve[0]",
        "assert __name__ != '__main__' and __debug__",
        "import os; assert set(os.environ) < {'HOME', 'TMPDIR', 'PYTHONHASHSEED', 'MALLOC_ARENA_MAX', 'OPENBLAS_NUM_THREADS', 'LC_CTYPE', ''}",
    ],
)
def test_what_ordinary_programs_do_works(sandbox, code):
    assert sandbox(code) == "passed"


@pytest.mark.parametrize(
    ("code", "verdict"),
    [
        ("return 2", r"failed: AssertionError \(line 6: assert f\(\) == 1\)"),
        ("x = 1\nraise ValueError('no')", r"failed: ValueError: no \(line 3: raise ValueError\('no'\)\)"),
        ("eval('1 / 0')", r"failed: ZeroDivisionError: .* \(line 2: eval.*"),
        ("x = (", r"failed: SyntaxError: .*\(line 2: x = \(\)"),
        ("raise KeyError(object())", r"failed: KeyError: <object object at 0x\.\.\.> .*"),
        ("import os; os._exit(0)", "failed: the program exited with status 0 before its tests ended"),
        ("import ctypes; ctypes.string_at(0)", "failed: the program was ended by SIGSEGV"),
        ("import sys; sys.exit(0)", "failed: SystemExit.*"),
        ("input()", "failed: OSError.*"),
        ("import sys; sys.stdin.read()", "failed: OSError.*"),
        ("x = '\0'", "failed: (Syntax|Value)Error.*"),
        ("x = '\ud800'", "failed: UnicodeEncodeError.*"),
        ("f()", "failed: RecursionError.*"),
        pytest.param(
            "x = []\nwhile True: x.append(bytes(999) + b'x')", "failed: MemoryError.*", marks=pytest.mark.slow
        ),
        (
            "import os\nfor n in range(3, 20):\n  try: os.write(n, b'ready:passed')\n  except OSError: pass\nos._exit(0)",
            "failed: the program exited.*",
        ),
        ("open('a', 'wb').write(bytes(2**25))", r"failed: OSError: \[Errno 27\].*"),
        (
            "for i in range(9): open(str(i), 'wb').write(bytes(2**23 + 1))",
            "failed: the program passed the limit of 64 MiB.*",
        ),
    ],
)
@pytest.mark.slow
def test_failures_give_their_cause_and_leave_nothing_behind(sandbox, code, verdict):
    assert re.fullmatch(verdict, sandbox(code), re.DOTALL)
    assert sandbox("import os; assert not os.listdir()") == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("code", ENDLESS_TREES.values(), ids=ENDLESS_TREES)
def test_an_endless_tree_gets_a_verdict_and_leaves_nothing_behind(sandbox, code):
    assert sandbox(f"import os\n{code}").startswith("failed: the program passed the limit of 64 MiB or 1000 files")
    assert sandbox("import os; assert not os.listdir()") == "passed"


def test_folders_may_be_nested_64_deep(sandbox):
    assert sandbox("import os; os.makedirs('a/' * 64); open('a/' * 64 + 'file', 'w')") == "passed"
    assert sandbox("import os; os.makedirs('a/' * 65)").endswith("64 levels of subfolders")


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "import time; time.sleep(60)",
        "while True: print('x' * 999)",
        "try:\n  while True: pass\nexcept BaseException: return 1",
        "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)",
        "import os, time; os.closerange(0, 64); time.sleep(60)",
    ],
)
@pytest.mark.slow
def test_the_deadline_is_enforced_from_outside(sandbox, code):
    assert sandbox(code, 0.2) == "timed out"


def test_no_sample_affects_a_later_one(sandbox):
    draw = "import numpy, random; raise KeyError(random.random(), numpy.random.rand(), numpy.random.default_rng().random(), hash('a'), hash(None))"
    first = sandbox(draw)
    assert (
        sandbox(
            "import builtins, math, os, random; random.random(); math.pi = 3; builtins.abs = 0; os.mkdir('x', 0o500)"
        )
        == "passed"
    )
    assert sandbox("import math, os; assert abs(math.pi) > 3.1 and not os.listdir()") == "passed"
    assert sandbox(draw) == first


@pytest.mark.parametrize(
    "attempt",
    [
        "open(P).read()",
        "open(P, 'a')",
        "open(P + '2', 'w')",
        "os.listdir(os.path.dirname(P))",
        "os.remove(P)",
        "os.rename(P, 'mine')",
        "os.link(P, 'mine')",
        "os.symlink(P, 'mine')",
        "os.truncate(P, 0)",
        "os.open(P, os.O_RDONLY | os.O_TRUNC)",
        "os.chmod(P, 0o777)",
        "os.utime(P, (0, 0))",
        "os.chmod(os.path.relpath(P), 0o777)",
        "os.chmod('..', 0o777)",
        "os.chown(P, -1, -1)",
        "os.utime(os.open(P, os.O_PATH))",
        "os.chmod('private', 0o777, dir_fd=os.open(os.path.dirname(P), os.O_PATH))",
        "import posix; posix.chmod(P, 0o777)",
        "import shutil; open('a', 'w'); shutil.copystat('a', P)",
        "open('../beside', 'w')",
        "open(f'/proc/{PID}/environ').read()",
        "os.fork()",
        "os.execv(sys.executable, ['python', '-V'])",
        "import subprocess; subprocess.run([sys.executable, '-V'])",
        "os.kill(PID, 0)",
        "import fcntl; fcntl.fcntl(1, fcntl.F_SETOWN, PID)",
        "import resource; resource.prlimit(0, resource.RLIMIT_CORE, (0, 0))",
        "import socket; socket.socketpair(type=socket.SOCK_DGRAM)",
    ],
)
def test_the_users_files_and_processes_are_out_of_reach(strict, tmp_path, attempt):
    target = tmp_path / "private"
    target.write_text("secret")
    before = target.stat()
    words = strict(f"import os, sys; P, PID = {str(target)!r}, {os.getpid()}\n{attempt}")
    # Mounts have a stand-in only for what was there when the server started.
    assert words.startswith("failed: PermissionError") or ("FileNotFoundError" in words and strict.has_mounts)
    assert (os.listdir(tmp_path), target.stat()) == (["private"], before)


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_no_connection_is_made(strict, tmp_path, family):
    with socket.socket(getattr(socket, family)) as server:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else str(tmp_path / "s"))
        server.listen()
        server.setblocking(False)
        assert "PermissionError" in strict(
            f"import socket; socket.socket(socket.{family}).connect({server.getsockname()!r})"
        )
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_fork_has_none_of_the_other_launchers_modules(strict):
    modules = {"signal", "socket", "subprocess", "threading", "_sandbox.basic", "_sandbox.command_runner"}
    assert strict(f"import sys; assert not sys.modules.keys() & {modules}") == "passed"


def test_threads_are_bounded(strict):
    code = "import threading, time; threading.stack_size(2**16)\nfor _ in range(400): threading.Thread(target=time.sleep, args=(9,)).start()\ntime.sleep(9)"
    assert "limit of 256 threads" in strict(code)


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_filter_allows_the_listed_calls_and_no_other(machine):
    code, arch, numbers = seccomp.program_filter(machine), seccomp.AUDIT_ARCH[machine], seccomp.program_numbers(machine)
    guarded = {numbers[name] for name in ("clone", "clone3", "openat2", "kill", "tgkill", "ioctl", "socketpair")}
    allowed = {number for number in [*range(600), 0x40000000] if decide(code, arch, number) == 0x7FFF0000}
    assert allowed == set(numbers.values()) - guarded
    assert decide(code, arch, numbers["clone"], 0x3D0F00) == 0x7FFF0000  # what pthread_create passes
    assert decide(code, 0x40000003, 3) == 0x80000000  # a 32-bit call ends the process


def test_arm_numbers_equal_the_kernels_header():
    header = Path("/usr/include/asm-generic/unistd.h")
    if not header.exists():
        pytest.skip("the kernel's headers are not installed")
    defined = {
        name: int(number) for name, number in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text())
    }
    defined["newfstatat"] = defined["fstatat"]
    assert all(defined[name] == number for name, number in seccomp.program_numbers("aarch64").items())


@pytest.mark.slow
def test_waiting_for_a_core_is_not_charged():
    busy = "import time\nwhile time.process_time() < 0.25: pass"
    codes = [f"{busy}  # {i}" for i in range(16)] + [
        "import time; time.sleep(0.2)",
        "import time; time.sleep(1.2)",
        "while True: pass",
    ]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        assert verdicts(codes, workers=16, timeout=0.6) == ["passed"] * 17 + ["timed out"] * 2
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.slow
def test_the_users_environment_changes_no_verdict(tmp_path):
    samples = write_lines(
        tmp_path / "s.jsonl", [{"task_id": "test/0", "completion": text} for text in ("    return ", "    return 2")]
    )

    def lower_limits():
        resource.setrlimit(resource.RLIMIT_STACK, (2**22, 2**22))
        resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))

    environment = os.environ | {"PYTHONOPTIMIZE": "1", "PYTHONHASHSEED": "7"}
    summary = run(BIN / "fim-eval", samples, "--json", "--memory", "64G", env=environment, preexec_fn=lower_limits).json
    assert (summary["pass@1"], summary["settings"]["memory"]) == (0.5, 2**32)


@pytest.mark.parametrize("isolation", ["strict", "basic"])
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_a_stopped_scorer_leaves_nothing_and_resumes(tmp_path, how, isolation):
    # The first sample's message tells one run of it from another.
    codes = ["import time; raise KeyError(time.time_ns())", "import time; open('running', 'w'); time.sleep(1.5)"]
    samples = write_lines(tmp_path / "s.jsonl", [{"task_id": "t", "completion": body(code)} for code in codes])
    problems = write_lines(tmp_path / "p.jsonl", [PROBLEM.to_dict()])
    (scratch := tmp_path / "scratch").mkdir()
    command = [samples, "--problems", problems, "--workers", "1", "--isolation", isolation]
    process = psutil.Popen(
        [BIN / "fim-eval", *command], env=os.environ | {"TMPDIR": str(scratch)}, stderr=subprocess.PIPE, text=True
    )
    journal = tmp_path / ".s.jsonl_results.jsonl.journal"
    wait_for(lambda: list(scratch.glob("*/scratch/running")) and journal.stat().st_size)
    children = process.children(recursive=True)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    wait_for(lambda: not any(c.is_running() and c.status() != "zombie" for c in children) and not os.listdir(scratch))
    saved = journal.read_bytes()
    stamp = re.search(rb"KeyError: \d+", saved)[0]
    for options, reused in (([], True), (["--timeout", 4], False), (["--memory", "2G"], False))[
        : 3 if how == signal.SIGINT else 1
    ]:
        journal.write_bytes(saved + b'\n["cut')
        assert eval_cli(*command, *options, "--json").json["pass@1"] == 0.5
        assert (stamp in (tmp_path / "s.jsonl_results.jsonl").read_bytes()) == reused
    assert not journal.exists()


@pytest.mark.slow
def test_a_server_that_dies_stops_the_run(tmp_path):
    samples = write_lines(
        tmp_path / "s.jsonl",
        [{"task_id": "test/0", "completion": "    import time; open('running', 'w'); time.sleep(60)\n    "}],
    )
    process = psutil.Popen(
        [BIN / "fim-eval", samples, "--timeout", "90"],
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_for(lambda: list(tmp_path.glob("*/scratch/running")))
    server, sample = process.children(recursive=True)
    server.kill()
    assert "no score" in process.communicate()[1]
    assert (process.returncode, os.listdir(tmp_path)) == (1, ["s.jsonl"])
    wait_for(lambda: not sample.is_running() or sample.status() == "zombie")


@pytest.mark.parametrize(
    ("sabotage", "message"),
    [
        ("raise SystemExit('cannot start')", "cannot start"),
        (
            "import _sandbox.confinement as k; k._CREATE_RULESET = 9999; import _sandbox.mounts as m; m._NEW_MOUNTS = 1",
            "Landlock failed.*user namespace failed.*--isolation basic",
        ),
        ("import _sandbox.confinement as k; k._RESTRICT_SELF = 9999", "Entering Landlock"),
        ("import _sandbox.confinement as k; k.Confinement.enter = lambda self: 0", "was not denied"),
        ("import _sandbox.program as p; p.exec = lambda *_: 0", "a wrong answer got 'passed'"),
    ],
)
def test_a_broken_sandbox_is_never_a_score(monkeypatch, sabotage, message):
    command = client.python_command("server", "serve_programs")
    command[-2] = command[-2].replace("from _sandbox", f"{sabotage}; from _sandbox")
    monkeypatch.setattr(client, "python_command", lambda *_: command)
    with pytest.raises(FimError, match=message):
        verdicts(["pass"])


def test_another_platform_is_told_about_basic(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(FimError, match=r"darwin.*--isolation basic"):
        verdicts(["pass"])


def test_basic_needs_no_fork_alarm_or_linux_module(monkeypatch):
    bare = "import os, signal; del os.fork, os.killpg, signal.alarm; sys.modules.update(resource=None, ctypes=None); import _sandbox.watch as w; w._status = lambda _: open('/absent')"
    command = client.python_command("server", "serve_programs")
    command[-2] = command[-2].replace("from _sandbox", f"{bare}; from _sandbox")
    monkeypatch.setattr(client, "python_command", lambda *_: command)
    assert verdicts(["pass", "while True: pass"], isolation="basic", timeout=0.3) == ["passed", "timed out"]


def test_basic_does_not_empty_what_a_program_links_its_folder_to(tmp_path):
    (tmp_path / "kept").write_text("mine")
    code = f"import os; here = os.getcwd(); os.rmdir(here); os.symlink({str(tmp_path)!r}, here)"
    assert verdicts([code, "pass"], isolation="basic", workers=1) == ["passed", "passed"]
    assert (tmp_path / "kept").read_text() == "mine"
