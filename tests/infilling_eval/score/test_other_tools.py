"""Other tools' sample files, written here as those tools write them, against the recorded verdicts and our own format."""

import dataclasses
import gzip
import json
import os
import random
import threading
import tracemalloc
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import eval_cli, read_lines, shared, write_lines

from fim import FimError
from infilling_eval import Problem, evaluate, load_benchmark
from infilling_eval._benchmarks.problems import read_problems
from infilling_eval._score.importers.programs import middle_of

TEXTS = [
    Problem(
        task_id=f"t/{n}",
        prompt=f"\nint f{n}() {{\n",
        suffix="\n}\n",
        canonical_solution=f"  return {n};",
        path=f"{n}.c",
    )
    for n in range(12)
]
RIGHT = {problem.task_id: [problem.canonical_solution] for problem in TEXTS}


def program(problem, middle):
    return problem.prompt + middle + problem.suffix


def bigcode_middles(problems, middles):
    return [middles.get(problem.task_id, []) for problem in problems]


def bigcode_programs(problems, middles):
    return [[program(problem, middle).lstrip() for middle in middles.get(problem.task_id, [])] for problem in problems]


def logged(doc, replies, filtered, name="create_test"):
    arguments = {"gen_args_0": {"arg_0": doc.get("prompt"), "arg_1": {"until": ["\ndef"]}}}
    return {
        "doc_id": 0,
        "doc": doc,
        "arguments": arguments,
        "resps": [replies],
        "filtered_resps": [filtered],
        "filter": name,
    }


def lm_eval(problems, middles):
    return [
        logged(problem.to_dict(), [text + "```\nDone." for text in texts], [program(problem, text) for text in texts])
        for problem in problems
        if (texts := middles.get(problem.task_id))
    ]


def evalplus(problems, middles):
    return [
        {"task_id": problem.task_id, "solution": program(problem, middle).lstrip()}
        for problem in problems
        for middle in middles.get(problem.task_id, [])
    ]


def answered(custom_id, *choices):
    body = {"model": "m", "choices": [{"index": 0, "finish_reason": "stop"} | choice for choice in choices]}
    return {"id": "batch_req_1", "custom_id": custom_id, "response": {"status_code": 200, "body": body}, "error": None}


def batch_of_choices(problems, middles):
    return [answered(task, *({"text": text} for text in texts)) for task, texts in reversed(middles.items())]


def batch_of_chats(problems, middles):
    return [
        answered(f"{task}@{number}", {"message": {"role": "assistant", "content": text}})
        for task, texts in middles.items()
        for number, text in enumerate(texts)
    ]


WRITERS = [bigcode_middles, bigcode_programs, lm_eval, evalplus, batch_of_choices, batch_of_chats]


def save(path, items, **options):
    if isinstance(items[0], list):
        path.write_text(json.dumps(items, **options))
        return path
    return write_lines(path, items)


def completions(report):
    found = defaultdict(list)
    for result in report.results:
        found[result.task_id].append(result.completion)
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "benchmark"),
    [("model_humaneval", "humaneval"), ("mutants_single_line", "single_line"), ("mutants_random_span", "random_span")],
)
def test_recorded_samples_get_their_verdicts_in_every_format(tmp_path, name, benchmark):
    recorded = [row for row in read_lines(shared(f"verdicts/{name}.jsonl")) if row["result"] != "timed out"]
    middles = defaultdict(list)
    for row in recorded:
        middles[row["task_id"]].append(row["completion"])
    problems = load_benchmark(benchmark)
    for writer in WRITERS:
        path = save(tmp_path / "samples.json", writer(problems, middles))
        rows = random.Random(writer.__name__).sample(recorded, 40)
        few = defaultdict(list)
        for row in rows:
            few[row["task_id"]].append(row["completion"])
        without_tests = [dataclasses.replace(problem, test="", entry_point="") for problem in problems]
        assert completions(evaluate(path, without_tests, partial=True)) == middles
        report = evaluate(save(path, writer(problems, few)), benchmark, partial=True)
        verdicts = [(result.task_id, result.completion, result.passed) for result in report.results]
        assert sorted(verdicts) == sorted((row["task_id"], row["completion"], row["passed"]) for row in rows)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_a_pipe_and_a_list_score_as_our_own_format_does(tmp_path, writer):
    middles = {task: [*texts, "", " é\r\n\ud800"] for task, texts in RIGHT.items()}
    ours = evaluate([{"task_id": task, "completion": text} for task in middles for text in middles[task]], TEXTS)
    items = writer(TEXTS, middles)
    path = save(tmp_path / "samples.json", items, indent=2)
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[path.read_bytes()], daemon=True).start()
    for source in (tmp_path / "pipe", path, iter(items)):
        report = evaluate(source, TEXTS)
        assert (completions(report), report.edit_similarity) == (middles, ours.edit_similarity)
        assert ["tasks' order" in warning for warning in report.warnings] == [True] * (writer is bigcode_middles)


@pytest.mark.parametrize("writer", WRITERS)
def test_the_results_are_small_and_make_a_page(tmp_path, writer):
    problems = write_lines(tmp_path / "problems.jsonl", (problem.to_dict() for problem in TEXTS))
    summary = eval_cli(save(tmp_path / "s.json", writer(TEXTS, RIGHT)), "--problems", problems, "--json").json
    assert max(len(json.dumps(row)) for row in read_lines(summary["results"])) < 200
    page = eval_cli("report", summary["results"], "-o", tmp_path / "page.html", "--json").json
    assert page["runs"][0]["exact_match"] == summary["exact_match"] == 1


def test_a_completion_is_read_whatever_stands_beside_it():
    others = evalplus(TEXTS, RIGHT)[0] | lm_eval(TEXTS, RIGHT)[0] | batch_of_chats(TEXTS, RIGHT)[0]
    assert completions(evaluate([others | {"completion": "x"}], TEXTS, partial=True)) == {"t/0": ["x"]}
    with pytest.raises(FimError, match="'completion' is null"):
        evaluate([others | {"completion": None}], TEXTS, partial=True)


CODE = st.text("x \n", max_size=5)


@given(CODE, CODE, CODE, st.sampled_from([str, str.strip, str.lstrip]))
def test_a_recovered_middle_makes_the_same_program(prompt, middle, suffix, change):
    problem = Problem(task_id="t", prompt="p" + prompt, suffix=suffix)
    whole = change(program(problem, middle))
    recovered = middle_of(whole, problem)
    assert program(problem, recovered).strip() == whole.strip()
    assert recovered == middle or change is str.strip


@pytest.mark.parametrize(
    ("solution", "words"),
    [
        ("int g() {\n  return 1;\n}\n", "from the line 'int f1() {'"),
        ("int f1() {\n  return 1;\n", "does not end with the suffix"),
        ("int f1() {\n}\n", "does not end with the suffix"),  # the prompt and the suffix would share a newline
    ],
)
def test_a_program_without_a_middle_is_refused(tmp_path, solution, words):
    path = write_lines(tmp_path / "s.jsonl", [evalplus(TEXTS, RIGHT)[0], {"task_id": "t/1", "solution": solution}])
    with pytest.raises(FimError, match=r"s.jsonl, line 2: .*'t/1' cannot be recovered.*`completion`") as refusal:
        evaluate(path, TEXTS, partial=True)
    assert words in str(refusal.value)


def test_a_rewritten_program_is_no_answer_to_an_infilling_task_without_a_suffix():
    sample = {"task_id": "SingleLineInfilling/HumanEval/2/L0", "solution": "def truncate_number(x):\n    return x % 1"}
    with pytest.raises(FimError, match="cannot be recovered"):
        evaluate([sample], partial=True)


@pytest.mark.parametrize("prompt", ['def f(x):\n    """Its root."""\n', "def f(x):\n"])
def test_whole_programs_get_the_verdicts_that_they_get_alone(prompt):
    test = "def check(candidate):\n    assert candidate(4) == 2\n"
    problem = Problem(task_id="t", prompt="\nimport math\ndef f(x): return 2\n" + prompt, test=test, entry_point="f")
    stripped = problem.prompt.strip()
    expected = {
        stripped + "\n    return math.sqrt(x)": True,
        stripped + "  \n    return math.sqrt(x)": True,
        stripped + "  # so\n    return math.sqrt(x)": True,
        stripped + "    return math.sqrt(x)": prompt == "def f(x):\n",
        "from __future__ import annotations\ndef f(x: Unknown):\n    return x // 2": True,
        "def f(x):\n    return math.sqrt(x)": False,
        "def g(x):\n    return 2": False,
        "": False,
        "def f(x):\r\n    return len('''\\\\\"''' + '{}\x0c\u2028') - 4": True,
        "half = 2\ndef f(x):\n    return x / half\nif __name__ == '__main__':\n    1 / 0": True,
        "```python\ndef f(x):\n    return 2\n```": False,
    }
    alone = evaluate(
        [{"task_id": "t", "completion": text} for text in expected], [dataclasses.replace(problem, prompt="")]
    )
    report = evaluate([{"task_id": "t", "solution": text} for text in expected], [problem])
    assert (
        [result.passed for result in report.results] == [each.passed for each in alone.results] == [*expected.values()]
    )
    assert report.causes == alone.causes
    assert "9 of the 11 programs from evalplus" in report.warnings[0]
    assert "mean nothing" in report.warnings[0]
    assert "evalplus.sanitize" in report.warnings[1]


def test_the_tests_keep_a_helper_that_sanitizing_removed(tmp_path):
    solution = "def decode_shift(s):\n    return ''.join(chr((ord(c) - 102) % 26 + 97) for c in s)"
    results = tmp_path / "results.jsonl"
    assert evaluate([{"task_id": "HumanEval/50", "solution": solution}], partial=True, output=results)["pass@1"] == 1
    assert evaluate(results, partial=True)["pass@1"] == 1


def test_middles_under_the_name_solution_are_refused():
    with pytest.raises(FimError, match="rename the field"):
        evaluate([{"task_id": "HumanEval/2", "solution": "    return number % 1.0\n"}], partial=True)


def test_prompts_place_the_rows_of_any_part_in_any_order():
    rows = bigcode_programs(TEXTS, RIGHT)
    assert completions(evaluate(rows[::-1], TEXTS)) == RIGHT
    report = evaluate(rows[2:], TEXTS, partial=True)
    assert (report.exact_match, report.tasks, report.warnings) == (1, 10, ())
    with pytest.raises(FimError, match="no sample for 2 of the 12"):
        evaluate(rows[2:], TEXTS)


def test_rows_that_keep_their_sentinels_give_their_middles():
    rows = [[f"<fim-prefix>{p.prompt}<fim-suffix>{p.suffix}<fim-middle>{p.canonical_solution}"] for p in TEXTS]
    assert completions(evaluate(rows[::-1], TEXTS)) == RIGHT


def test_fewer_rows_of_middles_are_the_first_only_if_that_is_said():
    rows = bigcode_middles(TEXTS, RIGHT)
    with pytest.raises(FimError, match=r"10 rows for 12 tasks.*--partial.*--limit_start"):
        evaluate(rows[:10], TEXTS)
    report = evaluate(rows[:10], TEXTS, partial=True)
    assert report.exact_match == 1
    assert "the first 10 of the 12" in report.warnings[0]
    assert evaluate([[], [], *rows[2:]], TEXTS, partial=True).exact_match == 1


def test_programs_that_fit_several_tasks_are_not_taken_for_the_first():
    problems = load_benchmark("single_line")
    rows = [[program(problem, problem.canonical_solution)] for problem in problems[3:20]]
    with pytest.raises(FimError, match="not in the tasks' order"):
        evaluate(rows, "single_line", partial=True)


def test_generations_for_another_set_of_the_same_size_are_refused():
    rows = [[problem.prompt.strip() + "\n    return 0"] for problem in load_benchmark("humaneval")]
    with pytest.raises(FimError, match="Check --benchmark"):
        evaluate(rows, "random_span_light")


@pytest.mark.parametrize(
    ("items", "words"),
    [
        ([["x"]] * 13, "13 rows for 12 tasks"),
        (bigcode_programs(TEXTS, RIGHT) * 2, "rows 1 and 13 both hold the prompt of 't/0'"),
        ([["x"], ["x", None]], "line 1, row 2: ['x', None] is not a list of strings"),
        ([["t/0", "x"], ["t/1", "x"]], "open with a task id"),
        ([["x"], {"task_id": "t/0", "completion": "x"}], "mixes lists and objects"),
        ([{"task_id": "t/0", "solution": ["x"]}], "line 1: 'solution' is ['x']"),
        ([logged(TEXTS[0].to_dict(), [["-1.5", "False"]], ["-1.5", "False"])], "generate_until"),
        ([logged(TEXTS[1].to_dict() | {"task_id": "t/0"}, ["x"], "x")], "another set with the same ids"),
        ([logged({"question": "?"}, ["x"], "x")], "line 1, doc: there is no 'task_id'"),
        ([answered("request-1", {"text": "x"})], "`custom_id` must be the task id"),
        ([{"custom_id": "t/0", "url": "/v1/completions", "body": {}}], "Give the batch's output file"),
        ([{"custom_id": "t/0", "response": {"status_code": 200, "body": {"output": []}}}], "/v1/chat/completions"),
        ([{"custom_id": "t/0", "response": None, "error": {"message": "Expired."}}], "No request of this batch"),
    ],
)
def test_bad_files_are_named(tmp_path, items, words):
    with pytest.raises(FimError, match=r"s\.json") as refusal:
        evaluate(save(tmp_path / "s.json", items), TEXTS, partial=True)
    assert words in str(refusal.value)


def test_generations_need_a_benchmark(tmp_path):
    assert eval_cli(save(tmp_path / "generations.json", [["x"]])).refused("generations.json", "--benchmark")


@pytest.mark.parametrize("is_named", [True, False])
def test_a_sample_under_two_filters_counts_once(is_named):
    lines = lm_eval(TEXTS, RIGHT)
    lines += [line | {"filter": "other", "filtered_resps": ["x"]} for line in lines]
    if not is_named:
        lines = [{name: value for name, value in line.items() if name != "filter"} for line in lines]
    report = evaluate(lines, TEXTS)
    assert completions(report) == RIGHT
    assert "12 lines are left out" in report.warnings[0]


def test_joined_logs_are_further_samples():
    report = evaluate(lm_eval(TEXTS, RIGHT) * 2, TEXTS)
    assert report.samples == 24
    assert "further samples" in report.warnings[0]


def test_a_filter_that_makes_no_program_gives_middles():
    lines = [logged(p.to_dict(), [p.canonical_solution, "x"], p.canonical_solution, "none") for p in TEXTS]
    report = evaluate(lines, TEXTS)
    assert (completions(report), report.warnings) == (RIGHT, ())
    report = evaluate([line | {"resps": [["Sure!"]]} for line in lines], TEXTS)
    assert completions(report) == RIGHT
    assert "taken as middles" in report.warnings[0]


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ({"response": None, "error": {"code": "batch_expired", "message": "Too late."}}, "Too late."),
        ({"response": {"status_code": 429, "body": {"error": {"message": "Slow down."}}}}, "429 and 'Slow down.'"),
        ({"response": {"status_code": 400, "body": None}, "error": "Too long."}, "Too long."),
        ({"response": None}, "no answer"),
        (answered("t/0@1"), "no answer"),
        (answered("t/0@1", {"message": {"content": None}, "finish_reason": "length"}), "'length'"),
        (answered("t/0@1", {"text": "", "finish_reason": "content_filter"}), "'content_filter'"),
    ],
)
def test_a_failed_request_is_never_a_sample(tmp_path, failure, words):
    path = write_lines(tmp_path / "s.jsonl", [*batch_of_chats(TEXTS, RIGHT), answered("t/0@1") | failure])
    with pytest.raises(FimError, match=r"line 13: request 't/0@1'.*--partial") as refusal:
        evaluate(path, TEXTS)
    report = evaluate(path, TEXTS, partial=True)
    assert completions(report) == RIGHT
    assert words in str(refusal.value)
    assert words in report.warnings[0]


def test_requests_that_went_to_the_error_file_are_missed():
    lines = batch_of_chats(TEXTS, {task: texts * 2 for task, texts in RIGHT.items()})
    assert "t/0 has 1. Check the batch's error file" in evaluate(lines[1:], TEXTS).warnings[0]


def santacoder_records():
    """Names repeat across languages, and here within one too."""
    return [
        {
            "name": "HumanEval_0_f",
            "language": language,
            "prompt": f"{language} {number}\nf(",
            "suffix": ")",
            "canonical_solution": f"{language}{number}",
            "tests": "",
        }
        for language in ("py", "java", "js")
        for number in range(2)
    ]


def as_logged(records, replies):
    return [logged(record, [reply], reply, "none") for record, reply in zip(records, replies, strict=True)][::-1]


def test_published_records_are_found_by_position_and_by_their_code(tmp_path, monkeypatch):
    records = santacoder_records()
    middles = [record["canonical_solution"] for record in records]
    write_lines(tmp_path / "santacoder_fim.jsonl", records)
    monkeypatch.setenv("FIM_DATA_DIR", str(tmp_path))
    for report in (evaluate([[middle] for middle in middles], "santacoder_fim"), evaluate(as_logged(records, middles))):
        assert (report.tasks, report.exact_match, report.protocol) == (6, 1, "santacoder")
    with pytest.raises(FimError, match=r"samples\[0\], doc: .* no tasks .* have its code"):
        evaluate(as_logged(records, middles), problems=records[:2])


@pytest.mark.parametrize("problems", [santacoder_records(), None])
def test_a_published_name_as_an_id_is_explained(problems):
    with pytest.raises(FimError, match="SantaCoderFIM/LANGUAGE/NAME"):
        evaluate([{"task_id": "HumanEval_0_f", "completion": ""}], problems=problems)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("devbench/tasks.jsonl.gz", lambda record: record["golden_completion"]),
        (
            "repoeval/function_level_completion_2k_context_codex.test.jsonl.gz",
            lambda record: record["metadata"]["ground_truth"],
        ),
    ],
)
def test_real_published_records_find_their_own_references(name, reference):
    records = [json.loads(line) for line in gzip.decompress(shared(name).read_bytes()).splitlines()]
    middles = [reference(record) for record in records]
    for source in ([[middle] for middle in middles], as_logged(records, middles)):
        report = evaluate(source, problems=shared(name), protocol="plain")
        assert (report.tasks, report.samples, report.exact_match) == (len(records), len(records), 1)


@pytest.mark.slow
def test_generations_of_one_line_over_the_record_limit_are_streamed(tmp_path):
    problems = [dataclasses.replace(TEXTS[0], task_id=str(n), canonical_solution="x") for n in range(700)]
    path = save(tmp_path / "generations.json", [["x" + " " * 50_000] * 2] * 700)
    assert path.stat().st_size > 64 * 2**20
    tracemalloc.start()
    try:
        report = evaluate(path, problems, keep_results=False)
        _now, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (report.samples, report.exact_match) == (1400, 1)
    assert peak < 16 * 2**20


@pytest.mark.parametrize(("custom_ids", "is_warned"), [(["a@0", "a@0"], True), (["a@0", "a@1"], False)])
def test_a_request_that_is_answered_twice_is_warned_of(custom_ids, is_warned):
    response = {"status_code": 200, "body": {"choices": [{"text": "1"}, {"text": "2"}]}}
    batch = [{"custom_id": custom_id, "response": response} for custom_id in custom_ids]
    scores = evaluate(batch, problems=[{"task_id": "a", "prompt": "x = ", "canonical_solution": "1"}])
    assert scores.samples == 4
    assert any("samples[1]: request 'a@0' has a second answer" in text for text in scores.warnings) == is_warned


@pytest.mark.parametrize(
    ("prompt", "rest", "middle"),
    [
        ("fn f() -> i32 {\n\n", "\n    1\n}", "    1\n}"),
        ("int f(){ \n", "\n  return 1;\n}", "\n  return 1;\n}"),
        ("int f(){\n", " return 1; }", " return 1; }"),
        ("int f(){\n  // Gives one.\n", " Always.\n  return 1;\n}", "  return 1;\n}"),
        ("int f(){ // one {\n", " return 1; }", None),
        ("int f(){ return\n", "ed; }", None),
    ],
)
def test_a_program_with_braces_may_go_on_from_the_stripped_prompt(prompt, rest, middle):
    assert middle_of(prompt.rstrip() + rest, Problem(task_id="t", prompt=prompt, language="cpp")) == middle


@pytest.mark.parametrize("language", ["rust", "cpp"])
def test_bigcodes_generations_for_humanevalpack_give_their_middles(language):
    pack = read_problems(shared(f"humanevalpack/{language}.jsonl.gz"))
    problems = [dataclasses.replace(problem, test="", entry_point="") for problem in pack]
    generations = [[f"{problem.prompt.rstrip()}\n{problem.canonical_solution.strip()}"] for problem in problems]
    report = evaluate(generations, problems)
    assert (report.tasks, report.exact_match) == (164, 1)
