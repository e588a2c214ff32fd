import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from support import eval_cli, write_lines

from fim._base.files import checksum
from infilling_eval import evaluate, load_benchmark, report
from infilling_eval._benchmarks.registry import find_benchmark

# One task from each function.
TASKS = list({problem.task_id.split("/")[2]: problem.task_id for problem in load_benchmark("single_line")}.values())


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(name, outcomes, tasks=TASKS):
    """An outcome is 0 or 1, or a list of them for a task's samples."""
    rows = [
        {"task_id": task, "completion": "x", "passed": bool(passed), "result": "passed" if passed else "failed: "}
        for task, outcome in zip(tasks, outcomes, strict=False)
        for passed in np.atleast_1d(outcome)
    ]
    return write_lines(Path(name), rows)


def compared(old, new):
    return report([results("old.jsonl", old), results("new.jsonl", new)], "r.csv").comparisons[0]


def settings(path, **fields):
    Path(path).write_text(json.dumps({"format_version": 1, "temperature": 0.0, "order": "psm"} | fields))


def run_folder(name, **fields):
    for benchmark in ("multi_line", "single_line"):
        results(f"{name}/{benchmark}/results.jsonl", [1], [load_benchmark(benchmark)[0].task_id])
        Path(f"{name}/{benchmark}/samples.jsonl").touch()
        settings(f"{name}/{benchmark}/samples.settings.json", **fields)
    return name


def test_one_function_has_no_interval():
    found = compared([0], [1])
    assert (found["difference"], found["interval"]) == (1, None)
    assert found["verdict"] == "Too few to tell: the shared tasks come from one function."
    assert found["verdict"] in eval_cli("report", "old.jsonl", "new.jsonl").out


@pytest.mark.parametrize("count", [2, 5, 6, 19])
def test_identical_differences_in_a_few_functions_leave_room_for_doubt(count):
    up, same = compared([0] * count, [1] * count), compared([1] * count, [1] * count)
    # At the low end, the chance that every function gains is 2.5%.
    assert ((up["interval"][0] + 1) / 2) ** count == pytest.approx(0.025)
    assert up["verdict"].startswith("Too few to tell" if count < 6 else "Significantly better")
    assert same["interval"][0] < -0.1 < 0.1 < same["interval"][1]
    assert "too few to tell" in same["verdict"].lower()


@pytest.mark.parametrize("count", range(2, 20))
@pytest.mark.slow
def test_a_few_functions_get_students_interval(count):
    passed = [50 + n % 2 for n in range(count)]
    found = compared([[1, 0]] * count, [[1] * n + [0] * (100 - n) for n in passed])
    t = (found["interval"][1] - found["difference"]) / (np.std(passed, ddof=1) / 100 / count**0.5)
    df, x = count - 1, (np.arange(10_000) + 0.5) * t / 10_000
    density = math.gamma(count / 2) / math.gamma(df / 2) / (df * math.pi) ** 0.5 * (1 + x**2 / df) ** (-count / 2)
    assert 2 * density.mean() * t == pytest.approx(0.95, abs=2e-5)


@pytest.mark.slow
def test_significance_agrees_with_the_sign_test():
    for gains, losses in itertools.product(range(1, 13), range(3)):
        rest = [1] * (100 - gains - losses)
        found = compared([0] * gains + [1] * losses + rest, [1] * gains + [0] * losses + rest)
        chance = 2 * sum(math.comb(gains + losses, n) for n in range(losses + 1)) / 2 ** (gains + losses)
        assert found["verdict"].startswith("Significantly better") == (chance <= 0.05), (gains, losses)


@pytest.mark.slow
def test_the_verdicts_on_many_functions():
    assert 0.8 < compared([0] * 60, [1] * 60)["interval"][0] < 0.9
    assert compared([1] * 60, [0, 1] * 30)["verdict"].startswith("Significantly worse")
    assert compared([1, 0] * 30, [0, 1] * 30)["verdict"].startswith("Not significant")
    assert compared([1, 0] * 30, [1, 0] * 30)["verdict"].startswith("No difference")
    assert "differ in only 5 of 60 functions" in compared([0] * 60, [1] * 5 + [0] * 55)["verdict"]
    apart = report([results("a.jsonl", [1]), results("b.jsonl", [1], TASKS[1:])], "r.md")
    assert apart.comparisons[0]["verdict"] == "The runs share no task."


def with_summary(name, outcomes, **scoring):
    """As if the tests had been run with these settings."""
    path = results(name, outcomes)
    summary = {
        "benchmark_sha256": find_benchmark("single_line").sha256(),
        "results_sha256": checksum(path),
        "format_version": 1,
        "python": "3.12",
        "settings": {"problems": None, "postprocess": [], "timeout": 3.0, "memory": 2**30} | scoring,
    }
    path.with_suffix(".summary.json").write_text(json.dumps(summary))
    return path


@pytest.mark.parametrize(
    ("scoring", "verdict"),
    [
        ({"postprocess": ["match-lines"]}, "Not comparable: only one run was scored with --postprocess match-lines"),
        ({"timeout": 30.0}, "Not comparable: the runs were scored with different --timeout"),
        ({"memory": 2**31}, "Not comparable: the runs were scored with different --memory"),
        ({"tests": "plus"}, "Not comparable: the runs were scored with different --tests"),
        ({"postprocess": ["strip-fences", "end-line"], "isolation": "gvisor"}, "Significantly better"),
    ],
)
def test_unlike_tests_and_limits_are_not_comparable(scoring, verdict):
    page = report([with_summary("a.jsonl", [0] * 30), with_summary("b.jsonl", [1] * 30, **scoring)], "r.csv")
    assert page.comparisons[0]["verdict"].startswith(verdict)
    standings = [entry["standing"] for entry in page.ranking["benchmarks"][0]["entries"]]
    assert standings == ([None, None] if verdict.startswith("Not") else ["best", "worse"])


def test_the_same_samples_are_no_better_for_the_references_whitespace():
    records = [{"task_id": str(n), "prompt": f"x{n} = ", "canonical_solution": "(\n    1,\n)"} for n in range(30)]
    problems = write_lines(Path("own.jsonl"), records)
    samples = [{"task_id": str(n), "completion": "(\n      1,\n  )"} for n in range(30)]
    for name, steps in (("bare", ()), ("restored", ["restore-whitespace"]), ("again", ["restore-whitespace"])):
        evaluate(samples, problems, postprocess=steps, output=f"{name}.jsonl")
    [found] = report(["bare.jsonl", "restored.jsonl"], "r.csv").comparisons
    assert found["difference"] == 1
    assert found["verdict"].startswith("Not comparable: only one run was scored with --postprocess restore-whitespace")
    assert report(["again.jsonl", "restored.jsonl"], "r.csv").comparisons[0]["verdict"].startswith("No difference")


@pytest.mark.parametrize(("second", "verdict"), [("y", "Not comparable"), ("x", "Significantly better")])
def test_where_any_sample_counts_more_of_them_are_no_gain(second, verdict):
    records = [{"task_id": str(n), "prompt": f"x{n} = ", "canonical_solution": "x"} for n in range(30)]
    problems = write_lines(Path("own.jsonl"), records)
    for name, completions in (("one", ["y"]), ("two", ["x", second])):
        samples = [{"task_id": str(n), "completion": completion} for n in range(30) for completion in completions]
        evaluate(samples, problems, protocol="devbench", output=f"{name}.jsonl")
    assert report(["one.jsonl", "two.jsonl"], "r.csv").comparisons[0]["verdict"].startswith(verdict)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_the_best_is_told_from_others_allowing_for_every_pair(count):
    losses = [6, 7, 9, 8][: count - 1]
    files = [results(f"lost{lost}.jsonl", [0] * lost + [1] * (160 - lost)) for lost in losses]
    page = report([*files, results("all.jsonl", [1] * 160)], "r.csv")
    expected = [("all", "best")]
    for lost in sorted(losses):
        differences = np.arange(160) < lost
        z = differences.mean() / (differences.std(ddof=1) / 160**0.5)
        chance = max(2 / 2**lost, math.erfc(z / 2**0.5))  # the sign test's, and the normal approximation's
        expected.append((f"lost{lost}", "worse" if chance * math.comb(count, 2) <= 0.05 else "within noise"))
    assert [(entry["run"], entry["standing"]) for entry in page.ranking["benchmarks"][0]["entries"]] == expected
    assert page.ranking["runs"] == [name for name, _standing in expected]
    assert dict(expected)["lost6"] == ("worse" if count == 2 else "within noise")


def test_a_run_is_not_best_for_having_had_the_easy_tasks():
    files = [results("few.jsonl", [1] * 9 + [0]), results("whole.jsonl", [1] * 10 + [0] * 50)]
    [found] = report(files, "r.csv").ranking["benchmarks"]
    assert [(entry["run"], entry["score"]) for entry in found["entries"]] == [("whole", 1), ("few", 0.9)]
    assert "over the tasks that every run has (10)" in found["verdict"]
    [apart] = report([files[0], results("rest.jsonl", [1], TASKS[20:])], "r.csv").ranking["benchmarks"]
    assert "no run is marked best: no task is in every run" in apart["verdict"]
    assert report(files[0], "r.csv").ranking is None


@pytest.mark.slow
def test_checkpoints_are_in_step_order_and_paired_with_the_earliest_or_the_baseline():
    files = [results(f"checkpoint-{step}/results.jsonl", [step > 200]) for step in (1000, 1200, 200)]
    names = ["checkpoint-200", "checkpoint-1000", "checkpoint-1200"]
    page = report(files, "r.csv")
    assert [run["name"] for run in page.runs] == names
    assert [(found["base"], found["difference"]) for found in page.comparisons] == [(names[0], 1)] * 2
    chosen = eval_cli("report", *files, "--baseline", "Checkpoint_1200/", "--json").json
    assert [run["name"] for run in chosen["runs"]] == names
    assert [(each["base"], each["difference"]) for each in chosen["comparisons"]] == [(names[2], -1), (names[2], 0)]
    assert eval_cli("report", *files, "--baseline", "base", "-o", "no.csv").refused("'base'", *names)
    assert not Path("no.csv").exists()


def test_more_samples_alone_flip_no_task():
    one = [0, 0, 0, 1, 1]
    hundred = [[1] + [0] * 99, [1] * 99 + [0], [1] * 100, [0] * 100, [1] + [0] * 99]
    found, mirrored = compared(one, hundred), compared(hundred, one)
    assert (found["gained"], found["lost"]) == (mirrored["lost"], mirrored["gained"]) == ([TASKS[2]], [TASKS[3]])
    assert compared([[0] * 100], [[1] + [0] * 99])["gained"] == [TASKS[0]]


@pytest.mark.slow
def test_unlike_generation_is_a_note_and_no_warning():
    files = [results(f"{name}.jsonl_results.jsonl", [1]) for name in "abcd"]
    settings("a.settings.json", model="one")
    settings("b.settings.json", model="two", temperature=0.8, heal=True, stop=["\n"])
    settings("c.settings.json", model="three", temperature=0, heal=False, stop=[])
    Path("d.settings.json").write_text("[")
    found = eval_cli("report", *files, "--json").json
    assert found["warnings"] == []
    assert found["notes"] == [
        "The runs were generated with different settings: temperature (0 in a, c; 0.8 in b), "
        'stop (unset in a, c; "\\n" in b), heal (off in a, c; on in b).'
    ]
    assert found["notes"][0] in eval_cli("report", *files).out
    assert report([files[0], *files[2:]]).notes == ()


@pytest.mark.slow
def test_runs_are_named_after_their_folders():
    folders = [run_folder("base"), run_folder("out/checkpoint-500", order="spm")]
    page = report(folders, "r.md")
    assert [(run["name"], run["title"], run["step"]) for run in page.runs] == [
        ("base", "multi_line", None),
        ("base", "single_line", None),
        ("checkpoint-500", "multi_line", 500),
        ("checkpoint-500", "single_line", 500),
    ]
    assert [found["title"] for found in page.comparisons] == ["multi_line", "single_line"]
    assert len(page.notes) == 1
    parts = report(["base/single_line", "out/checkpoint-500/single_line/results.jsonl"], "r.md")
    assert [run["name"] for run in parts.runs] == ["base", "checkpoint-500"]
    assert eval_cli("report", "out").refused("out", "no results.jsonl")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["x/a/out/r.jsonl", "x/b/out/r.jsonl"], ["a", "b"]),
        (["a/1/r.jsonl", "a/2/r.jsonl", "b/1/r.jsonl"], ["a/1", "a/2", "b/1"]),
        (["a/r.jsonl", "b/r.jsonl", "a.jsonl"], ["a/r.jsonl", "b/r.jsonl", "a"]),
        (["r.jsonl", "r_results.jsonl"], ["r.jsonl", "r_results.jsonl"]),
        (["checkpoint-2000/results.jsonl"], ["checkpoint-2000"]),
        (["checkpoint-2000/samples.jsonl_results.jsonl"], ["checkpoint-2000"]),
        (["tuned/single_line/results.jsonl"], ["tuned"]),
        (["a/out/results.jsonl", "b/out/results.jsonl"], ["a", "b"]),
        (["r.jsonl", "r.jsonl"], ["r", "r (2)"]),
    ],
)
def test_runs_that_would_share_a_name(paths, names):
    assert [run["name"] for run in report([results(path, [1]) for path in paths], "r.csv").runs] == names


@pytest.mark.parametrize(
    ("path", "model", "step"),
    [
        ("step_1000.jsonl", "out/checkpoint-5", 1000),
        ("global_step20/r.jsonl", "m", 20),
        ("step1/r.jsonl", "step2/checkpoint-0", 0),
        ("step-10k.jsonl", "m", 10_000),
        ("lockstep-3.jsonl", "stepfun/Step-3.5-Flash", None),
    ],
)
def test_the_step(path, model, step):
    settings(results(path, [1]).with_suffix(".settings.json"), model=model)
    assert report(path, "r.csv").runs[0]["step"] == step


def test_a_run_on_own_problems_is_named_after_its_folder():
    problems = write_lines(Path("mine.ndjson"), [{"task_id": "t", "prompt": "a", "canonical_solution": "x"}])
    samples = write_lines(Path("tuned/mine/samples.jsonl"), [{"task_id": "t", "completion": "x"}])
    evaluate(samples, problems, output="tuned/mine/results.jsonl")
    assert report("tuned/mine/results.jsonl", "r.csv").runs[0]["name"] == "tuned"


def test_own_problems_are_titled_after_their_files():
    for number, name in enumerate(["java.jsonl", "web/tasks.jsonl", "core/tasks.jsonl"]):
        problems = write_lines(Path(name), [{"task_id": "t", "prompt": name, "canonical_solution": "x"}])
        evaluate([{"task_id": "t", "completion": "x"}], problems, output=f"{number}.jsonl")
    runs = report(["0.jsonl", "1.jsonl", "2.jsonl"], "r.csv").runs
    assert [run["title"] for run in runs] == ["java", "web", "core"]
    assert {run["benchmark"] for run in runs} == {"custom"}


def test_a_problems_file_that_has_moved_is_named():
    problems = write_lines(Path("own.jsonl"), [{"task_id": "a", "prompt": "x = ", "canonical_solution": "1"}])
    evaluate([{"task_id": "a", "completion": "1"}], problems=problems, output="results.jsonl")
    problems.rename("moved.jsonl")
    assert eval_cli("report", "results.jsonl", "-o", "r.csv").refused("own.jsonl, which is no longer there")
    assert eval_cli("report", "results.jsonl", "-o", "r.csv", "--problems", "moved.jsonl").code == 0
