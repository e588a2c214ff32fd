"""No command replaces one of its inputs, or a file of another kind than it writes."""

import os
import shutil

import pytest
from mock_server import serving
from support import eval_cli, read_lines, write_lines

from fim._base.humaneval import humaneval_path
from infilling_eval import evaluate, load_benchmark

RIGHT = {"task_id": "test/0", "completion": "    return "}
COMMANDS = {
    "results": ["score", "samples", "--problems", "problems"],
    "page": ["report", "results"],
    "built": ["build", "--benchmark", "single_line", "--from", "problems"],
}
FILES = ["samples", "problems", "results", "results.summary.json", "page", "built", "notes", "site", "appended"]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("originals")
    write_lines(folder / "samples", [RIGHT])
    write_lines(folder / "problems", [load_benchmark("test")[0].to_dict()])
    write_lines(folder / "appended", [RIGHT | {"passed": True, "result": "passed"}, RIGHT])
    (folder / "notes").write_text("Things to try\n")
    (folder / "site").write_text("<!doctype html>\n<title>My page</title>")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for output, words in COMMANDS.items():
            assert eval_cli(*words, "-o", output).code == 0
    return folder


@pytest.fixture
def folder(originals, tmp_path, monkeypatch):
    shutil.copytree(originals, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("own", COMMANDS)
@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_only_a_commands_own_output_is_replaced(folder, own, link):
    for name in FILES:
        target = name
        if link:
            target = f"link-{FILES.index(name)}"
            link(name, target)
        before = contents(folder)
        ran = eval_cli(*COMMANDS[own], "-o", target)
        if name == own:
            assert ran.code == 0, ran.err
        else:
            assert ran.refused(target, "would replace", "another -o")
            assert contents(folder) == before


@pytest.mark.parametrize("beside", ["new.summary.json", ".new.jsonl.journal"])
@pytest.mark.parametrize("name", ["samples", "problems", "notes"])
def test_the_files_beside_the_results_replace_nothing_either(folder, beside, name):
    os.link(name, beside)
    before = contents(folder)
    assert eval_cli(*COMMANDS["results"], "-o", "new.jsonl").refused(beside, "would replace")
    assert contents(folder) == before


def test_results_are_scored_again_in_place(folder):
    write_lines(folder / "results", [RIGHT | {"passed": False, "result": "timed out", "note": 1}])
    assert eval_cli("results", "-o", "results", "--json").json["pass@1"] == 1
    assert read_lines("results") == [RIGHT | {"passed": True, "result": "passed", "cause": "passed", "note": 1}]


def test_a_benchmarks_own_data_is_not_replaced(folder):
    shutil.copyfile(humaneval_path(), "HumanEval.jsonl.gz")
    assert eval_cli("build", "--benchmark", "humaneval", "-o", "HumanEval.jsonl.gz").refused("published file")


@pytest.mark.parametrize("name", ["x.tsv", "x.PDF", "x.jsonl", "x.html.gz"])
def test_a_page_is_not_given_another_formats_name(folder, name):
    assert eval_cli("report", "results", "-o", name).refused(name, ".html")
    assert not (folder / name).exists()


def test_a_report_is_a_mapping():
    report = evaluate([RIGHT])
    assert ("pass@1" in report, "pass@10" in report, 0 in report) == (True, False, False)
    assert dict(report) == report.to_dict()
    assert list(report) == list(report.to_dict())
    assert report.get("pass@10") is None


def test_generate_does_not_replace_a_file_that_is_named_like_its_settings(folder):
    (folder / "new.settings.json").write_text('{"editor.tabSize": 4}')
    with serving() as server:
        flags = "--benchmark single_line --backend openai --model m --preset qwen --limit 1 -o new.jsonl".split()
        assert eval_cli("generate", *flags, "--base-url", server.url).refused("new.settings.json", "would replace")
    assert (folder / "new.settings.json").read_text() == '{"editor.tabSize": 4}'
