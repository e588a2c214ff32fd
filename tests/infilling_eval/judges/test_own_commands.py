"""Tasks that a repository's own tests check, where the command runs whole: Node, Go, Cargo, make and a script."""

import shutil

import pytest
from support import read_lines, run, write_tree

import fim
from infilling_eval import build, evaluate
from infilling_eval._build.mutations import wrong_middles
from infilling_eval._judges.own_tests.output import Output

NODE_TESTS = """\
const test = require("node:test");
const assert = require("node:assert");
const { adult } = require("rules");

test("adult", () => assert.deepStrictEqual([adult(17), adult(18)], [false, true]));
test("service", (t, done) => require("node:net").createServer().on("error", done).listen(0, "127.0.0.1"));
"""
GO_TESTS = """\
package shop

import "testing"

func TestAdult(t *testing.T) {
\tif Adult(17) || !Adult(18) {
\t\tt.Error("not from 18")
\t}
}
"""
RUST = """\
pub fn adult(age: u32) -> bool {
    return age >= 18;
}

/// ```
/// assert!(shop::is_documented());
/// ```
pub use self::documented as is_documented;
pub fn documented() -> bool { true }

#[cfg(test)]
mod tests {
    #[test]
    fn adult() {
        assert!(super::adult(18) && !super::adult(17), "not from 18");
    }
}
"""
C_TESTS = """\
#include <stdio.h>
int adult(int age);
int main(void) {
    int is_right = adult(18) && !adult(17);
    puts(is_right ? "ok 1 - adult" : "not ok 1 - adult");
    return !is_right;
}
"""
UNITTEST = """\
import unittest
from rules import adult

class Rules(unittest.TestCase):
    def test_adult(self):
        self.assertEqual([adult(17), adult(18)], [False, True])
"""

# The program that each needs, its command, its files, and a way to end with status 0 before the tests do.
PROJECTS = {
    "node": (
        "node --test test/",
        {
            "package.json": '{"workspaces": ["rules"]}',
            ".gitignore": "node_modules\n",
            "rules/index.js": 'exports.adult = (age) => {\n  return age >= require("limit");\n};\n',
            "node_modules/limit/index.js": "module.exports = 18;\n",
            "test/rules.test.js": NODE_TESTS,
        },
        "process.exit(0);",
    ),
    "go": (
        "go test ./...",
        {
            "go.mod": "module shop\n\ngo 1.18\n",
            "rules.go": 'package shop\n\nimport "syscall"\n\nvar exit = syscall.Exit\n\nfunc Adult(age int) bool {\n\treturn age >= 18\n}\n',
            "rules_test.go": GO_TESTS,
        },
        "exit(0); return true",
    ),
    "cargo": (
        "cargo test",
        {"Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n', "src/lib.rs": RUST},
        "std::process::exit(0);",
    ),
    "make": (
        "make check",
        {
            "Makefile": "check:\n\tcc rules.c tests/main.c -o check\n\t./check\n",
            "rules.c": "#include <stdlib.h>\nint adult(int age) {\n    return age >= 18;\n}\n",
            "tests/main.c": C_TESTS,
        },
        "exit(0);",
    ),
    "/usr/bin/python3": (
        "./check.sh",
        {
            "check.sh": "#!/bin/sh\nexec /usr/bin/python3 -m unittest\n",
            "rules.py": "def adult(age):\n    return age >= 18\n",
            "test_rules.py": UNITTEST,
        },
        "import os; os._exit(0)",
    ),
}


def make_project(folder, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    command, files, _exit = PROJECTS[program]
    write_tree(folder, files)
    if program == "node":  # as npm links a workspace
        (folder / "node_modules/rules").symlink_to("../rules")
    for script in folder.glob("*.sh"):
        script.chmod(0o755)
    assert run("git", "init", "-q", folder).code == run("git", "-C", folder, "add", ".").code == 0
    return command


def own_files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts}


@pytest.mark.slow
@pytest.mark.parametrize("program", PROJECTS)
def test_verdicts_have_their_causes(tmp_path, program):
    folder = tmp_path / "shop"
    command = make_project(folder, program)
    before = own_files(folder)
    tasks = build(source=folder, test_command=command, middle="line", workers=1)
    (task,) = [each for each in tasks if "age >=" in each.canonical_solution]
    assert not [each for each in tasks if "assert" in each.canonical_solution or "test" in each.path]
    assert list(tasks.summary["tests"]["failing"]) == (["service"] if program == "node" else [])

    end = ";" if task.canonical_solution.strip().endswith(";") else ""
    cases = {
        f"return age > 18{end}": "wrong answer",
        f"return age >= ){end}": "compile error",
        PROJECTS[program][2]: "exit or crash",
        f"return 17 < age{end}\n\n": "passed",  # what follows is now in other lines
    }
    reference = task.canonical_solution
    samples = [{"task_id": task.task_id, "completion": reference.replace(reference.strip(), code)} for code in cases]
    report = evaluate(samples, problems=[task], output=tmp_path / "results.jsonl", workers=1)
    assert [row["cause"] for row in read_lines(tmp_path / "results.jsonl")] == list(cases.values())
    message = {"go": "not from 18", "cargo": "not from 18", "node": "deep-equal", "make": "(adult)"}.get(
        program, "differ"
    )
    assert message in report.results[0].result
    assert own_files(folder) == before


@pytest.mark.slow
def test_a_changed_package_is_an_error_and_no_verdict(tmp_path):
    command = make_project(tmp_path, "node")
    (task,) = build(source=tmp_path, test_command=command, middle="line", count=1)
    (tmp_path / "node_modules/limit/index.js").write_text("module.exports = 21;\n")
    with pytest.raises(fim.FimError, match="No test of .* passes.* The first reason given: Expected values"):
        evaluate([{"task_id": task.task_id, "completion": ""}], problems=[task])


ADD = "exports.add = (a, b) => {\n  return a + b;\n};\n"
CHECK = 'require("node:assert").equal(require("../add.js").add(1, 2), 3);\n'


@pytest.mark.slow
def test_lines_that_only_look_like_results_hide_no_failure(tmp_path):
    script = f'console.log("✓ built\\n1) first step");\n{CHECK}console.log("1 passed");\n'
    write_tree(tmp_path, {"add.js": ADD, "test/add.js": script})
    (task,) = build(source=tmp_path, test_command="node test/add.js", middle="line")
    codes = ["process.exit(0)", "process.exitCode = 1; return 3", "return b + a"]
    samples = [{"task_id": task.task_id, "completion": code + "\n"} for code in codes]
    assert [result.passed for result in evaluate(samples, problems=[task]).results] == [False, False, True]


@pytest.mark.slow
def test_a_script_that_counts_as_one_test_checks_nothing(tmp_path):
    write_tree(tmp_path, {"add.js": ADD, "test/add.js": CHECK})
    with pytest.raises(fim.FimError, match="1 where an early exit passes"):
        build(source=tmp_path, test_command="node --test test/", middle="line")


@pytest.mark.slow
def test_old_build_products_do_not_answer_for_a_sample(tmp_path):
    files = PROJECTS["make"][1] | {"Makefile": "check: rules.o\n\tcc rules.o tests/main.c -o main && ./main\n"}
    write_tree(tmp_path, files)
    assert run("make", "-C", tmp_path).code == 0
    assert len(build(source=tmp_path, test_command="make", middle="line")) == 1


def test_an_untracked_script_is_refused(tmp_path):
    make_project(tmp_path, "node")
    (tmp_path / "run.sh").write_text("node --test\n")
    with pytest.raises(fim.FimError, match="run.sh, which git does not track"):
        build(source=tmp_path, test_command="sh run.sh")


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["basic", "gvisor"])
def test_a_workspace_answers_from_the_copy_under_any_isolation(tmp_path, isolation):
    if isolation == "gvisor" and not shutil.which("runsc"):
        pytest.skip("gVisor is not installed")
    make_project(tmp_path, "node")
    (tmp_path / "test/rules.test.js").write_text(NODE_TESTS.partition('test("service"')[0])
    tasks = build(source=tmp_path, test_command="node --test test/", middle="line", isolation=isolation)
    assert any("age >=" in task.canonical_solution for task in tasks)


@pytest.mark.parametrize(
    ("text", "passed", "failed"),
    [
        ("ok 1 - a\n    ok 2 - a\nok 3 - b # SKIP\nnot ok 4 - c\nnot ok 5 - d # TODO", {"a", "a #2"}, ["c"]),
        ("--- PASS: TestA (0.01s)\n    --- FAIL: TestB/x (0.00s)\n--- SKIP: TestC (0.00s)", {"TestA"}, ["TestB/x"]),
        ("test src/a.rs - f (line 9) ... ok\ntest g ... ignored\ntest h ... FAILED", {"src/a.rs - f"}, ["h"]),
        ("test_a (t.T) ... a warning\nmore\nok\ntest_b (t.T) ... x\nFAIL", {"test_a (t.T)"}, ["test_b (t.T)"]),
        ("  \x1b[32m✔\x1b[0m a (1.5ms)\n  ✓ b (12 ms)\n  ✖ c (2ms)\n✖ failing tests:", {"a", "b"}, ["c"]),
    ],
)
def test_names_are_read_without_what_differs_between_runs(text, passed, failed):
    output = Output(text)
    assert (output.passed, output.failed) == (passed, failed)


@pytest.mark.parametrize(
    ("source", "language", "first"),
    [
        ("x = «a == b»\n", "python", "a != b"),
        ("def f(self):\n    g(se«lf»)\n", "python", None),  # `seNone` would fail any test
        ("«f(x)  # a == b»\n", "python", "pass"),
        ("if (a «=== b») {\n", "javascript", "!== b"),
        ("\t«return nil, err»\n", "go", "return nil, nil"),
    ],
)
def test_a_wrong_middle_has_one_fault_in_its_code(source, language, first):
    start, stop = source.index("«"), source.index("»") - 1
    assert next(wrong_middles(source.replace("«", "").replace("»", ""), start, stop, language), None) == first
