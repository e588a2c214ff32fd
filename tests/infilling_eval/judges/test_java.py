"""Java on the real JDK, against plain javac and java."""

import dataclasses
import gzip
import json
import random
import shutil

import pytest
from plain_builds import java as plain
from support import eval_cli, shared, write_lines

from infilling_eval import Problem
from infilling_eval._judges.java import JAVA, unmet_need
from infilling_eval._judges.judge import Job
from infilling_eval._judges.toolchain import ToolchainJudge
from infilling_eval._judges.verdict import stored_cause

needs_jdk = pytest.mark.skipif(not shutil.which("javac"), reason="javac is missing: apt install default-jdk-headless")

TWICE = JAVA.example
RIGHT = TWICE.canonical_solution
READ = "int n = new java.util.Scanner(System.in).nextInt();"


def by_stdio(program):
    tests = [{"input": "2\n", "output": ["4\n"]}, {"input": "21\n", "output": ["42\n"]}]
    return Problem(task_id="stdio", language="java", prompt=program, test_kind="stdio", test=json.dumps(tests))


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    judge = ToolchainJudge(JAVA, JAVA.find([], tmp_path_factory.mktemp("jdk")), "strict", 256 * 2**20, 3.0)

    def words(completion, problem=TWICE):
        verdict = judge.verdict(Job(problem, completion), 0)
        assert stored_cause(verdict.words()) == verdict.cause
        return verdict.words().removeprefix("failed: ")

    yield words
    judge.close()


EARLY = "the program exited with status 0 before its tests ended"
OPEN_POOL = "java.util.concurrent.Executors.newFixedThreadPool(1).submit(() -> 1);"
COMPLETIONS = {
    "right": (RIGHT, "passed"),
    "wrong": ("", "wrong answer: AssertionError, at line 6"),
    "exit": ("System.exit(0);", EARLY),
    "halt": ("Runtime.getRuntime().halt(0);", EARLY),
    "closed output": ('System.out.print("x"); System.out.close();' + RIGHT, "passed"),
    "open pool": (OPEN_POOL + RIGHT, "passed"),
    "wrong, with an open pool": (OPEN_POOL, "wrong answer: AssertionError, at line 6"),
    "not ASCII": ('int é = "漢🙂".getBytes().length; n = é - 3;', "passed"),
    "digest": ('try { n = java.security.MessageDigest.getInstance("MD5").digest().length / 4; } catch (Exception e) {}', "passed"),
    "exception": ("n /= 0;", "uncaught ArithmeticException: / by zero, at line 3"),
    "identity": ('if (n > 0) throw new Error("" + new Object());', "uncaught Error: java.lang.Object, at line 3"),
    "recursion": ("twice(n);", "uncaught StackOverflowError"),
    "memory": ("long[] all = new long[1 << 25];", "OutOfMemoryError: the program passed the limit of its memory or threads"),
    "room": ("long[] all = new long[1 << 23];" + RIGHT, "passed"),
    "syntax": ("n = 4\n", "compile error: line 3: ';' expected"),
    "name": ("n = m;", "compile error: line 3: cannot find symbol; symbol: variable m; location: class Solution"),
    "flow": ("int m; n = m;", "compile error: line 3: variable m might not have been initialized"),
    "our classes": ("fim_eval.Launcher x;", "compile error: line 3: package fim_eval does not exist"),
}  # fmt: skip


@pytest.mark.slow
@needs_jdk
class TestOnTheJdk:
    @pytest.mark.parametrize("name", COMPLETIONS)
    def test_each_ending_has_its_verdict(self, words, name):
        completion, expected = COMPLETIONS[name]
        assert words(completion) == expected

    def test_a_main_method_of_the_completions_own_does_not_stand_for_the_tests(self, words):
        problem = dataclasses.replace(TWICE, test=TWICE.test + " /* the end */")
        completion = "return 0; } } class Main { public static void main(String[] a) {} } /*"
        assert words(completion, problem) == "compile error: the tests' main method is not in the program"

    def test_two_public_classes_do_not_compile(self, words):
        assert "should be declared in a file named" in words("return 4; } } public class B { int f(int n) {")

    def test_a_sample_leaves_no_class_for_the_next(self, words):
        assert words("return B.f(n); } } class B { static int f(int n) { n *= 2;") == "passed"
        assert "cannot find symbol" in words("n = B.f(n);")

    def test_a_crash_of_the_compiler_does_not_touch_the_next_sample(self, words):
        assert words("n = " + "(" * 300_000 + "4" + ")" * 300_000 + ";").startswith("compile error: javac crashed")
        assert words(RIGHT) == "passed"

    def test_tests_may_lie_in_the_prompts_class(self, words):
        test = "public static void main(String[] args) { assert twice(2) == 4; } }"
        problem = dataclasses.replace(TWICE, suffix="return n; }", test=test)
        assert words(RIGHT, problem) == "passed"
        assert words("", problem).startswith("wrong answer: ")

    @pytest.mark.parametrize(
        "program",
        [
            "package a.b; class First { public static void main(String[] a) {} } "
            f"public final class Täsk {{ public static void main(String a[]) {{ {READ} System.out.println(2 * n); }} }}",
            "public class Helper {} // public class Other {\n"
            f"class B {{ static public void main(String... a) {{ {READ} assert false; System.out.println(2 * n); }} }}",
            "public class C { public static void main(String[] a) { new Thread(null, () -> { "
            f'if (System.getProperty("ONLINE_JUDGE") != null) {{ {READ} System.out.println(deep(200_000, n)); }} '
            '}, "", 1 << 28).start(); } static int deep(int d, int n) { return d == 0 ? 2 * n : deep(d - 1, n); } }',
        ],
        ids=["package", "main is not in the public class", "thread"],
    )
    def test_contest_programs_run(self, words, program):
        assert words("", by_stdio(program)) == "passed"

    def test_contest_programs_fail(self, words):
        program = by_stdio("public class A { public static void main(String[] a) { ")
        assert words("System.out.println(4); } }", program).endswith("on test 2")
        assert words("", by_stdio("class A {}")) == "compile error: the program has no main method"

    def test_published_solutions_get_the_verdicts_of_a_plain_build(self, words, tmp_path):
        with gzip.open(shared("humanevalpack/java.jsonl.gz")) as file:
            records = [json.loads(line) for line in file]
        for number, record in enumerate(random.Random(0).sample(records, 7)):
            problem = Problem(task_id=record["task_id"], language="java", prompt=record["prompt"], test=record["test"])
            assert words(record["canonical_solution"], problem) == "passed"
            if number < 2:
                passes = plain.run(problem, record["buggy_solution"], tmp_path)
                assert (words(record["buggy_solution"], problem) == "passed") == passes


def test_a_jre_is_refused_with_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "java").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    problems = write_lines(tmp_path / "problems.jsonl", [TWICE.to_dict()])
    samples = write_lines(tmp_path / "samples.jsonl", [{"task_id": TWICE.task_id, "completion": RIGHT}])
    assert eval_cli(samples, "--problems", problems).refused("no javac", "default-jdk-headless")
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert eval_cli(samples, "--problems", problems).refused("JAVA_HOME", tmp_path)


@pytest.mark.parametrize(
    ("code", "release", "need"),
    [
        ("import javafx.util.Pair;", 17, "they import javafx.util"),
        ("import static org.junit.Assert.*;", 17, "they import org.junit"),
        ("// import javafx.util.Pair;\nimport static java.lang.Math.*;", 17, None),
        ("package a; import a.B.C;", 17, None),
        ("x.stream().toList()", 11, "they need a later Java than 11"),
        ("x instanceof Integer i", 11, "they need a later Java than 11"),
        ("x instanceof Integer i", 17, None),
        (r'x.split("\s")', 11, "they need a later Java than 11"),
        (r'x.split("\\s")', 11, None),
        ('x instanceof Integer && x.collect(Collectors.toList()) == ".toList()"', 11, None),
    ],
)
def test_what_a_task_needs(code, release, need):
    found = unmet_need(by_stdio(code), release)
    assert (found and found[: len(need or "?")]) == need


def test_tests_without_a_main_method_are_left_out():
    assert "no main method" in unmet_need(dataclasses.replace(TWICE, test="class T { @Test void t() {} }"), 17)
