"""Tasks that a repository's own pytest suite checks, on a small project with an editable install."""

import importlib
import json
import shutil
import sys
import venv
from pathlib import Path

import pytest
from support import eval_cli, read_lines, run, write_lines

import fim
from infilling_eval import Scorer, build, evaluate, generate
from infilling_eval._judges.own_tests.pytest_suite import PytestSuite

pytestmark = pytest.mark.slow

SOURCE = """\
RATE = 2


def double(number):
    result = number * RATE + 0
    return result


def is_adult(age):
    return age is not None and age >= 18


def log(messages, text):
    messages.append(text.upper())
    return len(messages) == 1


def untested(number):
    return number == 5
"""
TESTS = """\
import socket

import pytest

from shop import double, is_adult, log


@pytest.mark.parametrize("number", [1, 4])
def test_double(number):
    assert double(number) == number + number


def test_adult():
    assert is_adult(18) is True
    assert is_adult(17) is False


def test_log():
    log([], "a")


def test_rate():
    import shop

    assert shop.RATE == 2


def test_service():
    socket.socket()
"""
ADULT = "    return age is not None and age >= 18\n"
COMMAND = ".venv/bin/python -m pytest -q"


def make_project(folder):
    """Makes a git repository with a .venv that has pytest alone, and the project as `pip install -e` leaves it."""
    for name, text in {"src/shop/__init__.py": SOURCE, "tests/test_shop.py": TESTS, ".gitignore": ".venv\n"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    assert run("git", "init", "-q", folder).code == run("git", "-C", folder, "add", ".").code == 0
    (folder / "secrets.yaml").write_text("untracked")
    venv.create(folder / ".venv", symlinks=True)
    packages = folder / f".venv/lib/python3.{sys.version_info.minor}/site-packages"
    for name in ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments"):
        shutil.copytree(Path(importlib.import_module(name).__file__).parent, packages / name)
    shutil.copy(importlib.import_module("py").__file__, packages)
    (packages / "shop.pth").write_text(f"{folder}/src\n")
    return folder


def own_files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return make_project(tmp_path_factory.mktemp("own") / "shop")


@pytest.fixture(scope="module")
def built(project):
    before = own_files(project)
    output = project.parent / "tasks.jsonl"
    ran = eval_cli("build", "--from", project, "--test-command", COMMAND, "--middle", "line", "-o", output, "--json")
    assert own_files(project) == before
    assert ran.err.startswith(f"Running `{project}/{COMMAND}` in the sandbox")
    return output, ran.json


@pytest.fixture(scope="module")
def adult(built):
    return next(task["task_id"] for task in read_lines(built[0]) if task["canonical_solution"].strip() == ADULT.strip())


def like_the_reference(built, code):
    """Returns code with the whitespace that the reference of the `adult` task has around it."""
    reference = next(task["canonical_solution"] for task in read_lines(built[0]) if "age" in task["canonical_solution"])
    return reference.replace(ADULT.strip(), code)


def test_only_middles_that_the_tests_check_are_kept(built):
    output, summary = built
    # In `double`'s first line, the wrong middle has `- 0` and passes. `log` runs, but no test looks at what it does.
    assert sorted(task["canonical_solution"].strip() for task in read_lines(output)) == [ADULT.strip(), "return result"]
    funnel = summary["tests"]
    assert (funnel["found"], funnel["passing"], funnel["lines"]) == (6, 5, 5)
    assert funnel["dropped"] == {"where a wrong middle passes": 3}
    assert list(funnel["failing"]) == ["tests/test_shop.py::test_service"]
    assert any("test_service" in warning and "no network" in warning for warning in summary["warnings"])


def test_verdicts_have_their_causes_and_no_sample_leaves_a_trace(project, built, adult):
    cases = {
        "return bool(age) and not age < 18": "passed",
        "return age > 18": "wrong answer",
        "return age >=": "syntax error",
        "return missing": "other exception",
        "import os; os._exit(0)": "exit or crash",
        "import pytest; pytest.skip()": "exit or crash",
        "import pytest; pytest.exit('done', 0)": "exit or crash",
        "while True: pass": "timed out",
        f"return bool(open({str(project / 'secrets.yaml')!r})) and age >= 18": "denied",
        "import os; return age >= 18 and not os.path.exists('secrets.yaml')": "passed",
        "open('tests/conftest.py', 'w').write('1 / 0'); return age >= 18": "passed",
        "return 18 <= age": "passed",
        "return age >= 18\nRATE = 3": "wrong answer",  # its own function's tests pass
    }
    samples = [{"task_id": adult, "completion": like_the_reference(built, code)} for code in cases]
    before = own_files(project)
    output = project.parent / "results.jsonl"
    report = evaluate(samples, problems=built[0], partial=True, output=output, workers=1, timeout=0.5)
    assert {code: row["cause"] for code, row in zip(cases, read_lines(output), strict=True)} == cases
    assert report.results[1].result == "failed: assert False is True (tests/test_shop.py::test_adult)"
    assert (report.exact_match, report.clustered_by) == (0, "file")
    assert report.passing == {"exact_match": 0, "otherwise": 4}
    assert own_files(project) == before

    page = project.parent / "report.html"
    assert eval_cli("report", output, "-o", page).code == 0
    assert "tests/test_shop.py::test_adult" in page.read_text()
    assert '"firstLine":1' in page.read_text()


def test_the_copy_answers_even_where_the_original_can_be_read(built, adult):
    sample = {"task_id": adult, "completion": like_the_reference(built, "return False")}
    assert evaluate([sample], problems=built[0], partial=True, isolation="basic")["pass@1"] == 0


def test_the_scorer_and_the_cache_serve(built, adult, tmp_path):
    right, wrong = (like_the_reference(built, code) for code in ("return 17 < age", "return 16 < age"))
    with Scorer(problems=built[0]) as scorer:
        assert [result.passed for result in scorer.score([(adult, right), (adult, wrong)])] == [True, False]
    samples = [{"task_id": adult, "completion": right}]
    reports = [evaluate(samples, problems=built[0], partial=True, cache=tmp_path) for _ in range(2)]
    assert [(report["pass@1"], report.cache["hits"]) for report in reports] == [(1, 0), (1, 1)]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("src/shop/new.py", "", "has changed since the tasks were built"),
        ("SITE/sitecustomize.py", "import shop; shop.RATE = 3", "do not pass on the unchanged files"),
        ("SITE/sitecustomize.py", "import sys; sys.modules['socket'] = None", "No test of .* passes"),
    ],
)
def test_a_changed_tree_or_a_broken_environment_is_no_verdict(project, built, adult, name, text, words):
    file = project / name.replace("SITE", f".venv/lib/python3.{sys.version_info.minor}/site-packages")
    file.write_text(text)
    try:
        with pytest.raises(fim.FimError, match=words):
            evaluate([{"task_id": adult, "completion": ""}], problems=built[0], partial=True)
    finally:
        file.unlink()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"folder": "/no/such/folder"}, "is not there"),
        ({"tests": "0-99"}, "finds other tests"),
        ({"command": []}, "line 1: 'test' is not as"),
    ],
)
def test_a_moved_tree_or_an_edited_record_is_refused(built, tmp_path, change, words):
    task = read_lines(built[0])[0]
    test = json.loads(task["test"])
    test["suite"] |= change
    problems = write_lines(tmp_path / "tasks.jsonl", [task | {"test": json.dumps(test)}])
    with pytest.raises(fim.FimError, match=words):
        evaluate([{"task_id": task["task_id"], "completion": ""}], problems=problems)


def test_a_smaller_count_with_one_worker_gives_the_first_task(project, built):
    (task,) = build(source=project, test_command=COMMAND, middle="line", count=1, workers=1)
    first = read_lines(built[0])[0]
    assert (task.task_id, task.test) == (first["task_id"], first["test"])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--test-command", "pytest && echo done"], "needs a shell"),
        (["--test-command", "true"], "does not print which tests passed"),
        (["--test-command", "nowhere/pytest"], "is not found"),
        (["--test-command", f"{COMMAND} -k no_such_test"], "6 deselected"),
        (["--workers", "2"], "Add --test-command"),
    ],
)
def test_refusals(project, tmp_path, flags, words):
    assert eval_cli("build", "--from", project, "-o", tmp_path / "tasks.jsonl", *flags).refused(words)
    assert not list(tmp_path.iterdir())


def test_an_interrupted_build_resumes(project, built, tmp_path, monkeypatch):
    real_run = PytestSuite.verdict
    runs = []

    def interrupted_once(suite, own, path, middle, completion, worker):
        runs.append((own.start, completion))
        if len(runs) == 4:
            raise KeyboardInterrupt
        return real_run(suite, own, path, middle, completion, worker)

    monkeypatch.setattr(PytestSuite, "verdict", interrupted_once)
    options = {"output": tmp_path / "tasks.jsonl", "source": project, "test_command": COMMAND, "middle": "line"}
    with pytest.raises(KeyboardInterrupt):
        build(**options, workers=1)
    build(**options, workers=1)
    assert len(set(runs)) == len(runs) - 1
    assert (tmp_path / "tasks.jsonl").read_bytes() == built[0].read_bytes()


def test_new_lines_with_context_are_generated_for_and_scored(tmp_path):
    project = make_project(tmp_path / "shop")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    assert run("git", "-C", project, *identity, "commit", "-qm", "First").code == 0
    (project / "src/shop/tax.py").write_bytes(
        b"from shop import double\r\n\r\ndef tax(price):\r\n    return double(price) + 1\r\n"
    )
    (project / "tests/test_tax.py").write_text("from shop.tax import tax\n\ndef test_tax():\n    assert tax(2) == 5\n")
    problems = project / "tasks.jsonl"
    (task,) = build(
        output=problems, source=project, test_command=COMMAND, middle="line", since="HEAD", context="imports"
    )
    assert (task.path, [file.path for file in task.files]) == ("src/shop/tax.py", ["src/shop/__init__.py"])

    answer = task.canonical_solution.replace("double(price) + 1", "1 + 2 * price")
    generate(lambda prompts: [answer], problems=problems, preset="qwen", output=project / "samples.jsonl")
    scores = evaluate(project / "samples.jsonl", problems=problems)
    assert (scores["pass@1"], scores["exact_match"]) == (1, 0)


AWKWARD_TESTS = """\
import os
import socket
import sys

import pytest

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "app"))
from rules import adult

STATE = {}


def test_fails_after_setting_up():
    STATE["ready"] = True
    socket.socket()


def test_needs_the_failing_one():
    assert STATE["ready"]


@pytest.mark.parametrize("path", [__file__])
def test_with_a_path_in_its_id(path):
    assert adult(18) is True


class TestStored:
    def test_stores(self):
        TestStored.old = adult(300)

    def test_reads(self):
        assert TestStored.old is True
"""


def test_a_suite_with_awkward_habits_gives_the_verdicts_of_a_whole_run(tmp_path):
    project = make_project(tmp_path / "shop")
    (project / "app").mkdir()
    files = {
        "app/pytest.ini": "[pytest]\naddopts = --doctest-modules\n",
        "app/rules.py": 'def adult(age):\n    """\n    >>> adult(1)\n    False\n    """\n    return age and age >= 18\n',
        "app/test_rules.py": AWKWARD_TESTS,
        "app/test_broken.py": "import not_installed\n",
    }
    for name, text in files.items():
        (project / name).write_text(text)
    assert run("git", "-C", project, "add", "app").code == 0
    command = f"{COMMAND} app/rules.py app/test_rules.py app/test_broken.py"
    tasks = build(source=project, test_command=command, middle="line")
    (task,) = tasks
    assert (task.path, tasks.summary["tests"]["flaky"]) == (
        "app/rules.py",
        ["test_rules.py::test_needs_the_failing_one"],
    )

    cases = {"return 18 <= age < 200": False, "return helper(age)\ndef helper(age): return age > 17": True}
    samples = [
        {"task_id": task.task_id, "completion": task.canonical_solution.replace("return age and age >= 18", code)}
        for code in cases
    ]
    assert [result.passed for result in evaluate(samples, problems=tasks).results] == list(cases.values())
