"""`--cache`: verdicts that are kept across runs."""

import contextlib
import json
import random
import sqlite3
import subprocess

import pytest
from shell_language import BORROWED_NAME, LANGUAGE, Shell, task, users
from support import BIN, eval_cli, write_lines

from fim import FimError
from infilling_eval import Problem, evaluate
from infilling_eval._judges.judge import Job
from infilling_eval._judges.python_check import CheckJudge
from infilling_eval._judges.registry import LANGUAGES
from infilling_eval._judges.verdict import Verdict
from infilling_eval._score import cache as cache_module
from infilling_eval._score import machine
from infilling_eval._score.cache import FILE_NAME, Cache

PROBLEM = Problem(task_id="f", entry_point="f", prompt="def f():\n", test="def check(f):\n    assert f() == 1\n")
COMPLETIONS = [
    "    return 1",
    "    return 2",
    "    while True: pass",
    "    raise OSError('é\\ud800: x')",
    "    return 1",
]


def samples_of(completions, problem=PROBLEM):
    return [{"task_id": problem.task_id, "completion": text} for text in completions]


def score(folder, completions=COMPLETIONS[:2], problem=PROBLEM, **options):
    record = problem.to_dict() if problem.language == "python" else users(problem)
    return evaluate(samples_of(completions, problem), [record], cache=folder, **{"timeout": 0.2} | options)


def test_a_second_run_runs_only_what_is_new(tmp_path, monkeypatch):
    first = score(tmp_path / "new/cache", COMPLETIONS)
    assert first.cache == {"hits": 0, "misses": 4}
    ran = []
    verdict = CheckJudge.verdict
    monkeypatch.setattr(CheckJudge, "verdict", lambda *given: ran.append(given[1].completion) or verdict(*given))
    second = score(tmp_path / "new/cache", [*COMPLETIONS, "    return 3"])
    assert (second["cache"], ran) == ({"hits": 4, "misses": 1}, ["    return 3"])
    assert second.results[:5] == first.results == score(None, COMPLETIONS).results
    assert "cache" not in score(None)


def test_the_command_counts_the_hits_and_writes_the_same_results(tmp_path):
    samples = write_lines(
        tmp_path / "s.jsonl", [{"task_id": "test/0", "completion": f"    return {n}*"} for n in (0, 1)]
    )
    assert (
        "0 of 2 programs found, 2 run" in eval_cli(samples, "--cache", tmp_path / "c", "-o", tmp_path / "a.jsonl").out
    )
    assert (
        "2 of 2 programs found, 0 run" in eval_cli(samples, "--cache", tmp_path / "c", "-o", tmp_path / "b.jsonl").out
    )
    assert (tmp_path / "a.jsonl").read_bytes() == (tmp_path / "b.jsonl").read_bytes()
    assert json.loads((tmp_path / "b.summary.json").read_text())["cache"] == {"hits": 2, "misses": 0}
    assert eval_cli(samples, "--cache", samples).refused("--cache", samples, "it is a file")


@pytest.mark.parametrize("change", [{"timeout": 1}, {"timeout": "auto"}, {"memory": "512M"}, {"isolation": "basic"}])
@pytest.mark.slow
def test_other_limits_share_no_verdict(tmp_path, change):
    score(tmp_path)
    assert score(tmp_path, **change).cache["hits"] == 0
    assert score(tmp_path, workers=1, k=2).cache["hits"] == 2


def test_other_tests_packages_or_scorer_files_share_no_verdict(tmp_path, monkeypatch):
    for name in "site", "scorer":
        (tmp_path / name).mkdir()
    monkeypatch.setattr(machine, "package_paths", lambda: [str(tmp_path / "site")])
    monkeypatch.setattr(machine, "_PACKAGE", tmp_path / "scorer")
    score(tmp_path)
    stricter = Problem(**PROBLEM.to_dict() | {"test": "def check(f):\n    assert f() == 2\n"})
    assert [result.passed for result in score(tmp_path, problem=stricter).results] == [False, True]
    (tmp_path / "site/__pycache__").mkdir()
    (tmp_path / "scorer/.DS_Store").touch()
    assert score(tmp_path).cache["hits"] == 2
    for new in "site/numpy-9.0.dist-info", "scorer/judge.py":
        (tmp_path / new).touch()
        assert score(tmp_path).cache["hits"] == 0


def test_a_process_that_imported_other_files_shares_no_verdict(tmp_path, monkeypatch):
    with monkeypatch.context() as stale:
        stale.setattr(machine, "_TIMES_AT_IMPORT", [0])
        score(tmp_path)
    assert score(tmp_path).cache["hits"] == 0


@pytest.mark.slow
def test_a_verdict_under_a_low_ulimit_is_not_reused_without_it(tmp_path):
    deep = "    import sys; sys.setrecursionlimit(10**5)\n"
    deep += "    f = __import__('functools').lru_cache(lambda n: n and f(n - 1)); f(4000)\n    return "
    samples = write_lines(tmp_path / "s.jsonl", [{"task_id": "test/0", "completion": deep}])
    command = [BIN / "fim-eval", samples, "--cache", tmp_path, "--json"]
    limited = subprocess.run(["sh", "-c", 'ulimit -s 1024; exec "$@"', "sh", *command], capture_output=True, check=True)
    assert json.loads(limited.stdout)["pass@1"] == 0
    assert eval_cli(*command[1:]).json["pass@1"] == 1


def test_another_toolchain_or_another_cut_shares_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setitem(LANGUAGES, BORROWED_NAME, LANGUAGE)
    score(tmp_path, ["2"], task("a"))
    assert score(tmp_path, ["2"], task("renamed")).cache["hits"] == 1
    assert score(tmp_path, ["=2"], task("a", prompt="x", canonical_solution="=2")).cache["hits"] == 0
    monkeypatch.setattr(Shell, "version", "2")
    assert score(tmp_path, ["2"], task("a")).cache["hits"] == 0


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE verdicts SET entry = (SELECT entry FROM verdicts AS other WHERE other.key != verdicts.key)",
        'UPDATE verdicts SET entry = substr(entry, 1, 16) || \'["passed", "x"]\'',
        "UPDATE verdicts SET entry = NULL",
        "UPDATE verdicts SET entry = 7",
        "ALTER TABLE verdicts RENAME COLUMN entry TO other",
    ],
)
@pytest.mark.slow
def test_a_damaged_entry_is_worked_out_again(tmp_path, damage):
    expected = score(tmp_path).results
    with contextlib.closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection, connection:
        connection.execute(damage)
    again = score(tmp_path)
    assert (again.results, again.cache["hits"] < 2) == (expected, True)
    assert score(tmp_path).cache["hits"] == 2


@pytest.mark.slow
def test_no_damage_to_the_file_gives_a_wrong_verdict_or_an_error(tmp_path):
    here = machine.this_machine()
    verdicts = {Job(PROBLEM, "", bytes([number])): Verdict("wrong answer", str(number)) for number in range(120)}

    def fill():
        cache = Cache(tmp_path, here)
        for job, verdict in verdicts.items():
            cache.add(job, verdict)
        cache.flush()

    fill()
    sound = (tmp_path / FILE_NAME).read_bytes()
    draw = random.Random(0)
    damaged = [b"", b"not a database" * 99, sound[:100], sound[:5000], sound[:4096] + bytes(len(sound) - 4096)]
    for place in [*range(0, 110, 3), *range(3980, 4120, 5), *draw.sample(range(len(sound)), 30)]:
        damaged.append(sound[:place] + draw.randbytes(2) + sound[place + 2 :])
    for content in damaged:
        (tmp_path / FILE_NAME).write_bytes(content)
        assert dict(Cache(tmp_path, here).find(verdicts)).items() <= verdicts.items()
        fill()


def test_a_cache_that_cannot_be_written_costs_only_a_warning(tmp_path, monkeypatch):
    score(tmp_path)
    monkeypatch.setattr(cache_module, "_LOCK_SECONDS", 0.05)
    with contextlib.closing(sqlite3.connect(tmp_path / FILE_NAME)) as other:
        other.execute("BEGIN IMMEDIATE")
        report = score(tmp_path, ["    return 1", "    return 3"])
    assert (report["pass@1"], report.cache) == (0.5, {"hits": 1, "misses": 1})
    assert "could not be written (database is locked)" in report.warnings[-1]


def test_verdicts_are_kept_from_a_run_that_fails(tmp_path, monkeypatch):
    verdict = CheckJudge.verdict

    def breaking(judge, job, worker):
        if job.completion == COMPLETIONS[1]:
            raise FimError("broken")
        return verdict(judge, job, worker)

    with monkeypatch.context() as patch:
        patch.setattr(CheckJudge, "verdict", breaking)
        with pytest.raises(FimError, match="broken"):
            score(tmp_path, workers=1)
    assert score(tmp_path).cache == {"hits": 1, "misses": 1}


@pytest.mark.slow
def test_several_scorers_share_a_folder(tmp_path):
    rows = [{"task_id": "test/0", "completion": f"    return {number} * "} for number in range(600)]
    processes = []
    for number in range(4):
        samples = write_lines(tmp_path / f"{number}.jsonl", rows[number * 100 : number * 100 + 300])
        command = [BIN / "fim-eval", samples, "--cache", tmp_path / "cache", "--json"]
        processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
    for process in processes:
        assert not [warning for warning in json.loads(process.communicate()[0])["warnings"] if FILE_NAME in warning]
    report = evaluate(rows, cache=tmp_path / "cache")
    assert report.cache == {"hits": 600, "misses": 0}
    assert [number for number, result in enumerate(report.results) if result.passed] == [1]
