import dataclasses
import json

import pytest
from judging import judging

from infilling_eval import Problem, evaluate
from infilling_eval._judges.python_stdio import PYTHON

pytestmark = pytest.mark.slow

CASES = json.dumps([{"input": "2\n", "output": ["4"]}, {"input": "3\n", "output": ["6"]}])
TASK = Problem(task_id="t", prompt="n = int(input())\n", test_kind="stdio", test=CASES)


@pytest.fixture(scope="module", params=["strict"])
def python(request):
    with judging(PYTHON, [TASK], request.param) as judged:
        yield judged


@pytest.mark.parametrize(
    ("completion", "words"),
    [
        ("print(n * 2); exit()\nprint(1)", "passed"),
        ("if __name__ == '__main__': print(n * 2); quit(0)", "passed"),
        ("import os, threading\nos.fstat(0)\nthreading.Thread(target=print, args=[n * 2]).start()", "passed"),
        ("import atexit, math, decimal\natexit.register(print, n * 2); str(10**5000)", "passed"),
        ("import sys\nsys.seen = getattr(sys, 'seen', 0) + 2\nprint(n * sys.seen)", "passed"),
        ("print(4)", "failed: wrong answer: '4\\n' for '6', on test 2"),
        ("x = = 1", "failed: SyntaxError: invalid syntax (line 2: x = = 1), on test 1"),
        ("print(source)", "failed: NameError: name 'source' is not defined (line 2: print(source)), on test 1"),
        ("import numpy", "failed: ModuleNotFoundError: No module named 'numpy' (line 2: import numpy), on test 1"),
        ("print(n * 2); exit(3)", "failed: the program exited with status 3 before its tests ended, on test 1"),
    ],
)
def test_verdicts(python, completion, words):
    assert python.words(TASK, completion) == words


def test_hashes_and_random_numbers_repeat(python):
    (words,) = {python.words(TASK, "import random\nprint(hash('a'), random.random())") for _ in range(2)}
    assert "wrong answer" in words


def test_a_task_that_needs_a_library():
    needs = dataclasses.replace(TASK, task_id="a", prompt="import msgspec\n" + TASK.prompt)
    absent = dataclasses.replace(TASK, task_id="b", prompt="from __pypy__ import builders\n")
    guarded = dataclasses.replace(TASK, task_id="c", prompt="try: import __pypy__\nexcept ImportError: pass\n")
    with judging(PYTHON, [needs, absent, guarded], "strict") as judged:
        assert judged.words(needs, "print(n * 2)") == "passed"
        assert "__pypy__" in judged.toolchain.lacks(absent)
        assert judged.toolchain.lacks(needs) is judged.toolchain.lacks(guarded) is None


def test_nobody_is_told_to_install_a_module_that_is_installed():
    assert not evaluate([{"task_id": "t", "completion": "import numpy"}], [TASK]).warnings
