"""C# on the real Mono, and without it."""

import dataclasses
import shutil
import subprocess

import pytest
from support import eval_cli, write_lines

from infilling_eval._judges.csharp import CSHARP, is_too_new
from infilling_eval._judges.judge import Job
from infilling_eval._judges.toolchain import ToolchainJudge
from infilling_eval._judges.verdict import stored_cause

needs_mono = pytest.mark.skipif(not shutil.which("mcs"), reason="Mono is missing: apt install mono-mcs")

TWICE = CSHARP.example
PYTHON = {"task_id": "py", "prompt": "def f():\n", "entry_point": "f", "test": "def check(f):\n    assert f() == 1"}


def score(folder, *problems):
    path = write_lines(folder / "problems.jsonl", [PYTHON, *(problem.to_dict() for problem in problems)])
    samples = [{"task_id": problem.task_id, "completion": "n += n;"} for problem in problems]
    samples.append({"task_id": "py", "completion": "    return 0"})
    return eval_cli(write_lines(folder / "samples.jsonl", samples), "--problems", path, "--json").json


@pytest.fixture(scope="module")
def judge(tmp_path_factory):
    judge = ToolchainJudge(CSHARP, CSHARP.find([], tmp_path_factory.mktemp("mono")), "strict", 256 * 2**20, 3.0)
    yield judge
    judge.close()


@pytest.mark.slow
@needs_mono
@pytest.mark.parametrize(
    ("completion", "start"),
    [
        ('n = (int) (new System.Numerics.BigInteger(n) * System.Linq.Enumerable.Count("é漢"));', "passed"),
        ("var t = new System.Threading.Thread(() => n += n, 1 << 26); t.Start(); t.Join();", "passed"),
        ("n = 5;", "failed: wrong answer: "),
        ("System.Environment.Exit(0);", "failed: wrong answer: "),
        ("n = m;", "failed: compile error: Program.cs(4,5): error CS0103"),
        ("n /= n - 2;", "failed: uncaught DivideByZeroException: Attempted to divide by zero."),
        ("var all = new long[1 << 27];", "failed: the program passed the limit of its memory"),
    ],
)
def test_each_ending_has_its_verdict(judge, completion, start):
    verdict = judge.verdict(Job(TWICE, completion), 0)
    assert verdict.words().startswith(start), verdict
    assert stored_cause(verdict.words()) == verdict.cause


@pytest.mark.slow
@needs_mono
def test_only_tests_by_input_and_output_are_run(tmp_path):
    report = score(tmp_path, TWICE, dataclasses.replace(TWICE, task_id="code", test_kind="", test="class Tests {}"))
    assert report["pass@1"] == 0.5
    assert list(report["left_out"].values()) == [["code"]]


@pytest.mark.slow
@pytest.mark.parametrize(("programs", "reason"), [([], "Mono is not installed"), (["mono"], "mcs, is not installed")])
def test_without_mono_its_tasks_are_left_out_and_counted(tmp_path, monkeypatch, programs, reason):
    (tmp_path / "bin").mkdir()
    for name in programs:
        (tmp_path / "bin" / name).touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    report = score(tmp_path, TWICE)
    [(words, tasks)] = report["left_out"].items()
    assert reason in words
    assert tasks == [TWICE.task_id]
    assert (report["partial"], report["tasks"]) == (True, 1)


@pytest.mark.slow
@needs_mono
@pytest.mark.parametrize(
    "body",
    [
        "int F(int x) { return x; }",
        "long[] F(int x) => null;",
        "var y = 1 switch { _ => 1 };",
        "using var w = new System.IO.StringWriter();",
        'var c = "ab"[^1];',
        'var (a, b) = (1, 2); if (a > b) { } else if (a < b) { } else while (a > 2) { } var s = "a..b switch {"; '
        "try { } catch (System.Exception) when (a > 1) { } System.Func<int, int> f = x => x; "
        "var l = new System.Collections.Generic.List<int>() { 1 }; } static int G<T>(T x) where T : class, new() { return 1;",
    ],
)
def test_what_is_left_out_as_too_new_is_what_mcs_refuses(tmp_path, body):
    program = f"namespace N {{ class P {{ static int H(int x) => x; static void Main() {{ {body} }} }} }}"
    (tmp_path / "a.cs").write_text(program)
    assert is_too_new(program) == bool(subprocess.run(["mcs", "a.cs"], cwd=tmp_path, capture_output=True).returncode)
