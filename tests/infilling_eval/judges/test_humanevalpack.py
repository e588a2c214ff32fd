"""HumanEvalPack's records and our cuts of them, and our own format in other languages."""

import gzip
import json
import random
import shutil

import pytest
from support import eval_cli, read_lines, shared, slow_except, write_lines

from fim import FimError
from infilling_eval import Problem, benchmarks, build, compat, evaluate, load_benchmark
from infilling_eval._benchmarks.humanevalpack import function_number
from infilling_eval._benchmarks.problems import read_problems
from infilling_eval._benchmarks.registry import benchmark_of, find_benchmark
from infilling_eval._records import code_of
from infilling_eval._score.metrics import clusters_of

LINES = {"python": 1033, "javascript": 1717, "java": 2008, "go": 2237, "cpp": 1702, "rust": 2146}
CASES = [{"input": "1\n", "output": ["2\n"]}]


@pytest.fixture
def pack(monkeypatch):
    folder = shared("humanevalpack")
    monkeypatch.setenv("FIM_DATA_DIR", str(folder.parent))
    assert benchmarks()["humanevalpack"]["data"] == "FIM_DATA_DIR"  # so nothing is downloaded
    return folder


def own(**changes):
    pieces = {"prompt": "int f() {\n", "canonical_solution": "return 1;\n}", "test": "int main() { return f() - 1; }"}
    return {"task_id": "mine/0", "language": "cpp"} | pieces | changes


def published(task_id="Python/0", **changes):
    pieces = {"prompt": "def f():\n", "canonical_solution": "    return 1\n", "entry_point": "f"}
    test = "def check(f):\n    assert f() == 1\n\ncheck(f)\n"
    return {"task_id": task_id, "declaration": "", "buggy_solution": "", "test": test} | pieces | changes


def filled(text):
    return [line for line in text.split("\n") if line.strip()]


# Our own format


@pytest.mark.parametrize(
    ("spelling", "name"), [("C++", "cpp"), ("js", "javascript"), ("golang", "go"), ("rs", "rust"), ("C#", "csharp")]
)
def test_a_record_with_tests_is_in_the_language_that_it_names(spelling, name):
    [problem] = read_problems([own(language=spelling)])
    assert (problem.language, problem.entry_point, problem.test) == (name, "", own()["test"])


def test_tests_that_define_check_are_python_whatever_else_the_record_holds():
    plain = {"task_id": "a", "prompt": "def f():\n", "entry_point": "f", "test": "def check(f):\n    assert f()"}
    junk = {"language": "java", "test_kind": "stdio", "frame": 3, "protocol": "none", "buggy_solution": ""}
    assert read_problems([plain | junk | {"declaration": ""}]) == read_problems([plain])


def test_a_function_named_check_does_not_make_a_record_python():
    [problem] = read_problems([own(language="js", entry_point="check", test="console.assert(check(1))")])
    assert problem.language == "javascript"


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"language": "cobol"}, "'language' is 'cobol'"),
        ({"test": " "}, "'test' is"),
        ({"test_kind": "junit"}, "'test_kind' is 'junit'"),
        ({"language": "python", "test_kind": "io", "test": "[]"}, "'test_kind' is 'io'"),
        ({"frame": "int f();"}, "{{completion}}"),
        ({"protocol": "none"}, "protocol"),
        ({"test_kind": "stdio"}, "a list of tests"),
        ({"test_kind": "stdio", "test": []}, "lists no tests"),
        ({"test_kind": "stdio", "test": [{"input": 1, "output": ["1"]}]}, "test[0]: 'input' is 1"),
        ({"test_kind": "stdio", "test": [{"input": "", "output": []}]}, "test[0]: 'output'"),
    ],
)
def test_a_bad_field_is_refused_with_its_line(tmp_path, changes, error):
    path = write_lines(tmp_path / "p.jsonl", [own(task_id="first"), own(**changes)])
    with pytest.raises(FimError) as raised:
        read_problems(path)
    assert f"{path}, line 2" in str(raised.value)
    assert error in str(raised.value)


@pytest.mark.parametrize("rule", ["single_line", "multi_line", "random_span"])
def test_cuts_within_a_frame_keep_the_program_and_read_back(tmp_path, rule):
    frame = "if 1:\n    {{completion}}  # end\n"
    pieces = {"prompt": "Add one.\nif 1:\n    ", "canonical_solution": "n = input()\n    print(n)", "suffix": "  # end"}
    record = own(language="py", test_kind="stdio", test=CASES, frame=frame, protocol="safim-block", **pieces)
    tasks = build(rule, tmp_path / "tasks.jsonl", source=[record])
    assert read_problems(tmp_path / "tasks.jsonl") == tasks
    programs = {code_of(task, task.canonical_solution) for task in tasks}
    assert programs == {"if 1:\n    n = input()\n    print(n)  # end\n"}


@pytest.mark.parametrize("record", [own(), own(language="python", test_kind="stdio", test=CASES)])
def test_compat_refuses_all_but_check(tmp_path, record):
    with pytest.raises(FimError, match="runs only Python tests"):
        compat.check_correctness(record, "", 3)
    with pytest.raises(FimError, match="runs only Python tests"):
        compat.read_problems(str(write_lines(tmp_path / "p.jsonl", [record])))


# HumanEvalPack


def test_pythons_records_keep_the_hash_that_they_have_in_our_own_format():
    as_our_own = {name: value for name, value in published().items() if name not in ("declaration", "buggy_solution")}
    assert find_benchmark([published()]).sha256() == find_benchmark([as_our_own]).sha256()


def test_the_translations_of_one_function_are_one_cluster():
    problems = read_problems([published("Python/3"), published("CPP/3", test="int main() {}"), published("Java/4")])
    assert clusters_of(problems).size() == 2
    assert evaluate([{"task_id": "Python/0", "completion": "    pass"}], problems=[published()])["pass@1"] == 0


def test_a_score_on_some_of_a_languages_records_is_partial():
    assert evaluate([{"task_id": "Python/0", "completion": "    return 1"}], problems=[published()]).partial


def test_pythons_programs_and_their_cuts_get_the_usual_imports_and_keep_their_line_numbers():
    answers = ["math.floor(1.5)", "len(hashlib.md5().name) - 2", "Counter('a')['a']", "np.ones(1)[0]", "os.EX_OK + 1"]
    [cut] = build("single_line", source=[published()])
    other = Problem(**cut.to_dict() | {"task_id": "mine"})
    samples = [{"task_id": "Python/0", "completion": f"    return {answer}\n"} for answer in answers]
    samples += [samples[0] | {"task_id": problem.task_id} for problem in (cut, other)]
    results = evaluate(samples, problems=[published(), cut, other], workers=1).results
    assert [result.passed for result in results] == [True, True, True, True, False, True, False]
    assert results[4].result == "failed: NameError: name 'os' is not defined (line 2: return os.EX_OK + 1)"


def test_gos_tests_need_their_setup():
    with pytest.raises(FimError, match="no 'test_setup'"):
        read_problems([published("Go/0")])


def test_an_id_names_its_language_and_its_function():
    assert [benchmark_of(each) for each in ("Java/3", "JavaScript/3", "Java/mine")] == [
        "humanevalpack_java",
        "humanevalpack_javascript",
        None,
    ]
    tasks = build("single_line", source=[published("Python/12"), published("Rust/12")])
    assert [function_number(each) for each in ("Go/12", "HumanEval/12", *(task.task_id for task in tasks))] == [
        12,
        None,
        12,
        12,
    ]


def test_the_records_load_as_they_are_by_path_and_by_name(pack):
    whole = find_benchmark("humanevalpack")
    assert (len(whole.problems), whole.warnings) == (984, ())
    for language in LINES:
        path = pack / f"{'js' if language == 'javascript' else language}.jsonl.gz"
        problems = read_problems(path)
        assert problems == load_benchmark(f"humanevalpack_{language}")
        for problem, line in zip(problems, gzip.decompress(path.read_bytes()).splitlines(), strict=True):
            record = json.loads(line)
            tests = record["test_setup"] + "\n" + record["test"] if language == "go" else record["test"]
            program = f"{record['prompt']}{record['canonical_solution']}\n{tests}"
            call = f"\ncheck({record['entry_point']})" if language == "python" else ""
            assert problem.program(problem.canonical_solution) == program + call
            assert (problem.language, whole.problems[record["task_id"]]) == (language, problem)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "program"),
    [("python", "sh"), ("javascript", "node"), ("java", "javac"), ("go", "go"), ("cpp", "g++"), ("rust", "rustc")],
)
def test_the_references_of_single_lines_pass(pack, tmp_path, language, program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed.")
    problems = tmp_path / "lines.jsonl"
    tasks = random.Random(0).sample(build("single_line", problems, source=f"humanevalpack_{language}"), 8)
    samples = [{"task_id": task.task_id, "completion": task.canonical_solution} for task in tasks]
    result = evaluate(samples, problems=problems, partial=True, workers=1)
    assert result["pass@1"] == 1
    assert not [reason for reason in result.left_out or () if "own reference" in reason]


def test_a_copy_that_lacks_languages_is_not_the_published_set(pack, tmp_path, monkeypatch):
    shutil.copy(pack / "python.jsonl.gz", tmp_path)
    write_lines(tmp_path / "go.jsonl", [{"text": "another file of that name"}])
    monkeypatch.setenv("FIM_DATA_DIR", str(tmp_path))
    written = eval_cli("build", "--benchmark", "humanevalpack", "-o", tmp_path / "out.jsonl", "--json").json
    assert (written["tasks"], written["published"]) == (164, False)
    assert "0 of 164 go tasks" in written["warnings"][0]


@pytest.mark.parametrize("language", slow_except(LINES, "java"))
def test_single_line_cuts_every_line_and_keeps_the_program(pack, tmp_path, language):
    name, output = f"humanevalpack_{language}", tmp_path / "tasks.jsonl"
    assert eval_cli("build", "--benchmark", "single_line", "--from", name, "-o", output).code == 0
    wholes = {problem.task_id: problem for problem in load_benchmark(name)}
    tasks = read_problems(output)
    assert len(tasks) == LINES[language]
    assert [task.to_dict() for task in tasks] == read_lines(output)
    for task in tasks:
        whole = wholes["/".join(task.task_id.split("/")[2:4])]
        assert filled(task.program(task.canonical_solution)) == filled(whole.program(whole.canonical_solution))
        assert task.language == language


def test_a_name_needs_a_rule(tmp_path):
    assert eval_cli("build", "--from", "humanevalpack", "-o", tmp_path / "o.jsonl").refused("--benchmark single_line")


@pytest.mark.slow
def test_pythons_references_pass(pack):
    problems = load_benchmark("humanevalpack_python")
    report = evaluate([{"task_id": each.task_id, "completion": each.canonical_solution} for each in problems])
    assert (report.benchmark, report["pass@1"]) == ("humanevalpack_python", 1)


def test_the_listing_names_the_toolchains_that_path_lacks(pack, tmp_path, monkeypatch):
    (tmp_path / "node").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("GOROOT", raising=False)
    listing = benchmarks()
    assert listing["humanevalpack_javascript"]["toolchains"] == {"node": str(tmp_path / "node")}
    assert [listing[f"humanevalpack_{name}"]["ready"] for name in ("python", "javascript", "go")] == [True, True, False]
    assert "Runs go (not on PATH)" in eval_cli("benchmarks").out
