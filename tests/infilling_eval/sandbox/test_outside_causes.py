"""A signal from outside, a full disk or the scorer's own surroundings are never a sample's failure."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import textwrap

import psutil
import pytest
from support import BIN, run, wait_for, write_lines

from fim import FimError
from infilling_eval import Problem, evaluate
from infilling_eval._judges.python import Pool
from infilling_eval._sandbox.client import Sandbox, SandboxError

PROBLEM = Problem(task_id="t", entry_point="f", prompt="def f():\n", test="def check(f):\n    assert f() == 1")
BOTH = pytest.mark.parametrize("isolation", ["strict", "basic"])
STOPS = [signal.SIGTERM, signal.SIGKILL, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1]

# Each is right, and stays under way while there is a file named `running`.
WAITS = "import os, time; open('running', 'w')\nwhile os.path.exists('running'): time.sleep(0.01)"
CATCHES = f"try:\n{textwrap.indent(WAITS, '  ')}\nexcept BaseException: return 2"
HANDLES = f"import signal, sys; signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))\n{WAITS}"


def sample(code):
    return {"task_id": "t", "completion": textwrap.indent(code, "    ") + "\n    return 1\n"}


def verdicts(codes, **options):
    return [result.result for result in evaluate(map(sample, codes), [PROBLEM], workers=1, **options).results]


def command(folder, codes, *options):
    samples = write_lines(folder / "s.jsonl", map(sample, codes))
    problems = write_lines(folder / "p.jsonl", [PROBLEM.to_dict()])
    return [BIN / "fim-eval", samples, "--problems", problems, "--workers", "1", "--json", *options]


class Scorer:
    """The command, on samples that wait until they are let go."""

    def __init__(self, folder, codes, isolation, timeout="30"):
        self.temporary = folder / "tmp"
        self.temporary.mkdir(exist_ok=True)
        self.process = psutil.Popen(
            command(folder, codes, "--isolation", isolation, "--timeout", timeout),
            env=os.environ | {"TMPDIR": str(self.temporary)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def flags(self):
        with contextlib.suppress(FileNotFoundError):
            return list(self.temporary.glob("*/scratch/running"))
        return []

    def next_sample(self, after=None):
        """Its process, or None once the scorer has ended."""
        if after:
            wait_for(lambda: not after.is_running())

        def running():
            return self.flags() and self.process.children(recursive=True)[1:]

        found = wait_for(lambda: self.process.poll() is not None or running())
        return None if found is True else found[0]

    def finish(self):
        def let_go():
            for flag in self.flags():
                flag.unlink(missing_ok=True)
            return self.process.poll() is not None

        wait_for(let_go)
        return self.process.communicate()


@pytest.mark.slow
@BOTH
def test_a_signal_to_a_sample_alone_changes_no_verdict(tmp_path, isolation):
    cases = [(WAITS, how) for how in [*STOPS, signal.SIGABRT]] + [(CATCHES, signal.SIGINT), (HANDLES, signal.SIGTERM)]
    scorer = Scorer(tmp_path, [f"{code}  # {number}" for number, (code, _) in enumerate(cases)], isolation)
    second = None
    for _code, how in cases:
        first = scorer.next_sample(after=second)
        first.send_signal(how)
        second = scorer.next_sample(after=first)
        scorer.flags()[0].unlink()
    out, err = scorer.finish()
    assert (json.loads(out)["pass@1"], err) == (1, "")


@pytest.mark.slow
@BOTH
def test_a_sample_that_is_killed_every_time_gives_no_score(tmp_path, isolation):
    scorer = Scorer(tmp_path, [WAITS], isolation)
    victim = None
    while victim := scorer.next_sample(after=victim):
        with contextlib.suppress(psutil.NoSuchProcess):
            victim.kill()  # as the kernel does when memory runs out
    out, err = scorer.finish()
    assert (scorer.process.returncode, out) == (1, "")
    assert "SIGKILL from outside" in err
    assert not list(tmp_path.glob("*results*"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("isolation", "how", "order"),
    [("strict", how, -1) for how in STOPS]
    + [("strict", signal.SIGTERM, 1), ("basic", signal.SIGTERM, -1), ("basic", signal.SIGHUP, 1)],
)
def test_a_stop_of_every_process_is_not_in_the_resumed_run(tmp_path, isolation, how, order):
    scorer = Scorer(tmp_path, [CATCHES], isolation)
    victim = scorer.next_sample()
    for process in [scorer.process, victim.parent(), victim][::order]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(how)
        if process == victim and order == -1:
            scorer.next_sample(after=victim)  # the server has had its chance to take that for a verdict
    out, err = scorer.process.communicate()
    assert (out, "Traceback" in err) == ("", False)
    assert json.loads(Scorer(tmp_path, [CATCHES], isolation).finish()[0])["pass@1"] == 1


@pytest.mark.slow
def test_a_suspended_sample_does_not_time_out(tmp_path):
    scorer = Scorer(tmp_path, [WAITS], "strict", timeout="1")
    victim = scorer.next_sample()
    victim.suspend()
    scorer.next_sample(after=victim)
    assert json.loads(scorer.finish()[0])["pass@1"] == 1


@pytest.mark.parametrize("isolation", ["strict", pytest.param("basic", marks=pytest.mark.slow)])
def test_a_programs_own_signals_keep_their_meaning(isolation):
    ended = "failed: the program was ended by "
    expected = {f"os.kill(os.getpid(), {int(how)})": ended + how.name for how in STOPS if how != signal.SIGINT} | {
        "os.kill(os.getpid(), signal.SIGINT)": "failed: KeyboardInterrupt",
        "raise KeyboardInterrupt": "failed: KeyboardInterrupt",
        "signal.raise_signal(signal.SIGKILL)": ended + "SIGKILL",
        "import ctypes; ctypes.CDLL(None).kill(os.getpid(), 9)": ended + "SIGKILL",
        "os.abort()": ended + "SIGABRT",
        "signal.setitimer(0, 0.001); time.sleep(1)": ended + "SIGALRM",
        "raise OSError(28, 'No space left on device')": "failed: OSError: [Errno 28]",
        "signal.signal(15, lambda *_: 0); os.kill(os.getpid(), 15)": "passed",
        "import _thread, threading\ntry: threading.Thread(target=_thread.interrupt_main).start(); [time.sleep(0.01) for _ in range(900)]\nexcept KeyboardInterrupt: pass": "passed",
    }
    found = verdicts([f"import os, signal, time\n{code}" for code in expected], isolation=isolation)
    assert [words[: len(start)] for words, start in zip(found, expected.values(), strict=True)] == [*expected.values()]


@pytest.fixture
def on_a_small_disk(tmp_path):
    """Runs a command with TMPDIR on a disk of its own, which only that command sees."""
    disk = tmp_path / "disk"
    disk.mkdir()

    def run_there(size, *words):
        script = f'mount -t tmpfs -o {size} tmpfs "$TMPDIR" && exec "$@"'
        return run("unshare", "-Urm", "sh", "-c", script, "sh", *words, env=os.environ | {"TMPDIR": str(disk)})

    if not shutil.which("unshare") or run_there("size=1m", "true").code != 0:
        pytest.skip("a small disk needs `unshare -Urm` and the right to mount a tmpfs in it")
    return run_there


BIG = "file.write(bytes(4 * 2**20))"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("isolation", "size", "code"),
    [
        ("strict", "size=1m", f"with open('a', 'wb') as file: {BIG}"),
        ("basic", "size=1m", f"try:\n  with open('a', 'wb') as file: {BIG}\nexcept OSError: return 2"),
        (
            "strict",
            "size=1m",
            f"import tempfile\ntry:\n  with tempfile.TemporaryFile() as file: {BIG}\nexcept OSError: return 2",
        ),
        (
            "strict",
            "size=1m",
            "import sqlite3; sqlite3.connect('a').execute('create table t as select zeroblob(4000000)')",
        ),
        pytest.param(
            "gvisor",
            "size=8m",
            "for name in 'abc':\n  with open(name, 'wb') as file: " + BIG,
            marks=pytest.mark.skipif(not shutil.which("runsc"), reason="runsc is not installed"),
        ),
        ("strict", "nr_inodes=50", "import os\nfor n in range(99): os.mkdir(str(n))"),
    ],
)
def test_a_full_disk_stops_the_run_and_leaves_no_verdict(tmp_path, on_a_small_disk, isolation, size, code):
    words = command(tmp_path, ["return 2", code], "--isolation", isolation)
    ran = on_a_small_disk(size, *words)
    assert ran.refused("No space", "TMPDIR", tmp_path / "disk")
    assert ran.out == ""
    assert run(*words).json["pass@1"] == 0.5


@pytest.mark.slow
def test_a_small_disk_scores_what_it_cannot_have_failed(tmp_path, on_a_small_disk):
    summary = on_a_small_disk("size=1m", *command(tmp_path, ["return 2", "open('a', 'w').write('x')"])).json
    assert summary["pass@1"] == 0.5
    assert on_a_small_disk("size=1m", *command(tmp_path, ["#" * 2**21])).refused("No space", "TMPDIR")


@pytest.mark.slow
@BOTH
def test_a_module_on_pythonpath_is_named(tmp_path, monkeypatch, isolation):
    (tmp_path / "own_helpers.py").write_text("raise SystemExit('this must not run in the scorer')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    codes = ["import own_helpers", "import no_such_module"]
    [warning] = evaluate(map(sample, codes), [PROBLEM], isolation=isolation).warnings
    assert "'own_helpers'" in warning
    assert "PYTHONPATH is not used" in warning


@pytest.mark.slow
def test_a_broken_sandbox_is_reported_with_single_full_stops(monkeypatch):
    def end(*_arguments):
        raise SandboxError("its server ended with status -1.")

    with contextlib.closing(Pool("basic", 2**30, 1)) as runner:
        monkeypatch.setattr(Sandbox, "run", end)
        with pytest.raises(FimError, match=r"status -1\. Run"):
            runner.run("pass", 1, 0)
    with pytest.raises(FimError, match=r"status -1\. Nothing"):
        Pool("basic", 2**30, 1)
