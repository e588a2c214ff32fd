"""What `fim-eval` stored at commit 7c48ed8 resumes, scores and reports as it did there."""

import csv
import json
import shutil

import pytest
from mock_server import serving
from pin_scoring import COMMANDS, STORED, copy_of_stored, outcome
from support import eval_cli, read_lines, slow_except

EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.fixture
def stored(tmp_path, monkeypatch):
    folder = copy_of_stored(tmp_path)
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("name", slow_except(COMMANDS, "report of a run", "unfinished run"))
def test_a_command_gives_the_releases_figures_and_prompts(stored, name):
    assert outcome(COMMANDS[name], stored) == EXPECTED[name]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("unfinished samples", "unfinished.jsonl"),
        ("samples cut off in a line", "cut.jsonl"),
        ("samples of a corrected preset", "codegemma.jsonl"),
    ],
)
def test_resuming_keeps_every_whole_sample_and_can_be_repeated(stored, name, file):
    whole_lines, _, _cut_off = (stored / file).read_bytes().rpartition(b"\n")
    outcome(COMMANDS[name], stored)
    assert (stored / file).read_bytes().startswith(whole_lines)
    assert len(read_lines(stored / file)) == 6
    assert outcome(COMMANDS[name], stored) == {"figures": [{"samples": 6, "new": 0}], "prompts": []}


def test_an_interrupted_scoring_ends_with_the_releases_verdicts_and_no_journal(stored):
    outcome(COMMANDS["interrupted scoring"], stored)
    for row, released in zip(read_lines("interrupted.jsonl"), read_lines("by_tests.jsonl"), strict=True):
        assert released.items() <= row.items()
    assert not (stored / ".interrupted.jsonl.journal").exists()


def test_the_cache_opens_and_its_programs_run_again(stored):
    summary = eval_cli(*COMMANDS["cached scoring"].split(), "--json").json
    assert (summary["cache"], summary["warnings"]) == ({"hits": 0, "misses": 6}, [])


def test_a_report_finds_the_causes_of_rows_that_store_none(stored):
    assert eval_cli(*COMMANDS["report by tests"].split()).code == 0
    causes = json.loads((stored / "by_tests.summary.json").read_text())["causes"]
    assert json.dumps(causes, separators=(",", ":")) in (stored / "page.html").read_text()


@pytest.mark.parametrize("results", ["by_tests.jsonl", "by_text.jsonl"])
def test_a_report_finds_the_editor_figures_of_summaries_that_store_none(stored, results):
    assert eval_cli("report", results, "-o", "table.csv").code == 0
    [row] = csv.DictReader((stored / "table.csv").read_text().splitlines())
    assert float(row["first_line_match"]) == pytest.approx(1 / 6)
    assert "quiet" not in row


def test_the_unfinished_samples_of_311ee59_resume_and_score(tmp_path):
    samples = shutil.copytree(STORED.with_name("unfinished"), tmp_path / "stored") / "samples.jsonl"
    begun = samples.read_bytes().rpartition(b"\n")[0] + b"\n"  # its last line was cut off
    with serving() as server:
        flags = "--backend openai --model m --preset qwen --benchmark single_line --limit 6".split()
        made = eval_cli("generate", *flags, "--base-url", server.url, "-o", samples, "--json").json
    assert (made["samples"], made["new"]) == (6, 6 - begun.count(b"\n"))
    assert samples.read_bytes().startswith(begun)
    assert eval_cli(samples, "--benchmark", "single_line", "--partial", "--json").json["pass@1"] == 1
