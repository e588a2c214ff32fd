"""The held-out tasks of `fim pairs`: the split by time, the default split by file, and the gain that they can detect."""

import os
import random
import shutil

import pytest
from support import fim_cli, manifest, read_lines, rows_of, run, write_tree

import fim
from fim._writers.problems import detectable_gain
from infilling_eval import evaluate
from infilling_eval._score.metrics import clustered_variance

BYTES = {"preset": "qwen", "tokenizer": "bytes", "workers": 1}


def module(word, count=12):
    return "".join(f"def {word}_{n}(items):\n    return {word}_total(items, {n})\n" for n in range(count))


def commit(folder, date, files):
    write_tree(folder, files)
    dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", date]):
        assert run("git", "-C", folder, *command, env=os.environ | dates).code == 0


@pytest.fixture
def clone(tmp_path):
    folder = tmp_path / "shop"
    first = {"src/a.py": module("early"), "src/gone.py": module("removed"), ".hidden.py": module("hidden")}
    commit(folder, "2024-06-29T23:00:00Z", first)
    (folder / "src/gone.py").unlink()
    later = {"src/a.py": module("early") + module("later"), "src/b.py": module("newest") + module("removed")}
    commit(folder, "2024-06-30T01:00:00Z", later)
    return folder


@pytest.mark.parametrize(("until", "within", "context"), [("HEAD~", "", "none"), ("2024-06-30", "src", "similar")])
def test_pairs_come_from_then_and_tasks_from_the_lines_since(clone, out, until, within, context):
    summary = fim.make_pairs(clone / within, out, until=until, context=context, **BYTES)
    rows = rows_of(out)
    assert {os.path.basename(row["path"]) for row in rows} == {"a.py", "gone.py"}
    assert not any(word in row["prompt"] + row["completion"] for row in rows for word in ("later", "newest", "hidden"))

    problems = read_lines(out / "problems.jsonl")
    assert len(problems) == summary["tasks"]["count"] == 48  # one for each new line; the moved ones are old
    assert not any(
        "early" in each["canonical_solution"] or "removed" in each["canonical_solution"] for each in problems
    )
    samples = [{"task_id": each["task_id"], "completion": each["canonical_solution"]} for each in problems]
    assert evaluate(samples, problems=out / "problems.jsonl").exact_match == 1

    (clone / "src/a.py").write_text("the work tree moves on\n")
    assert fim.verify(out, workers=1)["inputs_compared"]
    assert fim.make_pairs(clone / within, out, until=until, context=context, **BYTES)["units_run"] == 0
    shutil.rmtree(clone)
    assert "is no longer there" in fim.verify(out, workers=1)["reason"]


def test_of_several_repositories_none_has_the_answers_and_a_young_one_is_passed_over(clone, tmp_path, out):
    report = "<!doctype html><title>Infilling report</title>\n" + module("answers")
    commit(tmp_path / "other", "2024-01-01T00:00:00Z", {"c.py": module("newest"), "report.html": report})
    commit(tmp_path / "young", "2025-01-01T00:00:00Z", {"d.py": module("young")})
    summary = fim.make_pairs([clone, tmp_path / "other", tmp_path / "young"], out, until="2024-06-30", **BYTES)
    assert {row["path"] for row in rows_of(out)} == {"src/a.py", "src/gone.py", "c.py"}
    assert {each["path"] for each in read_lines(out / "problems.jsonl")} == {"src/a.py"}
    assert "young began after 2024-06-30" in summary["warnings"][0]


def test_the_summary_says_how_large_a_gain_can_be_seen(clone, out):
    ran = fim_cli("pairs", clone, "-o", out, "--until", "HEAD~", "--preset", "qwen", "--tokenizer", "bytes")
    assert "48 with a middle, from the lines added since HEAD~ in 2 files: 48 python" in ran.out
    assert "points of exact match; tuning often gains less, so give an earlier --until" in ran.out


@pytest.mark.parametrize(
    ("within", "flags", "words"),
    [
        ("", ["--until", "HEAD"], "No line of code was added since --until HEAD"),
        ("", ["--until", "2020-01-01"], "--until '2020-01-01' names no commit"),
        ("", ["--until", "HEAD~", "--holdout", "0.1"], "--holdout does not apply"),
        ("src/a.py", ["--until", "HEAD~"], "whole folders"),
    ],
)
def test_refusals(clone, out, within, flags, words):
    assert fim_cli("pairs", clone / within, "-o", out, "--preset", "qwen", "--tokenizer", "bytes", *flags).refused(
        words
    )
    assert not out.exists()


def test_the_default_split_has_files_in_each_main_language(tmp_path, out):
    files = {f"m{n}.py": module(f"python{n}") for n in range(40)}
    files |= {f"m{n}.rb": module(f"ruby{n}") for n in range(15)} | {"run.sh": "echo one\n"}
    fim.make_pairs(write_tree(tmp_path / "shop", files), out, **BYTES)
    held_out = {row["path"] for row in rows_of(out, "validation")}
    assert [sum(path.endswith(ending) for path in held_out) for ending in (".py", ".rb")] == [8, 3]
    assert manifest(out)["tasks"]["files"] == 11
    assert fim.verify(out, workers=1)["inputs_compared"]


def test_the_stated_gain_is_detected_about_four_times_in_five():
    files, size = 40, 20
    gain = detectable_gain([size] * files)
    draw = random.Random(0)
    clusters = [file for file in range(files) for _ in range(size)]
    detected = 0
    for _ in range(200):
        by_file = [draw.gauss(gain, (0.02 * 0.15) ** 0.5) for _ in range(files)]
        changes = [draw.choices([1, -1, 0], [0.15 + by_file[file], 0.15 - by_file[file], 1.7])[0] for file in clusters]
        detected += sum(changes) / len(changes) > 2.02 * clustered_variance(changes, clusters) ** 0.5
    assert 0.7 < detected / 200 < 0.92
