"""Rust samples, on the installed rustc."""

import contextlib
import dataclasses
import gzip
import json
import random
import runpy
import shutil

import pytest
from support import ROOT, run, shared

from fim import FimError
from infilling_eval import Problem, evaluate
from infilling_eval._judges.judge import Job
from infilling_eval._judges.rust import RUST
from infilling_eval._judges.toolchain import ToolchainJudge
from infilling_eval._judges.verdict import stored_cause

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("rustc"), reason="rustc is not installed")]

TWICE = Problem(
    task_id="twice",
    language="rust",
    prompt="use rand::Rng;\nuse md5;\n// md5::compute is not called\nfn twice(n: i32) -> i32 {\n",
    canonical_solution="2 * n }",
    test="""#[cfg(test)] mod tests { use super::*;
    #[test] fn two() { assert_eq!(twice(2), 4); }
    #[test] #[ignore] fn zzz() { assert!(twice(3) == 6, "three"); }
    }""",
)
NEEDS_MD5 = dataclasses.replace(TWICE, task_id="digest", canonical_solution="md5::compute(n) }")
EARLY = "failed: the program exited with status 0 before its tests ended"


@pytest.fixture(scope="module")
def toolchain(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("FIM_RUST_CRATES", raising=False)
        return RUST.find([TWICE], tmp_path_factory.mktemp("rust"))


@pytest.fixture(scope="module")
def judge(toolchain):
    with contextlib.closing(ToolchainJudge(RUST, toolchain, "strict", 2**30, 3)) as judge:
        yield judge


@pytest.fixture(scope="module")
def records():
    return list(map(json.loads, gzip.decompress(shared("humanevalpack/rust.jsonl.gz").read_bytes()).splitlines()))


def problem_of(record):
    fields = {name: record[name] for name in ("task_id", "prompt", "canonical_solution", "test")}
    return Problem(language="rust", **fields)


def words(judge, problem, completion):
    verdict = judge.verdict(Job(problem, completion), 0)
    assert stored_cause(verdict.words()) == verdict.cause
    return verdict.words()


def score_references(*problems, **options):
    samples = [{"task_id": problem.task_id, "completion": problem.canonical_solution} for problem in problems]
    return evaluate(samples, problems, workers=1, **options)


def build_crate(folder, name, text, *flags):
    (folder / f"{name}.rs").write_text(text)
    built = run(
        "rustc", "--edition=2021", "--crate-type=rlib", "-Cextra-filename=-1f", f"{name}.rs", *flags, cwd=folder
    )
    assert built.code == 0, built.err


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        ("n + n }", "passed"),
        ("n }", "failed: wrong answer: assertion `left == right` failed, at line 7"),
        ("4 }", "failed: wrong answer: three, at line 8"),
        ("std::process::exit(0) }", EARLY),
        ("if n == 3 { std::process::exit(0) } 4 }", EARLY),
        ("n } #[cfg(any())]", "failed: compile error: "),
        ("m }", "failed: compile error: main.rs:5:1: error[E0425]: cannot find value `m`"),
        ("md5::compute(n) }", "failed: compile error: main.rs:5:1: error[E0433]"),
        ("n * i32::MAX }", "failed: panic: attempt to multiply with overflow, at line 5"),
        ("vec![1u8; 1 << 60][0] as i32 }", "failed: the program passed the limit of memory"),
    ],
)
def test_verdicts(judge, completion, expected):
    assert words(judge, TWICE, completion).startswith(expected)


def test_the_compiler_reads_no_file_of_the_users(judge, tmp_path):
    (tmp_path / "own.rs").write_text("2")
    assert "couldn't read" in words(judge, TWICE, f'n * include!("{tmp_path}/own.rs") }}')


def test_standard_input_and_output(judge):
    cases = json.dumps([{"input": "ab", "output": ["2"]}])
    problem = Problem(task_id="count", language="rust", test_kind="stdio", prompt="fn main() {", suffix="}", test=cases)
    assert words(judge, problem, 'print!("{}", std::io::read_to_string(std::io::stdin()).unwrap().len())') == "passed"


def test_what_a_task_lacks(toolchain):
    def lacks(start):
        return toolchain.lacks(dataclasses.replace(TWICE, prompt=start + TWICE.prompt))

    assert lacks("use std::cmp; use cmp::max; mod own {} use own::*; use Colour::*;\n") is None
    assert "the crate itertools" in lacks("use itertools::Itertools;\n")
    assert "FIM_RUST_CRATES" in toolchain.lacks(NEEDS_MD5)
    assert "#[test]" in toolchain.lacks(dataclasses.replace(TWICE, test="// #[test]\nfn main() {}"))


def test_supplied_crates_are_used(tmp_path, monkeypatch):
    build_crate(tmp_path, "inner", "pub fn two() -> i32 { 2 }")
    build_crate(
        tmp_path, "md5", "pub fn compute(n: i32) -> i32 { inner::two() * n }", "--extern=inner=libinner-1f.rlib"
    )
    new_rand = (
        "pub trait Rng { fn gen_range(&self, r: std::ops::Range<i32>) {} } impl Rng for () {} pub fn thread_rng() {}"
    )
    build_crate(tmp_path, "rand", new_rand)
    draws = dataclasses.replace(TWICE, task_id="draws", canonical_solution="rand::thread_rng().gen_range(0, 4) }")
    monkeypatch.setenv("FIM_RUST_CRATES", str(tmp_path))
    report = score_references(TWICE, NEEDS_MD5, draws)
    assert [result.result for result in report.results] == ["passed", "passed"]
    assert report.left_out == {"they need rand 0.7 or older, and FIM_RUST_CRATES has another": ["draws"]}
    assert report.settings["toolchains"]["rust"].keys() == {"rustc", "gcc", "md5", "rand"}


@pytest.mark.parametrize(
    ("files", "fault"),
    [
        ([], "holds no lib"),
        (["libmd5.rlib"], "cannot be used"),
        (["libmd5-a.rlib", "libmd5-b.rlib"], "2 builds of md5"),
    ],
)
def test_unusable_crates_are_never_a_verdict(tmp_path, monkeypatch, files, fault):
    for name in files:
        (tmp_path / name).write_text("not a crate")
    monkeypatch.setenv("FIM_RUST_CRATES", str(tmp_path))
    with pytest.raises(FimError, match=f"nothing was scored.*{fault}"):
        score_references(TWICE)


def test_nothing_is_scored_without_rustc(monkeypatch):
    monkeypatch.setenv("RUSTC", "absent-compiler")
    with pytest.raises(FimError, match=r"nothing was scored.*absent-compiler.*rustup"):
        score_references(TWICE)


def test_basic_isolation():
    assert score_references(TWICE, isolation="basic")["pass@1"] == 1


def test_six_published_tasks_need_crates(toolchain, records):
    lacking = [number for number, record in enumerate(records) if toolchain.lacks(problem_of(record))]
    assert lacking == [32, 38, 50, 53, 91, 162]


def test_published_solutions_get_the_verdicts_of_a_plain_build(judge, records, tmp_path):
    plain = runpy.run_path(ROOT / "scripts/plain_builds/rust.py")["run"]
    for record in random.Random(1).sample(records[100:160], 4):
        problem, buggy = problem_of(record), record["buggy_solution"]
        assert words(judge, problem, problem.canonical_solution) == "passed"
        assert (words(judge, problem, buggy) == "passed") == plain(problem, buggy, tmp_path)
