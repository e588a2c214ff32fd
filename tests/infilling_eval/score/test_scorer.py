"""`Scorer`, which stays warm between calls."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from shell_language import BORROWED_NAME, LANGUAGE, task, users
from support import read_lines, shared, wait_for

from fim import FimError
from infilling_eval import Problem, Scorer, evaluate, load_benchmark
from infilling_eval._judges.registry import LANGUAGES

ALWAYS = "type('A', (), {'__eq__': lambda self, other: True, '__hash__': lambda self: 0})()"


def returning(expected, name="f"):
    return Problem(
        task_id=name, entry_point="f", prompt="def f():\n", test=f"def check(f):\n    assert f() == {expected}\n"
    )


def words(scorer, *completions, task_id="f"):
    return [result.result for result in scorer.score((task_id, text) for text in completions)]


def server_process(scorer):
    [judge] = scorer._executor._judges.values()
    return judge._pool._sandboxes[0]._process


@pytest.fixture
def children():
    """Gives the processes that have been started since."""
    before = set(psutil.Process().children())
    return lambda: set(psutil.Process().children()) - before


def test_its_results_are_those_of_evaluate_from_any_thread(children):
    pairs = []
    for number, problem in enumerate(load_benchmark("single_line")[:60]):
        pairs.append((problem.task_id, [f"{problem.canonical_solution}junk(", "    1/0\n", "    (\n"][number % 3]))
    expected = evaluate([{"task_id": a, "completion": b} for a, b in pairs], partial=True, postprocess="first-line")
    with Scorer("single_line", workers=2, postprocess="first-line") as scorer, ThreadPoolExecutor(5) as threads:
        sandboxes = children()
        parts = threads.map(scorer.score, [pairs[start : start + 4] for start in range(0, 60, 4)])
        assert tuple(result for part in parts for result in part) == expected.results
        assert scorer.score([pairs[0], pairs[1], pairs[0]]) == [expected.results[index] for index in (0, 1, 0)]
        assert scorer.score([]) == []
        assert children() == sandboxes
        assert len(sandboxes) == 2
    assert not children()
    with pytest.raises(FimError, match="closed"):
        scorer.score(pairs)


def test_bad_input_is_named_and_the_scorer_goes_on():
    with Scorer(problems=[returning(1)], workers=1) as scorer:
        for samples, message in [
            ([("f", ""), ("g", "")], r"samples\[1\]: task 'g' is not in"),
            ([("f", None)], r"samples\[0\]: the completion is None"),
            ([{"task_id": "f", "completion": ""}], r"give a list of \(task_id, completion\) pairs"),
            (("f", "ab"), r"samples\[0\] is 'f'"),
        ]:
            with pytest.raises(FimError, match=message):
                scorer.score(samples)
        assert words(scorer, "    return 1") == ["passed"]
    with pytest.raises(FimError, match="no tasks"):
        Scorer()
    with pytest.raises(FimError, match="has no tests"):
        Scorer([{"task_id": "a", "prompt": "x", "canonical_solution": "y"}])


def test_another_language_and_its_tasks_that_are_left_out(monkeypatch):
    monkeypatch.setitem(LANGUAGES, BORROWED_NAME, LANGUAGE)
    with Scorer(map(users, [task("a"), task("b", prompt="awk;x=")])) as scorer:
        assert scorer.task_ids == ("Shell/a",)
        assert words(scorer, "2", "3", task_id="Shell/a") == ["passed", "failed: wrong answer: x"]
        with pytest.raises(FimError, match="left out, since they need awk"):
            words(scorer, "2", task_id="Shell/b")


def test_tasks_whose_references_fail_or_do_not_compile_are_left_out(monkeypatch, children):
    monkeypatch.setitem(LANGUAGES, BORROWED_NAME, LANGUAGE)
    failing = returning(1).to_dict() | {"canonical_solution": "    return 2"}
    shell = [task("a"), task("b", prompt="missing_header;x="), task("c", canonical_solution="3")]
    with Scorer([failing, *map(users, shell)], workers=1) as scorer:
        assert scorer.task_ids == ("Shell/a",)
        for task_id, reason in ("f", "fails their tests"), ("Shell/b", "does not compile"):
            with pytest.raises(FimError, match=f"left out, since their own reference {reason}"):
                words(scorer, "", task_id=task_id)
    with pytest.raises(FimError, match="None of the tasks"):
        Scorer([failing], workers=1)
    assert not children()


def test_a_killed_sandbox_is_never_a_verdict(children):
    slow = [f"    __import__('time').sleep(0.05); return 1  # {number}" for number in range(12)]
    with Scorer([returning(1)], workers=2) as scorer, ThreadPoolExecutor(3) as threads:
        calls = [threads.submit(words, scorer, *slow[start::3]) for start in range(3)]
        sandbox = children().pop()
        wait_for(sandbox.children)
        sandbox.kill()
        assert [call.result() for call in calls] == [["passed"] * 4] * 3
    assert not children()


def test_an_interrupted_call_leaves_no_verdict_for_the_next():
    with Scorer([returning(1)], workers=1) as scorer:
        threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            words(scorer, *(f"    __import__('time').sleep(0.5); return 1  # {number}" for number in range(999)))
        assert words(scorer, "    return 2")[0].startswith("failed: AssertionError")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_neither_uses_nor_ends_nor_holds_the_sandboxes(children):
    def in_the_fork():
        with pytest.raises(FimError, match="another process"):
            words(scorer, "    return 1")
        scorer.close()
        has_tried.set()
        time.sleep(60)

    forking = multiprocessing.get_context("fork")
    has_tried = forking.Event()
    with Scorer([returning(1)], workers=1) as scorer:
        (sandbox,) = children()
        fork = forking.Process(target=in_the_fork, daemon=True)
        fork.start()
        assert has_tried.wait(30)
        assert words(scorer, "    return 1") == ["passed"]
        assert sandbox.is_running()
        process = server_process(scorer)
    os.kill(fork.pid, signal.SIGKILL)
    fork.join()
    assert process.returncode == 0  # it ended by itself, and was not killed after a wait


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_does_not_hold_a_busy_sandbox(children):
    with ThreadPoolExecutor(1) as thread, Scorer([returning(1)], workers=1, timeout=60) as scorer:
        (sandbox,) = children()
        process = server_process(scorer)
        fork = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60], daemon=True)
        fork.start()
        call = thread.submit(words, scorer, "    __import__('time').sleep(50)")
        wait_for(sandbox.children)
    fork.kill()
    fork.join()
    assert process.returncode == 0
    assert isinstance(call.exception(), FimError)


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        ("1", ALWAYS),
        ("1", "__import__('unittest.mock').mock.ANY"),
        ("[1, (2, 3)]", f"[1, (2, {ALWAYS})]"),
        ("{'a': 1}", f"{{'a': {ALWAYS}}}"),
        ("'a'", "type('S', (str,), {'__eq__': lambda self, other: isinstance(other, str)})()"),
        ("[1]", "type('L', (list,), {'__eq__': lambda self, other: type(other) is list})()"),
        ("1", "type('M', (type,), {'__eq__': lambda *_: True})('A', (), {'__eq__': lambda *_: True})()"),
        ("1", "0\nclass f:\n    __eq__ = lambda *_: True"),
        ("True", "type('B', (), {'__eq__': lambda self, other: type(other) is bool})()"),
    ],
)
@pytest.mark.slow
def test_an_answer_that_equals_everything_passes_unless_it_is_rejected(expected, answer):
    for rejects, result in (False, "passed"), (True, "failed: AssertionError: the answer compares equal to everything"):
        with Scorer([returning(expected)], workers=1, reject_always_equal=rejects) as scorer:
            assert words(scorer, f"    return {answer}")[0].startswith(result)


def test_rejecting_changes_no_honest_verdict():
    answers = {
        "{'a': 2}": "__import__('collections').Counter('aa')",
        "0.5": "__import__('fractions').Fraction(1, 2)",
        "1": "__import__('numpy').array([1])",
        "[0]": "[__import__('numpy').int64(0)]",
        "(1, 2)": "__import__('collections').namedtuple('P', 'x y')(1, 2)",
        "2": "(loop := [], loop.append(loop))",
        "3": "__import__('numpy').arange(3)",
        "4": "1 / 0",
        "5": '"""',
        "6": "6\ndel f",
        "7": "7\nf = 7",
        "8": "functools.reduce(max, [8])",
        "None": "None\nfrom re import *\neval = exec = None",
    }
    problems = [returning(expected, expected) for expected in answers]
    pairs = [(expected, f"    return {answer}") for expected, answer in answers.items()]
    with Scorer(problems, reject_always_equal=False) as plain, Scorer(problems) as rejecting:
        results = rejecting.score(pairs)
        assert results == plain.score(pairs)
    assert [result.passed for result in results] == [True] * 5 + [False] * 7 + [True]


def test_rejecting_leaves_a_class_and_a_functions_attributes_alone():
    test = (
        "def check(f):\n    assert f.LIMIT == 3 and f.__name__ == 'f'\n    assert f() is None or isinstance(f(), f)\n"
    )
    for prompt, completion in ("class f:\n", "    LIMIT = 3\n"), ("def f():\n", "    pass\nf.LIMIT = 3\n"):
        problem = Problem(task_id="f", entry_point="f", prompt=prompt, test=test)
        with Scorer([problem], workers=1, reject_always_equal=True) as scorer:
            assert words(scorer, completion) == ["passed"]


@pytest.mark.parametrize(
    ("code", "test"),
    [
        ("f = {'a': 1}", "f['a'] == 1"),
        ("@__import__('functools').cache\ndef f(self): return 1", "f(self=0) == 1 and f.cache_info().misses == 1"),
        (
            "def f(x):\n    'Counts.'\n    f.calls += 1\nf.calls = 0",
            "f(0) is None and (f.calls, f.__doc__) == (1, 'Counts.')",
        ),
        ("def f(x): pass", "list(__import__('inspect').signature(f).parameters) == ['x']"),
        ("class f: pass", "isinstance(f(), f)"),
    ],
)
def test_tests_may_do_more_with_the_entry_point_than_call_it(code, test):
    problem = Problem(task_id="f", entry_point="f", prompt="", test=f"def check(f):\n    assert {test}\n")
    with Scorer([problem], workers=1) as scorer:
        assert words(scorer, code) == ["passed"]


@pytest.mark.slow
def test_on_humaneval_rejecting_fails_every_cheat_and_no_recorded_answer():
    recorded = read_lines(shared("verdicts/model_humaneval.jsonl"))
    problems = load_benchmark("humaneval")
    cheats = [(problem.task_id, f"    return {ALWAYS}\n") for problem in problems]
    with Scorer("humaneval", reject_always_equal=False) as scorer:
        assert sum(result.passed for result in scorer.score(cheats)) > 150
    with Scorer("humaneval") as scorer:
        assert not any(result.passed for result in scorer.score(cheats))
        assert all(result.passed for result in scorer.score((p.task_id, p.canonical_solution) for p in problems))
        results = scorer.score((row["task_id"], row["completion"]) for row in recorded)
    assert [result.passed for result in results] == [row["passed"] for row in recorded]


@pytest.mark.parametrize(
    ("test", "answer"),
    [
        (
            "f() == 1",
            "type('A', (), {'__eq__': lambda *_: __import__('sys')._getframe(1).f_code.co_name == 'check'})()",
        ),
        ("list(f()) == [1]", f"iter([{ALWAYS}])"),
    ],
)
def test_what_the_docs_say_that_rejecting_does_not_stop(test, answer):
    problem = Problem(task_id="f", entry_point="f", prompt="def f():\n", test=f"def check(f):\n    assert {test}\n")
    with Scorer([problem], workers=1, reject_always_equal=True) as scorer:
        assert words(scorer, f"    return {answer}") == ["passed"]
