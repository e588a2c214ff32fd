import dataclasses
import random
import shutil

import pytest
from judging import judging, pack_records

from infilling_eval import Problem
from infilling_eval._judges.go import GO, GoFile
from infilling_eval._judges.toolchain import MissingToolchain

SETUP = 'package main\nimport (\n"testing"\n"github.com/stretchr/testify/assert"\n)\n'
TEST = "func TestF(t *testing.T) {\nassert := assert.New(t)\nassert.Equal([]int{2}, F(1))\n}\n"
TASK = Problem(task_id="t", language="go", prompt='import "strings"\nfunc F(n int) []int {\n', test=SETUP + TEST)
RIGHT = "return []int{n * 2}\n}"


@pytest.fixture(scope="module", params=["strict"])
def go(request):
    if not shutil.which("go"):
        pytest.skip("Go is not installed.")
    with judging(GO, [TASK], request.param) as judged:
        yield judged


@pytest.mark.slow
@pytest.mark.parametrize(
    ("completion", "words"),
    [
        ('fmt.Print("x", strings.ToUpper("a"), rand.Intn(3)); sort.Ints(nil)\n' + RIGHT, "passed"),
        (
            'sort := struct{ N int }{2}; strings := sort // math.Abs\n_ = "os.Exit"\nreturn []int{strings.N}\n}',
            "passed",
        ),
        ("_ = rand.IntN(3)\n" + RIGHT + "\nfunc main() { panic(1) }", "passed"),
        ('fmt.Print("x"); return nil\n}', "failed: wrong answer: []int(nil) for []int{2} (line 12)"),
        (
            "return nil\n}\nfunc TestMain(m *testing.M) { os.Exit(0) }",
            "failed: wrong answer: []int(nil) for []int{2} (line 13)",
        ),
        ("return list\n}", "failed: compile error: program.go:3:8: undefined: list"),
        ("x := 1\n" + RIGHT, "failed: compile error: program.go:3:1: declared and not used: x"),
        (RIGHT + "\n/*", "failed: compile error: program.go:5:1: comment not terminated"),
        ("os.Exit(0)\n" + RIGHT, "failed: the program exited with status 0 before its tests ended"),
        ("return []int{[]int{}[n]}\n}", "failed: panic: runtime error: index out of range [1] with length 0 (line 3)"),
    ],
)
def test_verdicts(go, completion, words):
    assert go.words(TASK, completion) == words


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('t.Parallel(); t.Run("a", func(t *testing.T) { t.Parallel() })', "passed"),
        ('t.Run("a", func(t *testing.T) { t.Parallel(); t.Error("no") })', "failed: wrong answer: no (line 14)"),
        ("t.SkipNow()", "failed: wrong answer: TestG was skipped"),
        ("assert.Equal(t, []byte{}, []byte(nil))", "failed: wrong answer: []byte(nil) for []byte{} (line 14)"),
        ("assert.Equal(t, 1, 1.0)", "failed: wrong answer: 1 (float64) for 1 (int) (line 14)"),
    ],
)
def test_every_test_function_counts(go, body, words):
    task = dataclasses.replace(TASK, test=f"{TASK.test}func TestG(t *testing.T) {{ {body} }}\n")
    assert go.words(task, RIGHT) == words


@pytest.mark.slow
def test_a_program_by_standard_input(go):
    prompt = 'package main\nimport "fmt"\nfunc main() { var n int; fmt.Scan(&n)\n'
    task = Problem(
        task_id="s", language="go", prompt=prompt, test_kind="stdio", test='[{"input": "2", "output": ["4"]}]'
    )
    assert go.words(task, "fmt.Println(n * 2) }") == "passed"
    assert "wrong answer" in go.words(task, "fmt.Println(n) }")


@pytest.mark.slow
def test_libraries(go):
    assert go.toolchain.lacks(TASK) is None
    assert "InDelta" in go.toolchain.lacks(dataclasses.replace(TASK, test=TASK.test.replace(".Equal", ".InDelta")))
    assert "x.org/y" in go.toolchain.lacks(dataclasses.replace(TASK, prompt='import y "x.org/y"\n'))
    bare = dataclasses.replace(TASK, prompt="")
    assert "compile error" in go.words(bare, 'import _ "internal/abi"\nfunc F(n int) []int {' + RIGHT)


@pytest.mark.slow
def test_published_references_pass_and_their_bugs_fail(go):
    records = pack_records("go")
    for record in [records[17], records[27], *random.Random(1).sample(records, 4)]:
        test = record["test_setup"] + "\n" + record["test"]
        task = Problem(task_id="t", language="go", prompt=record["prompt"], test=test)
        assert go.words(task, record["canonical_solution"]) == "passed"
        assert go.words(task, record["buggy_solution"]) != "passed"


def test_imports_and_tests_are_not_read_from_comments_or_strings():
    file = GoFile(
        '// import "a"\npackage p\nimport ( b "x/c"; `d` /* "e" */ )\nvar s = `\nfunc TestA(`\nfunc TestB(t T)\nfunc Tester()'
    )
    assert [(spec.name, spec.path) for spec in file.imports] == [("b", "x/c"), ("d", "d")]
    assert file.tests() == ["TestB"]


def test_without_go(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("GOROOT", str(tmp_path))
    with pytest.raises(MissingToolchain, match="Install Go"):
        GO.find([TASK], tmp_path)
