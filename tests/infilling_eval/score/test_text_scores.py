"""Scoring by text, through the commands: figures, intervals, groups, stored results and reports."""

import csv
import json
import math
import random
import subprocess
import sys

import numpy as np
import pytest
from support import eval_cli, read_lines, run, write_lines

import fim
from infilling_eval import TextResult, evaluate, load_benchmark, report


def problem(number, **changes):
    record = {
        "task_id": f"t/{number}",
        "prompt": f"int f{number}() {{\n",
        "suffix": "}\n",
        "canonical_solution": f"  return {number};\n",
        "language": ("c", "java")[number % 2],
        "kind": ("line", "cursor", "block")[number % 3],
        "repo": "shop",
        "path": f"{number // 5}.c",
    }
    return record | changes


def answers(problems, is_right=lambda number: True):
    return [
        {"task_id": each["task_id"], "completion": each["canonical_solution"] if is_right(number) else "  retorn x;"}
        for number, each in enumerate(problems)
    ]


def ratio(a, b):
    """Twice the longest common subsequence, over both lengths."""
    row = [0] * (len(b) + 1)
    for x in a:
        before, row = row, [0]
        for j, y in enumerate(b):
            row.append(before[j] + 1 if x == y else max(before[j + 1], row[j]))
    return 2 * row[-1] / (len(a) + len(b))


@pytest.fixture
def problems(tmp_path):
    return write_lines(tmp_path / "problems.jsonl", [problem(number) for number in range(60)])


def scored(problems, name, is_right, *options):
    samples = write_lines(problems.with_name(f"{name}.jsonl"), answers(read_lines(problems), is_right))
    return eval_cli(samples, "--problems", problems, "--json", *options).json


def test_rows_means_and_groups(problems):
    summary = scored(problems, "run", lambda number: number % 4 == 0)
    rows = read_lines(summary["results"])
    for row, each in zip(rows, read_lines(problems), strict=True):
        assert set(row) == {"task_id", "completion", "exact_match", "edit_similarity", "protocol"}
        assert row["exact_match"] is (row["completion"] == each["canonical_solution"])
        assert row["edit_similarity"] == pytest.approx(
            ratio(row["completion"].strip(), each["canonical_solution"].strip())
        )
    assert (summary["exact_match"], summary["protocol"], summary["clustered_by"]) == (0.25, "plain", "file")
    assert summary["edit_similarity"] == pytest.approx(np.mean([row["edit_similarity"] for row in rows]))
    assert not [key for key in summary if key.startswith("pass")]
    languages = summary["groups"]["language"]
    assert {name: (each["tasks"], each["exact_match"]) for name, each in languages.items()} == {
        "c": (30, 0.5),
        "java": (30, 0),
    }
    assert list(summary["groups"]["kind"]) == ["block", "cursor", "line"]
    assert set(languages["c"]["intervals"]) == {"exact_match", "edit_similarity"} < set(summary["intervals"])


def test_the_terminal_names_the_protocol_and_keeps_names_inert(tmp_path):
    records = [problem(0, language="c\x1b[2J"), problem(1)]
    problems = write_lines(tmp_path / "problems.jsonl", records)
    out = eval_cli(write_lines(tmp_path / "s.jsonl", answers(records)), "--problems", problems).out
    assert "plain" in out
    assert "no interval from one file" in out
    assert "java" in out
    assert "\x1b" not in out
    assert "pass@" not in out


def test_a_task_weighs_the_same_however_many_samples_it_has():
    records = [problem(0), problem(2, kind="line")]
    result = evaluate(answers(records[:1]) * 9 + answers(records[1:], lambda number: False), problems=records)
    assert result.exact_match == 0.5
    assert "groups" not in result
    assert result.results[0] == TextResult(
        task_id="t/0", completion="  return 0;\n", exact_match=True, edit_similarity=1, figures={}
    )


@pytest.mark.parametrize(("repositories", "unit"), [(9, "file"), (10, "repository")])
def test_the_cluster_is_a_repository_where_there_are_enough(repositories, unit):
    records = [problem(number, repo=f"r{number % repositories}") for number in range(60)]
    assert evaluate(answers(records), problems=records).clustered_by == unit


def test_tasks_without_a_path_are_clustered_by_the_text_that_they_make_up():
    text = "abcdefgh"
    records = [
        {"task_id": str(cut), "prompt": text[:cut], "canonical_solution": text[cut], "suffix": text[cut + 1 :]}
        for cut in range(8)
    ]
    assert evaluate(answers(records), problems=records)["intervals"]["exact_match"] is None


@pytest.mark.slow
def test_intervals_cover_the_truth_when_files_differ():
    draw = random.Random(0)
    records = [problem(number, path=f"{number // 8}.c", language="c", kind="") for number in range(30 * 8)]
    covered = covered_if_independent = 0
    for _ in range(100):
        chances = [draw.betavariate(0.5, 0.5) for _ in range(30)]
        result = evaluate(
            answers(records, lambda n, chances=chances: draw.random() < chances[n // 8]), problems=records
        )
        low, high = result["intervals"]["exact_match"]
        covered += low <= 0.5 <= high
        covered_if_independent += abs(result.exact_match - 0.5) <= 1.96 * math.sqrt(0.25 / len(records))
    assert covered >= 90
    assert covered_if_independent < 80


def test_nothing_runs_and_no_process_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr(sys, "platform", "darwin")
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    records = [{"task_id": "a", "prompt": "", "canonical_solution": code}]
    assert evaluate(answers(records), problems=records).exact_match == 1
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_scoring_by_text_needs_no_module_that_windows_lacks(problems):
    samples = write_lines(problems.with_name("s.jsonl"), answers(read_lines(problems)))
    code = "import sys; sys.modules.update(resource=None, pwd=None, termios=None); from infilling_eval import evaluate"
    code += "; print(evaluate(sys.argv[1], problems=sys.argv[2]).exact_match)"
    assert run(sys.executable, "-c", code, samples, problems).out == "1.0\n"


@pytest.mark.parametrize(
    ("records", "options", "words"),
    [
        ([problem(0, canonical_solution=None)], [], ["'t/0'", "canonical_solution"]),
        ([problem(0), load_benchmark("test")[0].to_dict()], ["--partial"], ["'t/0' has no tests", "a file of its own"]),
        ([problem(0), problem(1)], [], ["no sample for 1", "--partial"]),
        ([problem(0)], ["--tests", "plus"], ["--tests plus", "Leave it out"]),
        ([problem(0)], ["--protocol", "ccevl"], ["Did you mean 'cceval'"]),
        ([problem(0), problem(1, protocol="repoeval")], ["--partial"], ["plain, repoeval", "--protocol"]),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, records, options, words):
    problems = write_lines(tmp_path / "problems.jsonl", records)
    samples = write_lines(tmp_path / "samples.jsonl", [{"task_id": "t/0", "completion": ""}])
    assert eval_cli(samples, "--problems", problems, *options).refused(*words)
    assert sorted(tmp_path.iterdir()) == [problems, samples]


def test_results_scored_again_keep_nothing_of_the_first_scoring(problems):
    results = scored(problems, "run", bool, "--protocol", "devbench")["results"]
    assert "cosine" in read_lines(results)[0]
    eval_cli(results, "--problems", problems, "-o", results)
    assert set(read_lines(results)[0]) == {"task_id", "completion", "exact_match", "edit_similarity", "protocol"}
    assert read_lines(results)[0]["protocol"] == "plain"


def test_with_tests_a_protocol_changes_the_text_figures_and_not_what_runs():
    samples = [{"task_id": "test/0", "completion": "    return \n    unreached = "}]
    result = evaluate(samples, protocol="santacoder-qwen")
    assert (result["pass@1"], result.exact_match, result.protocol) == (0, 1, "santacoder-qwen")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: f"```c\n{text}```", "--postprocess strip-fences"),
        (lambda text: text + "  more();\n", "--postprocess first-line"),
        (lambda text: text + "<|endoftext|>", "--postprocess cut-at-marker"),
        (lambda text: "", "are empty"),
    ],
)
def test_advice_names_a_step_that_works(problems, spoil, words):
    samples = [each | {"completion": spoil(each["completion"])} for each in answers(read_lines(problems))]
    [warning] = evaluate(samples, problems=problems).warnings
    assert words in warning
    if "--postprocess" in words:
        fixed = evaluate(samples, problems=problems, postprocess=words.split()[1])
        assert (fixed.exact_match, fixed.warnings) == (1, ())


def test_other_warnings(problems):
    records = read_lines(problems)
    assert evaluate(answers(records, lambda number: False), problems=problems).warnings == ()
    assert "only 2 files" in evaluate(answers(records[:10]), problems=problems, partial=True).warnings[0]
    assert "no pass@k" in evaluate(answers(records), problems=problems, k=5).warnings[0]
    prompted = [each | {"prompted_as": "repoeval"} for each in answers(records)]
    assert "leave out --protocol" in evaluate(prompted, problems=problems, protocol="plain").warnings[0]
    assert evaluate(prompted, problems=problems).warnings == ()


def test_a_report_pairs_the_runs_and_gives_the_scorers_figures(problems):
    before = scored(problems, "before", lambda number: number % 4 == 0)
    after = scored(problems, "after", lambda number: number % 2 == 0 and number > 0)
    page = report([before["results"], after["results"]], problems.with_name("page.html"))
    for summary, figures in zip((before, after), page.runs, strict=True):
        assert all(figures[key] == summary[key] for key in ("exact_match", "edit_similarity", "protocol"))
        assert list(figures["interval"]) == summary["intervals"]["exact_match"]
    [comparison] = page.comparisons
    assert (comparison["difference"], comparison["lost"]) == (pytest.approx(14 / 60), ["t/0"])
    similarity = comparison["edit_similarity"]
    assert similarity["difference"] == pytest.approx(after["edit_similarity"] - before["edit_similarity"])
    assert 0 < similarity["interval"][0] < similarity["difference"]
    assert page.warnings == ()


def test_unlike_protocols_are_warned_of_even_without_summaries(problems):
    results = [scored(problems, name, bool, "--protocol", name)["results"] for name in ("plain", "repoeval")]
    for summary in problems.parent.glob("*.summary.json"):
        summary.unlink()
    page = problems.with_name("page.html")
    ran = eval_cli("report", *results, "--problems", problems, "-o", page)
    assert "different protocols, plain and repoeval" in ran.err
    assert "different protocols, plain and repoeval" in page.read_text()
    assert "protocol repoeval" in ran.out


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"exact_match": 1}, "line 2: `exact_match`"),
        ({"edit_similarity": 73}, "line 2: `edit_similarity` is 73"),
        ({"edit_similarity": math.nan}, "line 2: `edit_similarity`"),
        ({"protocol": "mine"}, "line 2: `protocol` is 'mine'"),
        ({"protocol": "repoeval"}, "mixes the protocols"),
    ],
)
def test_damaged_results_are_named(problems, changes, words):
    rows = read_lines(scored(problems, "run", bool)["results"])
    rows[1] |= changes
    with pytest.raises(fim.FimError, match=words):
        report(write_lines(problems.with_name("damaged.jsonl"), rows), problems.with_name("p.html"), problems=problems)


def test_the_summary_holds_the_protocol(problems):
    scored(problems, "run", bool, "--protocol", "SantaCoder_Qwen")
    assert json.loads(problems.with_name("run.jsonl_results.summary.json").read_text())["protocol"] == "santacoder-qwen"


@pytest.mark.parametrize(("protocol", "repeats", "warnings"), [("devbench", 2, 1), ("devbench", 1, 0), ("plain", 2, 0)])
def test_more_samples_are_warned_of_where_any_one_counts(tmp_path, protocol, repeats, warnings):
    records = [problem(number) for number in range(3)]
    results = [tmp_path / "a.jsonl", tmp_path / "b.jsonl"]
    for file, times in zip(results, (1, repeats), strict=True):
        evaluate(answers(records) * times, problems=records, protocol=protocol, output=file)
    page = report(results, tmp_path / "page.html", problems=records)
    assert ["different numbers of samples" in warning for warning in page.warnings] == [True] * warnings


def test_first_lines_tell_knowing_the_answer_from_knowing_when_to_stop():
    middles = ["a = 1\nb = 2\n", "\n  total = 10\n", "c = 3\n", "d = 4\n", "", ""]
    given = ["a = 1\nb = 2\nmore\n", "  total = 10\n", "c = 30\n", "d = 5\n", " \n", "x"]
    tasks = [{"task_id": str(n), "prompt": f"# {n}\n", "canonical_solution": each} for n, each in enumerate(middles)]
    report = evaluate([{"task_id": str(n), "completion": each} for n, each in enumerate(given)], problems=tasks)
    expected = {"first_line_match": 2 / 4, "correct_prefix": (1 + 1 + 1 + 4 / 5) / 4, "runs_on": 2 / 4, "quiet": 1 / 2}
    assert {name: report[name] for name in expected} == pytest.approx(expected)
    assert all(
        report["intervals"][name][0] <= value <= report["intervals"][name][1] for name, value in expected.items()
    )


def test_a_run_of_tests_has_first_line_match_too():
    summary = evaluate([{"task_id": "test/0", "completion": "    return "}]).to_dict()
    assert (summary["first_line_match"], summary["runs_on"], "quiet" in summary) == (1, 0, False)


def test_line_ends_decide_no_match():
    task = {"task_id": "0", "prompt": "if a:\r\n", "canonical_solution": "  b()\r\n  c()\r\n"}
    report = evaluate([{"task_id": "0", "completion": "  b()\n  c()\n"}], problems=[task])
    assert (report.exact_match, report.edit_similarity, report["correct_prefix"]) == (1, 1, 1)


def answered(tmp_path, name, problems, answer, **options):
    samples = [{"task_id": each["task_id"], "completion": answer(n, each)} for n, each in enumerate(problems)]
    problems_file = write_lines(tmp_path / "problems.jsonl", problems)
    return evaluate(samples, problems=problems_file, output=tmp_path / f"{name}.jsonl", **options)


def one_a_file(middles):
    return [{"task_id": str(n), "prompt": f"# {n}\n", "canonical_solution": each} for n, each in enumerate(middles)]


def test_a_model_that_writes_nothing_gains_nothing_from_empty_middles(tmp_path):
    problems = one_a_file([""] * 30 + [f"x = {n}\n" for n in range(40)])
    weak = answered(tmp_path, "weak", problems, lambda n, task: task["canonical_solution"] if n >= 68 else "y\n")
    silent = answered(tmp_path, "silent", problems, lambda n, task: "")
    assert (weak.exact_match, weak["quiet"], silent.exact_match, silent["quiet"]) == (2 / 40, 0, 0, 1)
    assert (silent.tasks, silent.partial) == (70, False)
    page = report([tmp_path / "weak.jsonl", tmp_path / "silent.jsonl"], tmp_path / "page.html")
    assert (page.comparisons[0]["difference"], page.ranking["runs"]) == (-2 / 40, ["weak", "silent"])


@pytest.mark.parametrize(("before", "is_only_stopping"), [("{}more\n", True), ("wrong\nmore\n", False)])
def test_a_comparison_says_when_a_gain_is_only_in_stopping(tmp_path, before, is_only_stopping):
    problems = one_a_file(f"x = {n}\n" for n in range(40))
    answered(tmp_path, "before", problems, lambda n, task: before.format(task["canonical_solution"]))
    answered(tmp_path, "after", problems, lambda n, task: task["canonical_solution"])
    command = "report", tmp_path / "before.jsonl", tmp_path / "after.jsonl", "-o", tmp_path / "page.html"
    [comparison] = eval_cli(*command, "--json").json["comparisons"]
    assert (comparison["difference"], comparison["first_line_match"]["difference"]) == (1, not is_only_stopping)
    assert ("only in stopping" in comparison["verdict"]) == is_only_stopping
    assert "First line match" in eval_cli(*command).out


def compared(tmp_path):
    [comparison] = report([tmp_path / "before.jsonl", tmp_path / "after.jsonl"], tmp_path / "page.html").comparisons
    return comparison


@pytest.mark.parametrize(("files", "rambling"), [(5, 5), (40, 5)])
def test_a_gain_that_is_too_few_to_tell_is_not_put_down_to_stopping(tmp_path, files, rambling):
    problems = one_a_file(f"x = {n}\n" for n in range(files))
    answered(tmp_path, "before", problems, lambda n, task: task["canonical_solution"] + "more" * (n < rambling))
    answered(tmp_path, "after", problems, lambda n, task: task["canonical_solution"])
    comparison = compared(tmp_path)
    assert comparison["verdict"].startswith("Too few to tell")
    assert "stopping" not in comparison["verdict"]


def test_rambling_that_was_cut_off_explains_no_gain(tmp_path):
    problems = one_a_file(f"x = {n}\ny = 1\n" for n in range(40))
    answered(tmp_path, "before", problems, lambda n, task: f"x = {n}\nwrong\nmore\n", postprocess="match-lines")
    answered(tmp_path, "after", problems, lambda n, task: task["canonical_solution"], postprocess="match-lines")
    assert compared(tmp_path)["verdict"] == "Significantly better: the 95% interval excludes zero."


def test_first_lines_are_compared_over_the_tasks_that_have_one(tmp_path):
    problems = one_a_file([""] + [f"x = {n}\n" for n in range(8)])
    answered(tmp_path, "before", problems, lambda n, task: "wrong", protocol="santacoder")
    answered(tmp_path, "after", problems, lambda n, task: task["canonical_solution"], protocol="santacoder")
    assert compared(tmp_path)["first_line_match"]["difference"] == 1


@pytest.mark.parametrize("protocol", ["plain", "repoeval"])
@pytest.mark.parametrize("has_tests", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("written", "steps", "runs_on"),
    [
        ("    return 1\n    more()\n", ["first-line"], 1),
        ("    return 1\n    more()\n", ["match-lines"], 1),
        ("    return 1\n<|endoftext|>\nmore()\n", ["cut-at-marker"], 0),
        (
            "Here:\n```python\ndef f():\n    return 1\n```\nDone.",
            ["strip-fences", "trim-prefix-overlap", "end-line"],
            0,
        ),
        ("```python\n    return 1\nprint(f())\n```", ["strip-fences", "trim-suffix-overlap"], 1),
    ],
)
def test_a_step_that_cuts_hides_no_running_on(tmp_path, protocol, has_tests, written, steps, runs_on):
    task = {"task_id": "0", "prompt": "def f():\n", "suffix": "print(f())\n", "canonical_solution": "    return 1\n"}
    if has_tests:
        task |= {"entry_point": "f", "test": "def check(f):\n    assert f() == 1\n"}
    summary = answered(tmp_path, "run", [task], lambda n, task: written, postprocess=steps, protocol=protocol)
    report(tmp_path / "run.jsonl", tmp_path / "table.csv")
    [row] = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    for name, expected in {"exact_match": 1, "first_line_match": 1, "correct_prefix": 1, "runs_on": runs_on}.items():
        assert summary[name] == float(row[name]) == expected


def test_a_model_is_not_quiet_for_having_been_cut():
    tasks = [{"task_id": "0", "prompt": "a()\n", "suffix": "print(b)\n", "canonical_solution": ""}]
    for written, step, quiet in (("print(b)\n", "trim-suffix-overlap", 0), ("```python\n```", "strip-fences", 1)):
        summary = evaluate([{"task_id": "0", "completion": written}], problems=tasks, postprocess=step)
        assert (summary.exact_match, summary["quiet"]) == (1, quiet)


def test_default_steps_are_no_unlike_setting(tmp_path):
    tasks = one_a_file(f"x = {n}\n" for n in range(8))
    problems = write_lines(tmp_path / "problems.jsonl", tasks)
    for name, kind, steps in [("fim", None, ()), ("chat", "chat", ()), ("raw", "chat", "first-line")]:
        samples = [{"task_id": task["task_id"], "completion": "x", "prompt_kind": kind} for task in tasks]
        evaluate(samples, problems=problems, postprocess=steps, output=tmp_path / f"{name}.jsonl")
    page = report([tmp_path / f"{name}.jsonl" for name in ("fim", "chat", "raw")], tmp_path / "page.html")
    assert page.warnings == ("fim and raw were scored with different settings: postprocess.",)
