"""SAFIM. Its records are made here from the documented fields, and nothing is downloaded."""

import gzip
import json
import random
import shutil

import pytest
import tree_sitter
import tree_sitter_cpp
import tree_sitter_java
import tree_sitter_python
from support import eval_cli, read_lines, shared, write_lines

from fim import FimError
from infilling_eval import Problem, benchmarks, evaluate
from infilling_eval._benchmarks.catalog import PROTOCOLS
from infilling_eval._benchmarks.parsing import ProgramParses
from infilling_eval._benchmarks.problems import read_problems
from infilling_eval._benchmarks.registry import find_benchmark
from infilling_eval._judges.stdout import is_accepted
from infilling_eval._records import Case, cases_of

# Each prints the sum of the numbers below its input.
FRAMES = {
    "python": "n = int(input())\nt = 0\nfor i in range(n):\n    {{completion}}\nprint(t)\n",
    "java": "public class Sum {\n  public static void main(String[] a) {\n"
    "    int n = new java.util.Scanner(System.in).nextInt(), t = 0;\n"
    "    for (int i = 0; i < n; i++) {\n      {{completion}}\n    }\n    System.out.println(t);\n  }\n}\n",
    "cpp": '#include <cstdio>\nint main() {\n  int n, t = 0;\n  scanf("%d", &n);\n'
    '  for (int i = 0; i < n; i++) {\n    {{completion}}\n  }\n  printf("%d", t);\n}\n',
}
GRAMMARS = {"python": tree_sitter_python, "java": tree_sitter_java, "cpp": tree_sitter_cpp}
TESTS = [{"input": "1\r\n", "output": ["0\r\n"]}, {"input": "4\r\n", "output": ["six", "6\r\n"]}]


def record(lang="python", **changes):
    placeholder = "# TODO: Your code here" if lang == "python" else "/* TODO: Your code here */"
    return {
        "task_id": "block_completion_000001",
        "lang": lang,
        "prompt": "Complete the code. It's a sum.\n\n" + FRAMES[lang].replace("{{completion}}", placeholder),
        "eval_prompt": FRAMES[lang],
        "ground_truth": "t += i" if lang == "python" else "t += i;",
        "unit_tests": json.dumps(TESTS),
    } | changes


def block(completion, language="python", frame=None):
    problem = Problem(task_id="t", prompt="Not code.", language=language, frame=frame or FRAMES[language])
    return PROTOCOLS["safim-block"].compare(completion, problem).scored


# Records


def test_a_record_becomes_a_problem_that_reads_back():
    [problem] = read_problems([record()])
    assert problem.prompt == "Complete the code. It's a sum.\n\nn = int(input())\nt = 0\nfor i in range(n):\n    "
    assert (problem.suffix, problem.frame, problem.protocol) == ("\nprint(t)\n", FRAMES["python"], "safim-block")
    assert cases_of(problem) == [Case("1\n", ["0\r\n"]), Case("4\n", ["six", "6\r\n"])]
    assert read_problems([record(unit_tests=TESTS)]) == read_problems([problem]) == [problem]


@pytest.mark.parametrize(
    ("task_id", "file", "kind", "protocol"),
    [
        ("control_completion_1", "block.jsonl", "control", "safim-control"),
        ("7", "control_completion.jsonl", "control", "safim-control"),
        ("block_completion_1", "block_completion_v2.jsonl", "block_v2", "safim-block"),
        ("7", "tasks.jsonl", "", ""),
    ],
)
def test_the_id_or_the_files_name_tells_the_task(tmp_path, task_id, file, kind, protocol):
    benchmark = find_benchmark(write_lines(tmp_path / file, [record(task_id=task_id)]))
    assert (benchmark.problems[task_id].kind, benchmark.problems[task_id].protocol) == (kind, protocol)
    assert any("--protocol safim-block" in warning for warning in benchmark.warnings) == (not protocol)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"prompt": "x = 1"}, "0 times"),
        ({"prompt": "# TODO: Your code here\n" * 2}, "2 times"),
        ({"eval_prompt": "x = 1"}, "has no {{completion}}"),
        ({"eval_prompt": ""}, "'eval_prompt' is"),
        ({"unit_tests": "[{"}, "'unit_tests' is"),
        ({"lang": "cobol"}, "'lang' is 'cobol'"),
    ],
)
def test_a_bad_record_is_refused_with_its_line(tmp_path, changes, error):
    with pytest.raises(FimError, match="line 1") as raised:
        read_problems(write_lines(tmp_path / "p.jsonl", [record() | changes]))
    assert error in str(raised.value)


@pytest.mark.parametrize("part", ["block", "control", "api", "block_v2"])
def test_a_name_reads_its_file_and_warns_of_a_part(tmp_path, monkeypatch, part):
    stem = "block_completion_v2" if part == "block_v2" else f"{part}_completion"
    made = record(task_id=f"{stem}_000001", unit_tests="[]" if part == "api" else json.dumps(TESTS))
    (tmp_path / "safim").mkdir()
    (tmp_path / "safim" / f"{stem}.jsonl.gz").write_bytes(gzip.compress(json.dumps(made).encode()))
    monkeypatch.setenv("FIM_DATA_DIR", str(tmp_path))
    about = benchmarks()[f"safim_{part}"]
    assert (about["data"], about["scored_by"]) == ("FIM_DATA_DIR", "text" if part == "api" else "tests")
    written = eval_cli("build", "--benchmark", f"safim_{part}", "-o", tmp_path / "out.jsonl", "--json").json
    assert f"1 of {about['tasks']:,} {part} tasks" in written["warnings"][0]
    assert read_problems(tmp_path / "out.jsonl") == read_problems([made])


# The rules. The rows of safim-api are in test_protocols.py.


@pytest.mark.parametrize("name", ["safim-block", "safim-control"])
def test_every_oracle_row(name):
    for line in gzip.decompress(shared(f"metric-oracles/{name}.jsonl.gz").read_bytes()).splitlines():
        row = json.loads(line)
        around = Problem(task_id="t", prompt=row["prefix"], suffix=row["suffix"], language=row["language"])
        frame = row["prefix"] + "{{completion}}" + row["suffix"]
        framed = Problem(task_id="t", prompt="Not code.", frame=frame, language=row["language"])
        for problem in (around, framed):
            assert PROTOCOLS[name].compare(row["completion"], problem).scored == row["expected"]["scored"], row


def block_done_naively(completion, language):
    parser = tree_sitter.Parser(tree_sitter.Language(GRAMMARS[language].language()))

    def walk(node):
        if node.type == "ERROR":
            return ["in ERROR", "out ERROR"] if node.text == b";" else ["bad"]
        return [f"in {node.type}", *(step for child in node.children for step in walk(child)), f"out {node.type}"]

    def steps(middle):
        return walk(parser.parse(FRAMES[language].replace("{{completion}}", middle).encode()).root_node)

    def common(first, second):
        return next((n for n in range(len(first)) if first[n] != second[n]), len(first))

    bare, spare = (steps("pass"), 4) if language == "python" else (steps(""), 0)
    lines = completion.splitlines(keepends=True)
    while lines:
        full = steps("".join(lines))
        is_whole = "bad" not in full and len(full) >= len(bare)
        if is_whole and common(bare, full) + common(bare[::-1], full[::-1]) == len(bare) - spare:
            break
        lines.pop()
    return "".join(lines)


@pytest.mark.parametrize("language", FRAMES)
def test_the_block_rule_equals_the_rule_done_naively(language):
    like_c = ["t += i;", "t += i", "if (t) {", "}", ";", "f(1,", "// é", "", "else t--;", "int u = 1;", "/*"]
    python = ["t += i", "    t -= 1", "    if t:", "        t = 1", "print(t)", "    pass", "    # é", "", "    f(1,"]
    draw = random.Random(0)
    kept = set()
    for _ in range(100):
        lines = draw.choices(python if language == "python" else like_c, k=draw.randrange(1, 6))
        completion = "\n".join(lines).lstrip(" ")
        assert block(completion, language) == block_done_naively(completion, language), completion
        kept.add(block(completion, language).count("\n"))
    assert len(kept) > 3


def test_errors_of_the_frame_itself_do_not_cut_everything():
    assert block("t += i\nprint(", frame="x = $\n" + FRAMES["python"]) == "t += i\n"


@pytest.mark.slow
def test_a_long_completion_takes_few_parses_and_is_cut_near_either_end(monkeypatch):
    long_block = "t += i\n" + "    t += 1\n" * 1000
    assert block(long_block + "print(") == long_block
    parsed, real = [], ProgramParses.tree
    monkeypatch.setattr(ProgramParses, "tree", lambda *given: parsed.append(len(given[1])) or real(*given))
    for rest in ("x = (\n" * 100_000, "-:-:-:" * 3000):
        assert block("t += i\n" + rest) == "t += i\n"
    assert sum(parsed) < 500_000


def test_block_refuses_another_language():
    problems = [{"task_id": "a", "prompt": "", "canonical_solution": "", "language": "go"}]
    with pytest.raises(FimError, match="safim-block has rules only"):
        evaluate([{"task_id": "a", "completion": ""}], problems=problems, protocol="safim-block")


@pytest.mark.parametrize("argument", ["-" * 100_000 + "1", "[" * 1000, "\0", "\ud800", "0x" + "f" * 9000], ids=len)
def test_a_call_that_python_cannot_parse_is_no_match(argument):
    problem = Problem(task_id="t", prompt="", canonical_solution="f(1)")
    assert not PROTOCOLS["safim-api"].compare(f"f({argument})", problem).exact_match


@pytest.mark.parametrize(
    ("output", "accepted", "passes"),
    [
        ("1 2\n3", "1\r\n2 3\r\n", True),
        ("1 2", "1 2 3", False),
        ("", "\n", True),
        ("yes FALSE", "YES false", True),
        ("alice", "Alice", False),
        ("yes", "true", False),
        ("007 5. 1e3 -0 0x10 1_0", "7 5 1000 0 16 10", True),
        ("0.500000000001", "0.5", True),
        ("0.500000000002", "0.5", False),
        ("1000000000000000001", "1000000000000000000", False),
        (str(2**129 - 1), str(2**129 - 2), False),
        (str(2**129 + 1), str(2**129), True),
        ("nan", "3", False),
        ("nan", "three", False),
        ("inf", "3", False),
        ("-inf", "inf", False),
        ("\u0661", "1", False),
        ("1e999999999", "1", False),
        ("1e-999999999", "0", True),
    ],
)
def test_outputs_are_compared_as_execeval_does(output, accepted, passes):
    assert is_accepted(output, Case("", ["another", accepted])) == passes


# From records to scores


def test_api_tasks_are_scored_by_text():
    made = record(task_id="api_completion_000001", unit_tests="[]", ground_truth="f(a, b=1)")
    samples = [{"task_id": made["task_id"], "completion": text} for text in ("g(a,b=1)\nf()", "f(a, 1)")]
    report = evaluate(samples, problems=[made])
    assert (report.protocol, [result.exact_match for result in report.results]) == ("safim-api", [True, False])


@pytest.mark.slow
@pytest.mark.parametrize(("lang", "program"), [("python", "sh"), ("java", "javac"), ("cpp", "g++")])
def test_blocks_are_cut_and_run(tmp_path, lang, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH.")
    end, runs_on = ("", "print(t)\n") if lang == "python" else (";", "}\n}\n")
    completions = [f"t += i{end}", f"t = t + i{end}\n{runs_on}", f"t += 2 * i{end}"]
    samples = [{"task_id": "block_completion_000001", "completion": completion} for completion in completions]
    problems, results = write_lines(tmp_path / "p.jsonl", [record(lang)]), tmp_path / "results.jsonl"
    summary = eval_cli(write_lines(tmp_path / "s.jsonl", samples), "--problems", problems, "-o", results, "--json").json
    rows = read_lines(results)
    assert (summary["protocol"], [row["passed"] for row in rows]) == ("safim-block", [True, True, False])
    assert rows[1]["scored_completion"] == f"t = t + i{end}\n"
    assert "wrong answer" in rows[2]["result"]
    assert "test 2" in rows[2]["result"]
