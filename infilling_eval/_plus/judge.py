"""One sample's verdict by its original tests, and then by each list of HumanEval+."""

import json

from infilling_eval._judges.judge import Judge
from infilling_eval._judges.python import Pool, verdict_of
from infilling_eval._judges.setup import Setup
from infilling_eval._judges.verdict import TIMED_OUT, Verdict
from infilling_eval._plus import checker, programs
from infilling_eval._plus.data import LISTS, Function
from infilling_eval._plus.expected import ExpectedValues
from infilling_eval._plus.suite import Suite
from infilling_eval._records import Problem
from infilling_eval._sandbox.protocol import RAISED, Ending

# evalplus gives an input 4 s and a list 60. It also allows four times the solution's own time, which is less.
INPUT_SECONDS = 4.0
_INPUT_LIMITS_A_LIST = 15
_LONGEST_LIMIT = 1e6  # a timer must be able to hold it
# The original solution of problem 96 takes up to half of the usual limit, so a slower machine could fail it.
_LIST_FACTORS = {96: 4}


class PlusJudge:
    """A `timeout` above INPUT_SECONDS is the limit for an added input too."""

    def __init__(self, original: Judge, runner: Pool, suite: Suite, timeout: float | None) -> None:
        self._original = original
        self._pool = runner
        self._suite = suite
        self._expected = ExpectedValues(runner)
        self._input_limit = min(max(INPUT_SECONDS, timeout or 0), _LONGEST_LIMIT)

    def verdict(self, problem: Problem, completion: str, worker: int) -> Verdict:
        verdict = self._original.verdict(problem, completion, worker)
        source = problem.prompt + completion + problem.suffix
        setup = self._original.rules.setup(problem, completion)._replace(guard=False)  # the checker has its own
        for list_name in LISTS:
            if verdict.passed:
                verdict = self._by_list(source, setup, self._suite.functions[problem.task_id], list_name, worker)
        return verdict

    def _by_list(self, source: str, setup: Setup, function: Function, list_name: str, worker: int) -> Verdict:
        cases = self._expected.cases(function, list_name, worker)
        limit = self._input_limit * _INPUT_LIMITS_A_LIST * _LIST_FACTORS.get(function.number, 1)
        program = programs.checking(
            source, function, cases, self._input_limit, self._original.rules.reject_always_equal
        )
        ending = self._pool.ending(program, limit, worker, setup=setup.code())
        index, ending = _unwrapped(ending)
        verdict = verdict_of(ending, source)
        if verdict.passed:
            return verdict
        if verdict.cause == TIMED_OUT:
            return Verdict(TIMED_OUT, f"over {limit:g} s on HumanEval+ {list_name}")
        place = _place(function, list_name, index)
        if verdict.detail == checker.SLOW:
            return Verdict(TIMED_OUT, f"over {self._input_limit:g} s on {place}")
        return Verdict(verdict.cause, f"{verdict.detail}, on {place}")


def _unwrapped(ending: Ending) -> tuple[int | None, Ending]:
    """The index of the input that failed, if the checker could tell it, and the ending without the checker's part."""
    parts = ending.detail.split("\0", 3)
    if ending.outcome != RAISED or len(parts) < 4:
        return None, ending
    line, name, index, rest = parts
    if name != checker.FailedInput.__name__ or not index.isdecimal():
        return None, ending
    return int(index), Ending(RAISED, f"{line}\0{rest}")


def _place(function: Function, list_name: str, index: int | None) -> str:
    inputs = json.loads(function.inputs[list_name])
    if index is None or index >= len(inputs):
        return f"HumanEval+ {list_name}"
    arguments = ", ".join(checker.shown(argument) for argument in inputs[index])
    return f"HumanEval+ {list_name}[{index}]: {function.entry_point}({arguments})"
