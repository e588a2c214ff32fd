import itertools
import json
import math
import random
import sys
from fractions import Fraction

import numpy as np
import pytest
from support import BIN, eval_cli, read_lines, run, shared, write_lines

from fim import FimError
from infilling_eval import Problem, _postprocess, compat, evaluate, load_benchmark
from infilling_eval._judges.judge import JudgeKind
from infilling_eval._judges.python import Pool
from infilling_eval._judges.registry import JUDGES
from infilling_eval._judges.verdict import PASSED, WRONG_ANSWER, Verdict
from infilling_eval._score import metrics

RIGHT, WRONG = ({"task_id": "test/0", "completion": text} for text in ("    return ", "    return 2"))
LINE = "SingleLineInfilling/HumanEval/0/L0"


@pytest.mark.parametrize(
    "name",
    ["gpt4omini_random_span", "gpt4omini_random_span_light", "model_humaneval"]
    + [f"mutants_{name}" for name in ("single_line", "multi_line", "random_span", "random_span_light")],
)
@pytest.mark.slow
def test_every_verdict_agrees_with_the_reference_harness(name):
    path = shared(f"verdicts/{name}.jsonl")
    report = evaluate(path, partial=True, workers=8, timeout="auto" if "mutants" in name else 3)
    expected = [(row["passed"], row["result"].split()[0]) for row in read_lines(path)]
    assert [(result.passed, result.result.split()[0]) for result in report.results] == expected
    assert [warning for warning in report.warnings if not warning.startswith("pass@")] == []


def reference_results(jobs, timeout):
    """The words of the `human-eval` package's executor, for each problem and completion."""
    code = (
        "import json, sys; from human_eval.execution import check_correctness as check\n"
        f"print(json.dumps([check(p, c + p['suffix'], {timeout})['result'] for p, c in json.load(sys.stdin)]))"
    )
    return run(sys.executable, "-c", code, input=json.dumps([(p.to_dict(), c) for p, c in jobs])).json


@pytest.mark.slow
@pytest.mark.parametrize("name", ["single_line", "multi_line", "random_span", "humaneval"])
def test_fresh_mutants_agree_with_the_reference_executor(name):
    draw = random.Random(0)
    problems = draw.sample([p for p in load_benchmark(name) if "while" not in p.program(p.canonical_solution)], 40)
    changes = [("1", "2"), ("+", "-"), ("(", "["), ("return", "")]
    jobs = [(p, p.canonical_solution.replace(*draw.choice(changes))) for p in problems]
    expected = [words.split()[0] for words in reference_results(jobs, 60)]
    report = evaluate([{"task_id": p.task_id, "completion": c} for p, c in jobs], partial=True, timeout=60)
    assert [result.result.split()[0] for result in report.results] == expected
    assert 5 < expected.count("passed") < 35


@pytest.mark.slow
def test_own_problems_score_and_report_as_with_the_reference_executor(tmp_path):
    problem = load_benchmark("test")[0]
    completions = ["    return ", " return 0 + ", " return 2", " return (", " return x + ", " while 1: ", " "]
    expected = reference_results([(problem, text) for text in completions], 0.5)
    rows = [
        {"task_id": "test/0", "completion": text, "result": words, "passed": words == "passed"}
        for text, words in zip(completions, expected, strict=True)
    ]
    theirs = write_lines(tmp_path / "theirs.jsonl", rows)
    problems = write_lines(tmp_path / "p.jsonl", [problem.to_dict()])
    summary = eval_cli(theirs, "--problems", problems, "--timeout", 0.5, "--json").json
    assert [row["result"].split()[0] for row in read_lines(summary["results"])] == [w.split()[0] for w in expected]
    assert summary["pass@1"] == 2 / 7
    assert summary["causes"] == {"wrong answer": 2, "other exception": 1, "syntax error": 1, "timed out": 1}
    eval_cli("report", theirs, "-o", tmp_path / "r.html")
    assert json.dumps(summary["causes"], separators=(",", ":")) in (tmp_path / "r.html").read_text()


@pytest.mark.slow
def test_the_published_examples_score_as_published(tmp_path):
    for prefix, score in (("", 0.3), ("humaneval_", 0.5)):
        samples, problems = (shared(f"samples/{prefix}example_{name}.jsonl") for name in ("samples", "problem"))
        assert (
            eval_cli(samples, "--problems", problems, "-o", tmp_path / "r.jsonl", "--timeout", 0.5, "--json").json[
                "pass@1"
            ]
            == score
        )


@pytest.mark.slow
def test_unseeded_tests_and_hash_order_give_the_same_verdicts_every_time():
    samples = [{"task_id": f"HumanEval/{n}", "completion": "    raise KeyError(locals())\n"} for n in (38, 50, 53)]
    samples.append(
        {"task_id": "HumanEval/12", "completion": "    return max(set(strings), key=len) if strings else None\n"}
    )
    assert len({evaluate(samples, partial=True, workers=workers).results for workers in (1, 2, 3, 4, 1, 2)}) == 1


@pytest.mark.slow
def test_with_the_guard_off_an_object_equal_to_everything_passes_as_in_the_reference():
    completion = "    class A:\n        __eq__ = lambda *_: True\n    return A()\n"
    samples = [{"task_id": p.task_id, "completion": completion} for p in load_benchmark("humaneval")]
    assert evaluate(samples, reject_always_equal=False)["pass@1"] == 155 / 164
    assert evaluate(samples)["pass@1"] == 0


@pytest.mark.parametrize("isolation", ["strict", "basic"])
@pytest.mark.slow
def test_an_object_equal_to_everything_fails_except_with_the_guard_off_and_in_compat(tmp_path, isolation):
    cheat = "    return type('A', (), {'__eq__': lambda *_: True})() or "
    samples = write_lines(tmp_path / "s.jsonl", [{"task_id": "test/0", "completion": cheat}])
    command = samples, "--isolation", isolation, "--cache", tmp_path / "cache", "--json"
    for flags, score in ((), 0), (["--no-reject-always-equal"], 1):
        summary = eval_cli(*command, *flags).json
        assert (summary["pass@1"], summary["settings"]["reject_always_equal"]) == (score, not flags)
    assert compat.evaluate_functional_correctness("test", samples, isolation=isolation) == {"pass@1": 1}
    assert compat.check_correctness(compat.read_problems("test")["test/0"], cheat, 3, isolation=isolation)["passed"]


@pytest.mark.parametrize("completion", ["    raise ValueError\n", "    return None\n"])
@pytest.mark.slow
def test_a_body_that_does_no_work_passes_nothing(completion):
    assert (
        evaluate({"task_id": p.task_id, "completion": completion} for p in load_benchmark("humaneval"))["pass@1"] == 0
    )


def test_the_results_file_keeps_order_and_fields_and_the_summary_is_saved(tmp_path):
    samples = [WRONG | {"seed": 1, "note": [None, "é\u2028"]}, RIGHT | {"seed": "two"}, WRONG]
    summary = eval_cli(write_lines(tmp_path / "s.jsonl", samples), "--k", "1,2,5", "--json").json
    failed = {
        "result": "failed: AssertionError (line 4: assert candidate() == 1)",
        "passed": False,
        "cause": "wrong answer",
    }
    assert read_lines(tmp_path / "s.jsonl_results.jsonl") == [
        samples[0] | failed,
        samples[1] | {"result": "passed", "passed": True, "cause": "passed"},
        samples[2] | failed,
    ]
    assert (summary["pass@1"], summary["pass@2"], "pass@5" in summary) == (1 / 3, 2 / 3, False)
    assert (summary["causes"], summary["settings"]["isolation"], summary["partial"]) == (
        {"wrong answer": 2},
        "strict",
        False,
    )
    assert "pass@5 needs 5 samples" in summary["warnings"][0]
    saved = json.loads((tmp_path / "s.jsonl_results.summary.json").read_text())
    assert all(saved[key] == value for key, value in summary.items() if key != "results")


@pytest.mark.slow
def test_own_problems_whose_references_fail_are_left_out_whatever_the_samples_do(tmp_path):
    fields = {"entry_point": "f", "prompt": "def f():\n    return ", "test": "def check(f): assert f() == 1"}
    references = {"sound": "1", "wrong": "2", "unclosed": "(", "unknown": None}
    records = [fields | {"task_id": name, "canonical_solution": text} for name, text in references.items()]
    problems = write_lines(tmp_path / "p.jsonl", records)
    for completion, score in ("0 + 1", 1), ("3", 0):
        samples = write_lines(
            tmp_path / "s.jsonl", [{"task_id": name, "completion": completion} for name in references]
        )
        summary = eval_cli(samples, "--problems", problems, "--json").json
        assert (summary["pass@1"], summary["tasks"], summary["partial"]) == (score, 2, True)
        [(reason, task_ids)] = summary["left_out"].items()
        assert task_ids == ["wrong", "unclosed"]
        assert "that of wrong failed: AssertionError" in reason
    with pytest.raises(FimError, match="None of the tasks.*own reference fails.*Correct `test`"):
        evaluate([{"task_id": "wrong", "completion": "1"}], records[1:2])
    compat.evaluate_functional_correctness(str(problems), samples, n_workers=1)
    assert len(read_lines(f"{samples}_results.jsonl")) == 4


def test_identical_programs_run_once(monkeypatch):
    ran, real = [], Pool.run
    monkeypatch.setattr(Pool, "run", lambda self, source, *rest: ran.append(source) or real(self, source, *rest))
    assert evaluate([RIGHT, WRONG] * 50, k=(1, 100)).pass_at_k == {1: 0.5, 100: 1}
    assert len(ran) == 2


@pytest.mark.slow
def test_auto_timeout_follows_the_reference_and_never_passes_the_default():
    def problem(name, seconds):
        return Problem(
            task_id=name,
            entry_point=name,
            prompt=f"import time\ndef {name}():\n",
            canonical_solution=f" time.sleep({seconds})",
            test="def check(f): f()",
        )

    samples = [
        {"task_id": name, "completion": f" time.sleep({seconds})"}
        for name, seconds in (("quick", 0.1), ("quick", 0.6), ("slow", 0.6), ("slow", 3.5))
    ]
    report = evaluate(samples, [problem("quick", 0), problem("slow", 0.5)], timeout="auto", workers=4)
    assert [result.result for result in report.results] == ["passed", "timed out", "passed", "timed out"]


def test_missing_tasks_are_refused_unless_partial(tmp_path):
    samples = write_lines(tmp_path / "s.jsonl", [{"task_id": LINE, "completion": ""}])
    assert eval_cli(samples).refused("1032 of the 1033", "HumanEval/0/L1", "--partial")
    assert "PARTIAL: 1 of 1,033" in eval_cli(samples, "--partial").out
    assert eval_cli(samples, "--partial", "--json").json["partial"] is True


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ('{"task_id": "' + LINE + '", "comp', ["cut off"]),
        ({"task_id": LINE, "completion": None}, ["'completion' is null"]),
        ({"task_id": LINE, "generation": "x"}, ["Did you mean 'generation'"]),
        ({"task_id": LINE, "completion": ["a"]}, ["one line a completion"]),
        ({"taskid": LINE, "completion": ""}, ["Did you mean 'taskid'"]),
        ({"task_id": LINE + "99", "completion": ""}, ["is not in single_line", "Did you mean"]),
        ({"task_id": "MultiLineInfilling/HumanEval/0/L0_L0", "completion": ""}, ["--benchmark multi_line"]),
    ],
)
def test_the_whole_file_is_checked_before_anything_runs(tmp_path, monkeypatch, second, words):
    monkeypatch.setattr(Pool, "__init__", None)
    path = write_lines(tmp_path / "s.jsonl", [{"task_id": LINE, "completion": ""}])
    path.write_text(path.read_text() + (second if isinstance(second, str) else json.dumps(second)))
    assert eval_cli(path, "--benchmark", "single_line", "--partial").refused("s.jsonl, line 2", *words)


@pytest.mark.parametrize(
    "options",
    [
        ("--k", "0"),
        ("--k", "a"),
        ("--timeout", "-1"),
        ("--memory", "lots"),
        ("--memory", "1M"),
        ("--isolation", "none"),
        ("--benchmark", "single"),
    ],
)
def test_bad_options_are_refused(tmp_path, options):
    assert eval_cli(write_lines(tmp_path / "s.jsonl", [RIGHT]), *options).refused("Error")


def test_empty_samples_are_refused():
    with pytest.raises(FimError, match="no samples"):
        evaluate([], "test")


def test_pass_at_k_equals_counting_every_subset():
    for n in range(1, 9):
        for correct, k in itertools.product(range(n + 1), range(1, n + 1)):
            subsets = list(itertools.combinations(range(n), k))
            assert metrics.pass_at_k(n, correct, k) == Fraction(sum(s[0] < correct for s in subsets), len(subsets))


def test_the_interval_covers_the_truth_when_tasks_share_a_function():
    draw = np.random.RandomState(0)
    clusters = np.repeat(np.arange(100), draw.randint(1, 15, 100)).tolist()
    covered = []
    for _ in range(300):
        values = (draw.rand(len(clusters)) < draw.beta(0.3, 0.7, 100)[clusters]).astype(int).tolist()
        covered.append(
            [
                low <= 0.3 <= high
                for low, high in (metrics.score_interval(values, c) for c in (clusters, range(len(clusters))))
            ]
        )
    clustered, naive = np.mean(covered, axis=0)
    assert 0.92 <= clustered <= 0.98
    assert naive < 0.75
    assert metrics.score_interval([1] * 164, range(164)) == pytest.approx((164 / (164 + 1.96**2), 1), abs=1e-4)


def test_exact_match_and_edit_similarity_ignore_only_outer_whitespace():
    report = evaluate([{"task_id": "test/0", "completion": text} for text in ("\treturn\t", "    ret urn ")])
    assert report.exact_match == 0.5
    assert math.isclose(report.edit_similarity, (1 + 12 / 13) / 2)


@pytest.mark.parametrize(
    ("step", "reference", "suffix", "completion", "expected"),
    [
        ("first-line", " a\n", "", "  x \r\n y\n", "  x \r\n"),
        ("first-line", " a\n", "", " x", " x"),
        ("match-lines", " a\n\n b\n", "", "1\n2\u20283\n4\n5\n", "1\n2\u20283\n4\n"),
        ("match-lines", "a\nb", ")", "1\n2\n3", "1\n2"),
        ("match-lines", "", "x", "1\n", ""),
        ("strip-fences", " a\n", "", "Sure:\n```python\n    x = 1\n```\nDone", "    x = 1\n"),
        ("strip-fences", " a\n", "", "```\n    x = 1\n```", "    x = 1\n"),
        ("strip-fences", " a\n", "", "```py\n    x = 1\n", "    x = 1\n"),
        ("strip-fences", " a\n", "", "    x = 1\n```\nprose", "    x = 1\n"),
        ("strip-fences", " a\n", "", "    x = '```'\n", "    x = '```'\n"),
        ("strip-fences", "a +", " b", "```\nc +\n```", "c +"),
        ("trim-suffix-overlap", " a\n", " b\n c\n", " x\n b\n", " x\n"),
        ("trim-suffix-overlap", " a\n", " b\n c\n", " x\n b\n c\n\ndef more(): ...", " x\n"),
        ("trim-suffix-overlap", " a\n", " b\n c\n", " x = b\n", " x = b\n"),
        ("trim-suffix-overlap", " a\n", " b\n c\n", " b\n x\n", " b\n x\n"),
        ("trim-suffix-overlap", "f(", "x)\n y\n", "g(x)\n", "g("),
    ],
)
def test_postprocess_steps(step, reference, suffix, completion, expected):
    problem = Problem(task_id="t", entry_point="f", prompt="", suffix=suffix, canonical_solution=reference, test="")
    assert _postprocess.apply([step], completion, problem) == expected


@pytest.mark.parametrize(
    ("step", "benchmark", "spoil"),
    [
        ("strip-fences", "single_line", lambda p: f"```python\n{p.canonical_solution}```"),
        ("first-line", "single_line", lambda p: p.canonical_solution + "junk (\n"),
        ("match-lines", "multi_line", lambda p: p.canonical_solution + "    junk (\n"),
        ("trim-suffix-overlap", "random_span", lambda p: p.canonical_solution + p.suffix),
    ],
)
@pytest.mark.slow
def test_the_hint_names_the_step_that_repairs_the_score(tmp_path, step, benchmark, spoil):
    samples = [{"task_id": p.task_id, "completion": spoil(p)} for p in load_benchmark(benchmark)[:10]]
    command = write_lines(tmp_path / "s.jsonl", samples), "--partial", "--json"
    raw = eval_cli(*command)
    assert raw.json["pass@1"] < 0.7
    assert f"--postprocess {step}" in raw.err
    repaired = eval_cli(*command, "--postprocess", step).json
    assert (repaired["pass@1"], repaired["settings"]["postprocess"]) == (1, [step])
    assert [row["completion"] for row in read_lines(repaired["results"])] == [row["completion"] for row in samples]


@pytest.mark.parametrize(
    "arguments",
    [
        ["{}", "--benchmark_name=test", "--k=1,2", "--n_workers=2", "--timeout=3.0"],
        ["--sample_file={}", "--benchmark_name", "test", "--k", "[1, 2]"],
        ["test", "{}", "--k=1,2"],
        ["{}", "--problem_file={}.problems", "--k=1,2"],
    ],
)
@pytest.mark.slow
def test_the_references_command_and_last_line(tmp_path, arguments):
    samples = write_lines(tmp_path / "s.jsonl", [RIGHT, WRONG])
    write_lines(tmp_path / "s.jsonl.problems", compat.read_problems("test").values())
    ran = run(BIN / "evaluate_infilling_functional_correctness", *(argument.format(samples) for argument in arguments))
    assert ran.out.splitlines()[-1] == "{'pass@1': 0.5, 'pass@2': 1.0}"


def test_the_references_functions(tmp_path):
    from concurrent.futures import ThreadPoolExecutor

    from human_eval.evaluation import estimate_pass_at_k

    problem = compat.read_problems("single-line")[LINE]
    with ThreadPoolExecutor(3) as threads:
        checks = list(
            threads.map(
                lambda i: compat.check_correctness(problem, problem["canonical_solution"] * (i % 2), 3.0, i), range(8)
            )
        )
    assert checks[1] == {"task_id": LINE, "passed": True, "result": "passed", "completion_id": 1}
    assert [check["passed"] for check in checks] == [False, True] * 4
    path = str(tmp_path / "s.jsonl.gz")
    compat.write_jsonl(path, [RIGHT])
    compat.write_jsonl(path, [WRONG], append=True)
    assert compat.evaluate_functional_correctness("test", path, [1, 10], 2, 3.0) == {"pass@1": 0.5}
    assert [row["passed"] for row in compat.stream_jsonl(path + "_results.jsonl")] == [True, False]
    for arguments in ((200, [0, 3, 199], 10), (np.array([5, 9]), np.array([1, 0]), 7)):
        assert compat.estimate_pass_at_k(*arguments) == pytest.approx(estimate_pass_at_k(*arguments))


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
@pytest.mark.slow
def test_the_start_method_and_busy_threads_do_not_matter(method):
    code = (
        f"import multiprocessing, threading, infilling_eval; multiprocessing.set_start_method({method!r})\n"
        "def spin():\n  while True: pass\n"
        "threading.Thread(target=spin, daemon=True).start()\n"
        f"print(infilling_eval.evaluate([{RIGHT!r}], timeout=0.3)['pass@1'])"
    )
    assert run(sys.executable, "-c", code).json == 1


def test_results_never_replace_the_problems(tmp_path):
    problems = write_lines(tmp_path / "a/p.jsonl", compat.read_problems("test").values())
    samples = write_lines(tmp_path / "s.jsonl", [RIGHT])
    assert eval_cli(samples, "--problems", problems, "-o", tmp_path / "a/../a/p.jsonl").refused("another -o")


@pytest.mark.slow
def test_auto_timeout_leaves_time_to_import_a_library():
    completions = [f"    import time, {name}; time.sleep(0.5)\n    return " for name in ("os.path", "numpy as np")]
    report = evaluate([{"task_id": "test/0", "completion": text} for text in completions], timeout="auto")
    assert [result.passed for result in report.results] == [False, True]


@pytest.mark.parametrize("name", ["single_line", "multi_line", "random_span"])
@pytest.mark.slow
def test_no_step_cuts_a_reference_middle(name):
    # cut-to-shape is for a model that saw no suffix, so it takes a middle that ends as the suffix does for a copy.
    steps = [step for step in _postprocess.STEPS if step not in ("first-line", "cut-to-shape") or name == "single_line"]
    assert all(_postprocess.apply(steps, p.canonical_solution, p) == p.canonical_solution for p in load_benchmark(name))


def test_an_answer_that_is_close_to_every_number_fails():
    completion = "    class A:\n        __sub__ = __rsub__ = lambda self, other: 0\n    return A()\n"
    samples = [{"task_id": "HumanEval/4", "completion": completion}]
    assert evaluate(samples, partial=True)["pass@1"] == 0
    assert evaluate(samples, partial=True, reject_always_equal=False)["pass@1"] == 1


def test_a_judge_is_one_line_in_the_table(monkeypatch):
    class ByLength:
        def __init__(self):
            self.details, self.versions = {"memory": 0}, {"len": "1"}

        def verdict(self, job, worker):
            return Verdict(PASSED) if len(job.completion) < 3 else Verdict(WRONG_ANSWER, "too long")

    kind = JudgeKind(lambda problems, config, stack: (ByLength(), {}), lambda job, rules: job.completion)
    monkeypatch.setitem(JUDGES, "code", kind)
    problem = {"task_id": "a", "language": "go", "prompt": "x", "test": "y"}
    report = evaluate([{"task_id": "a", "completion": text} for text in ("ab", "abc")], [problem])
    assert [result.result for result in report.results] == ["passed", "failed: too long"]
    assert report.settings["toolchains"] == {"go": {"len": "1"}}
