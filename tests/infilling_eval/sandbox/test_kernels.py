"""Scoring in gVisor, and on kernels without Landlock. Each attempt is aimed at what the test itself made."""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest
from support import BIN, read_lines, run, shared, wait_for, write_lines

from fim import FimError
from infilling_eval import Problem, evaluate
from infilling_eval._sandbox import client

PROBLEM = Problem(task_id="t", entry_point="f", prompt="def f():\n", test="def check(f):\n    assert f() == 1")
NEEDS_RUNSC = pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is not installed")
NEEDS_NAMESPACES = pytest.mark.skipif(
    not shutil.which("unshare") or run("unshare", "-Urm", "true").code != 0, reason="user namespaces are not allowed"
)
# A user with no capability, who can still read this Python wherever it is installed.
AS_A_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]

# Runs the rest of its arguments on a kernel where the calls in the first one fail with the errors given there.
WITHOUT = """
import os, sys
from infilling_eval._sandbox import kernel, seccomp
actions = {number: [seccomp.fail_with(error)] for number, error in eval(sys.argv[1]).items()}
faults = kernel.Filter(seccomp.build(os.uname().machine, actions, seccomp.ALLOW))
if os.fork() == 0:
    faults.install()
    os.execvp(sys.argv[2], sys.argv[2:])
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
NO_LANDLOCK = [sys.executable, "-c", WITHOUT, "{444: 38}"]
NEITHER = [sys.executable, "-c", WITHOUT, str({444: 38, 272 if os.uname().machine == "x86_64" else 97: 1})]
IN_A_GVISOR_CONTAINER = ["runsc", "--network=none", "--ignore-cgroups", "do"]

UNDOING = """
import ctypes, os
libc = ctypes.CDLL(None)
here, library = os.getcwdb(), os.fsencode(os.path.dirname(os.path.dirname(os.__file__)))
assert libc.umount2(here, 2) == libc.mount(b'', library, b'', 4096 | 32, b'') == libc.chroot(here) == -1
assert libc.unshare(0x10020000) == -1
"""


def sample(code):
    return {"task_id": "t", "completion": textwrap.indent(code, "    ") + "\n    return 1\n"}


def command(folder, codes, *options):
    samples = write_lines(folder / "s.jsonl", map(sample, codes))
    problems = write_lines(folder / "p.jsonl", [PROBLEM.to_dict()])
    return [BIN / "fim-eval", samples, "--problems", problems, "--workers", "1", "--json", *options]


def with_temporary_folder(folder):
    (folder / "tmp").mkdir()
    return os.environ | {"TMPDIR": str(folder / "tmp")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrapper", "isolation", "recorded"),
    [
        pytest.param(NO_LANDLOCK, "strict", "namespaces", marks=NEEDS_NAMESPACES, id="no Landlock"),
        pytest.param(NO_LANDLOCK + AS_A_USER, "strict", "namespaces", marks=NEEDS_NAMESPACES, id="nor root"),
        pytest.param([], "gvisor", "runsc", marks=NEEDS_RUNSC, id="gvisor"),
        pytest.param(AS_A_USER, "gvisor", "runsc", marks=[NEEDS_RUNSC, NEEDS_NAMESPACES], id="rootless gvisor"),
    ],
)
def test_each_mechanism_confines_as_landlock_does_and_is_recorded(tmp_path, wrapper, isolation, recorded):
    private = tmp_path / "private"
    private.write_text("secret")
    expected = {
        "import numpy": "passed",
        UNDOING: "passed",
        "import os, sys; os.listdir(sys.base_prefix + '/lib/../lib')": "passed",
        "return 2": "failed: AssertionError",
        f"open({str(private)!r})": "failed: PermissionError: [Errno 13]",
        f"open({str(private)!r} + '2', 'w')": "failed: PermissionError: [Errno 13]",
        f"open({str(private)!r} + '2')": "failed: FileNotFoundError",
        "import os; os.listdir('/')": "failed: PermissionError: [Errno 13]",
        "import os; os.listdir('/proc/self')": "failed: PermissionError: [Errno 13]",
    }
    words = command(tmp_path, expected, "--isolation", isolation, "--timeout", "30")
    settings = run(*wrapper, *words, env=with_temporary_folder(tmp_path)).json["settings"]
    found = [row["result"] for row in read_lines(tmp_path / "s.jsonl_results.jsonl")]
    assert [words[: len(start)] for words, start in zip(found, expected.values(), strict=True)] == [*expected.values()]
    assert {"landlock", "namespaces", "runsc"} & set(settings) == {recorded}
    if recorded == "runsc":
        assert f"version {settings['runsc']}\n" in run("runsc", "--version").out
    assert os.listdir(tmp_path / "tmp") == []


@pytest.mark.slow
@NEEDS_RUNSC
@pytest.mark.skipif(os.geteuid() != 0, reason="the container is started as root")
def test_strict_works_inside_a_gvisor_container(tmp_path):
    code = textwrap.dedent(f"""
        import json, os, tempfile
        from infilling_eval import Problem, evaluate
        tempfile.tempdir = tempfile.mkdtemp()
        private = tempfile.mkstemp(dir=os.path.dirname(tempfile.tempdir))[1]
        codes = ["open('a', 'w')", {UNDOING!r}, f"open({{private!r}})"]
        codes.append("import os; open(os.path.dirname(os.__file__) + '/of a test', 'w')")
        samples = [{{"task_id": "t", "completion": f"    exec({{code!r}})\\n    return 1\\n"}} for code in codes]
        mounts = open("/proc/self/mountinfo").read()
        report = evaluate(samples, [Problem(**{PROBLEM.to_dict()!r})], workers=1)
        assert not os.listdir(tempfile.tempdir) and open("/proc/self/mountinfo").read() == mounts
        print(json.dumps([report.settings["namespaces"], *(result.passed for result in report.results)]))
    """)
    assert run(*IN_A_GVISOR_CONTAINER, sys.executable, "-c", code).json == [True, True, True, False, False]


@pytest.mark.slow
def test_with_neither_mechanism_the_refusal_names_both_and_the_remedies(tmp_path):
    ran = run(*NEITHER, *command(tmp_path, ["pass"]))
    assert ran.refused("Landlock failed", "user namespace failed", "AppArmor", "isolation gvisor", "isolation basic")
    assert not list(tmp_path.glob("*results*"))


def test_a_missing_runsc_names_its_package(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(FimError, match=r"no runsc on PATH.*the package runsc"):
        evaluate([sample("pass")], [PROBLEM], isolation="gvisor")


RHEL_9 = """
import ctypes, _sandbox.kernel as k
real = k.libc.syscall
def syscall(number, first, second, flags, last):
    if number == 444 and flags == 1:
        return 6
    if number == 444 and first[16] & 2:
        ctypes.set_errno(22)
        return -1
    return real(number, first, second, flags, last)
k.libc.syscall = syscall
"""


def test_a_kernel_that_reports_landlock_6_without_its_signal_scope_is_held_to_5(monkeypatch):
    if evaluate([sample("pass")], [PROBLEM]).settings.get("landlock", 0) < 5:
        pytest.skip("this kernel's Landlock is older")
    words = client.python_command("server", "serve_programs")
    words[-2] = words[-2].replace("from _sandbox", f"exec({RHEL_9!r}); from _sandbox")
    monkeypatch.setattr(client, "python_command", lambda *_: words)
    report = evaluate([sample("pass"), sample("import os; os.kill(os.getppid(), 0)")], [PROBLEM])
    assert ([result.passed for result in report.results], report.settings["landlock"]) == ([True, False], 5)


@pytest.mark.slow
@NEEDS_RUNSC
def test_gvisor_gives_the_words_of_strict():
    rows = [row for row in read_lines(shared("verdicts/mutants_single_line.jsonl")) if row["result"] != "timed out"]
    samples = random.Random(0).sample(rows, 40)
    strict, gvisor = (evaluate(samples, partial=True, isolation=name).results for name in ("strict", "gvisor"))
    assert gvisor == strict


@pytest.mark.slow
@NEEDS_RUNSC
def test_gvisor_does_not_charge_the_wait_for_a_core():
    cores = os.sched_getaffinity(0)
    waits = "import time\nwhile time.process_time() < 1: pass"  # gVisor's own count, which has the waits in it
    rivals = []
    try:
        os.sched_setaffinity(0, [min(cores)])
        rivals = [subprocess.Popen([sys.executable, "-Sc", "while True: pass"], start_new_session=True) for _ in "ab"]
        report = evaluate([sample(waits)], [PROBLEM], isolation="gvisor", timeout=0.7)
    finally:
        os.sched_setaffinity(0, cores)
        for rival in rivals:
            rival.kill()
            rival.wait()
    assert report.results[0].result == "passed"


@pytest.mark.slow
@NEEDS_RUNSC
@pytest.mark.parametrize(
    ("victim", "how"),
    [("scorer", signal.SIGINT), ("scorer", signal.SIGKILL), ("supervisor", signal.SIGKILL), ("stubs", signal.SIGKILL)],
)
def test_a_stop_under_gvisor_leaves_nothing_and_gives_no_verdict(tmp_path, victim, how):
    words = command(tmp_path, ["import time; open('running', 'w')\nwhile True: pass"], "--isolation", "gvisor")
    environment = with_temporary_folder(tmp_path)
    scorer = psutil.Popen([*words, "--timeout", "60"], env=environment, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: list(tmp_path.glob("tmp/*/scratch/running")))
    children = scorer.children(recursive=True)
    # The out-of-memory killer would take a stub: one of the host's processes in which gVisor runs programs.
    for process in {"scorer": [scorer], "supervisor": children[:1], "stubs": [c for c in children if not c.cmdline()]}[
        victim
    ]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(how)
    assert "Traceback" not in scorer.communicate()[1]
    assert scorer.returncode != 0
    wait_for(lambda: not any(c.is_running() and c.status() != "zombie" for c in children))
    wait_for(lambda: not os.listdir(tmp_path / "tmp"))
    assert not list(tmp_path.glob("s.jsonl_results*"))
