"""The reference harness's one-task example. Its users' scripts call it `test`."""

from infilling_eval._benchmarks.benchmark import Definition
from infilling_eval._records import Problem

_PROBLEM = Problem(
    task_id="test/0",
    entry_point="return1",
    prompt="def return1():\n",
    suffix="1",
    canonical_solution="    return ",
    test="def check(candidate):\n    assert candidate() == 1",
)

DEFINITION = Definition("test", load=lambda: [_PROBLEM])
