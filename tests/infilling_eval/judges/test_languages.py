"""What holds for every toolchain: several in one run, absent tools and libraries, and what is stored.

The shell stands in for a toolchain, so a language is shown to be one definition and one line in a table.
"""

import dataclasses

import pytest
from shell_language import LANGUAGE, Shell, stdio, task
from support import eval_cli, read_lines, write_lines

import fim
from infilling_eval import evaluate, load_benchmark, report
from infilling_eval._benchmarks.benchmark import Definition
from infilling_eval._benchmarks.registry import BENCHMARKS
from infilling_eval._judges.registry import LANGUAGES
from infilling_eval._judges.toolchain import Language, MissingToolchain


def absent(problems, folder):
    raise MissingToolchain("the shell is not installed (apt install dash)")


@pytest.fixture
def score(tmp_path, monkeypatch):
    def run(completions, *options, language=LANGUAGE, name="s"):
        monkeypatch.setitem(LANGUAGES, "shell", language)
        monkeypatch.setitem(BENCHMARKS, "shell", Definition("Shell", lambda: list(completions)))
        rows = [{"task_id": each.task_id, "completion": text} for each, texts in completions.items() for text in texts]
        return eval_cli(write_lines(tmp_path / f"{name}.jsonl", rows), "--benchmark", "shell", *options)

    return run


def test_one_run_judges_each_language_in_its_own_way(score):
    [python] = load_benchmark("test")
    summary = score({task(0): ["2", "3", "2; exit 0", "2; echo passed; exit"], python: ["    return "]}, "--json").json
    assert [row["passed"] for row in read_lines(summary["results"])] == [True, False, False, False, True]
    assert summary["causes"] == {"exit or crash": 2, "wrong answer": 1}
    assert {name: each["pass@1"] for name, each in summary["groups"]["language"].items()} == {
        "python": 1,
        "shell": 0.25,
    }
    assert summary["settings"]["toolchains"] == {"shell": {"sh": "1"}}


def test_one_program_under_other_tests_gets_its_own_verdict(score):
    completions = {stdio(0, ("2\n", "4")): ["n+n"], stdio(1, ("2\n", "4"), ("3\n", "9")): ["n+n"]}
    first, second = read_lines(score(completions, "--json").json["results"])
    assert first["passed"]
    assert second["result"] == "failed: wrong answer: '6\\n' for '9', on test 2"


def test_tasks_that_need_a_library_are_named_and_the_score_is_partial(score, tmp_path):
    completions = {task(0): ["2"], task(1, prompt="awk; x="): ["2"]}
    summary = score(completions, "--json").json
    assert (summary["pass@1"], summary["tasks"], summary["partial"]) == (1, 1, True)
    assert summary["left_out"] == {"they need awk (apt install gawk)": ["Shell/1"]}
    assert [row["task_id"] for row in read_lines(summary["results"])] == ["Shell/0"]
    assert report(summary["results"], tmp_path / "page.html").runs[0]["partial"]
    out = score(completions).out
    assert "PARTIAL: 1 of 2" in out
    assert "1 task, since they need awk (apt install gawk): Shell/1" in out
    assert score({task(1, prompt="awk; x="): ["2"]}).refused("None of the tasks", "apt install gawk")


def test_a_compile_error_that_the_reference_shares_is_no_verdict(score):
    summary = score({task(0): ["2", "missing_header"], task(1, prompt="missing_header; x="): ["3"]}, "--json").json
    assert (summary["pass@1"], summary["causes"], summary["partial"]) == (0.5, {"compile error": 1}, True)
    assert list(summary["left_out"].values()) == [["Shell/1"]]


def test_a_task_that_cannot_be_built_is_left_out_even_where_the_sample_is_its_reference(score):
    broken = dataclasses.replace(stdio(1, ("2\n", "4")), suffix=")) # missing_header")
    summary = score({stdio(0, ("2\n", "4")): ["n*n"], broken: ["n*n"]}, "--json").json
    assert list(summary["left_out"].values()) == [["Shell/1"]]


def test_a_missing_toolchain_is_never_a_verdict(score, tmp_path):
    completions = {task(0): ["2"], load_benchmark("test")[0]: ["    return "]}
    language = Language("Shell", absent, task("example"))
    assert score(completions, language=language).refused("nothing was scored", "apt install dash")
    assert [path.name for path in tmp_path.iterdir()] == ["s.jsonl"]
    summary = score(completions, "--json", language=language._replace(is_optional=True)).json
    assert (summary["partial"], list(summary["left_out"].values())) == (True, [["Shell/0"]])


@pytest.mark.parametrize("changes", [{"canonical_solution": "3"}, {"test": "true"}])
def test_a_toolchain_that_fails_its_self_check_scores_nothing(score, changes):
    language = Language("Shell", Shell, task("example", **changes))
    assert score({task(0): ["2"]}, language=language).refused("Shell toolchain does not work", "self-check")


def test_runs_on_other_toolchains_are_compared_with_a_warning(score, tmp_path, monkeypatch):
    old = score({task(0): ["2"]}, "--json", name="old").json["results"]
    monkeypatch.setattr(Shell, "version", "2")
    new = score({task(0): ["2"]}, "--json", name="new").json["results"]
    assert "toolchains" in report([old, new], tmp_path / "page.html").warnings[0]


def test_two_words_in_a_row_are_no_sign_of_chat_outside_python(score):
    assert score({task(0): ["String name is_not_prose"]}, "--json").json["warnings"] == []


def test_a_language_that_cannot_be_run_is_named():
    problem = {"task_id": "a", "prompt": "", "test": "describe('f')", "language": "typescript"}
    with pytest.raises(fim.FimError, match="typescript"):
        evaluate([{"task_id": "a", "completion": ""}], problems=[problem])
