"""HumanEval+: its published inputs, the tasks that they apply to, and running a sample on them."""

import contextlib
import functools
import gzip
import hashlib
import inspect
import json
import platform
import sys
import threading
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.files import atomic_write, cache_folder
from infilling_eval._benchmarks import humaneval
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.download import PublishedFile, fetch
from infilling_eval._judges import always_equal, plus_checker
from infilling_eval._judges.plus_checker import OUTPUT_FILE, SLOW, FailedInput, shown
from infilling_eval._judges.python import Pool, Rules, Setup, verdict_of
from infilling_eval._judges.verdict import TIMED_OUT, Verdict
from infilling_eval._records import Cluster, Problem, calls_check, cluster_of
from infilling_eval._sandbox.protocol import RAISED, Ending

VERSION = "v0.1.10"
LISTS = ("base_input", "plus_input")

_NAME = "HumanEvalPlus.jsonl.gz"
_COMMIT = "200defce9e3429d28ca215b6dd061c0f7f31c18b"

FILE = PublishedFile(
    benchmark="humanevalplus",
    name=_NAME,
    url=f"https://raw.githubusercontent.com/evalplus/humanevalplus_release/{_COMMIT}/{_NAME}",
    sha256="272720b90ac375502c8ed23cd791c2a93dfb22a911641a494da74a426c09f101",
)

# It is appended to a function's source, which keeps its line numbers and may have redefined any other name.
_CALL = """

import builtins as _plus_builtins
_plus_checker = {{}}
_plus_builtins.exec(_plus_builtins.compile({checker!r}, "<checker>", "exec"), _plus_checker)
_plus_checker[{action!r}]({candidate}, *{arguments!r})
"""

# The problems whose original solutions fail. The list is fixed, so that every machine scores the same tasks.
_LEFT_OUT = {
    "their reference is wrong on an input of HumanEval+": frozenset(
        (22, 32, 44, 49, 64, 76, 91, 95, 97, 111, 122, 123, 124, 125, 132, 140, 150)
    ),
    "their reference is too slow for the inputs of HumanEval+": frozenset((31, 39, 55, 63, 127)),
}

_EXPECTED_SECONDS = 600.0  # for one list; the slowest takes under 20
_CHECKSUM_BYTES = 32

# evalplus gives an input 4 s and a list 60. It also allows four times the solution's own time, which is less.
INPUT_SECONDS = 4.0
_INPUT_LIMITS_PER_LIST = 15
_LONGEST_LIMIT = 1e6  # a timer must be able to hold it
# The original solution of problem 96 takes up to half of the usual limit, so a slower machine could fail it.
_LIST_FACTORS = {96: 4}


class Function(NamedTuple):
    """One of HumanEval's problems, as HumanEval+ has it."""

    number: int
    entry_point: str
    solution: str  # the whole source of the rewritten solution, which gives the expected values
    atol: float
    inputs: dict[str, str]  # by the name of the list, its lists of arguments as JSON


class Suite:
    """The added tests for one benchmark. It refuses one that is not cut from HumanEval."""

    def __init__(self, benchmark: Benchmark) -> None:
        numbers = _numbers_by_cluster(benchmark)
        by_number = load(set(numbers.values()))
        self.functions: dict[str, Function] = {}  # by the id of each task that is kept
        left_out = defaultdict(list)
        for task_id, problem in benchmark.problems.items():
            function = by_number[numbers[cluster_of(problem)]]
            reason = _reason_to_leave_out(problem, function)
            if reason:
                left_out[reason].append(task_id)
            else:
                self.functions[task_id] = function
        self.left_out = dict(left_out)  # task ids, by the reason

    def settings(self) -> dict[str, str]:
        return {"tests": "plus", "tests_version": VERSION, "tests_sha256": FILE.sha256}

    def identity(self) -> str:
        """Returns a text that identifies the added tests and the rules that compare their values."""
        return f"plus {FILE.sha256} {hashlib.sha256(_checker_source().encode()).hexdigest()}"


class PlusTests:
    """Runs the two input lists of HumanEval+. A `timeout` above INPUT_SECONDS is the limit for an input too."""

    def __init__(self, pool: Pool, suite: Suite, rules: Rules, timeout: float | None) -> None:
        self._pool = pool
        self._suite = suite
        self._rules = rules
        self._expected = _ExpectedValues(pool)
        self._input_limit = min(max(INPUT_SECONDS, timeout or 0), _LONGEST_LIMIT)

    def verdict(self, problem: Problem, completion: str, worker: int) -> Verdict:
        source = problem.prompt + completion + problem.suffix
        setup = self._rules.setup(problem, completion)._replace(guard=False)  # the checker has its own
        for list_name in LISTS:
            verdict = self._by_list(source, setup, self._suite.functions[problem.task_id], list_name, worker)
            if not verdict.passed:
                break
        return verdict

    def _by_list(self, source: str, setup: Setup, function: Function, list_name: str, worker: int) -> Verdict:
        cases = self._expected.cases(function, list_name, worker)
        limit = self._input_limit * _INPUT_LIMITS_PER_LIST * _LIST_FACTORS.get(function.number, 1)
        program = _program_for_checking(source, function, cases, self._input_limit, self._rules.reject_always_equal)
        ending = self._pool.ending(program, limit, worker, setup=setup.code())
        index, ending = _unwrapped(ending)
        verdict = verdict_of(ending, source)
        if verdict.passed:
            return verdict
        if verdict.cause == TIMED_OUT:
            return Verdict(TIMED_OUT, f"over {limit:g} s on HumanEval+ {list_name}")
        place = _place(function, list_name, index)
        if verdict.detail == SLOW:
            return Verdict(TIMED_OUT, f"over {self._input_limit:g} s on {place}")
        return Verdict(verdict.cause, f"{verdict.detail}, on {place}")


class _ExpectedValues:
    """Expected values, computed in the sandbox when first needed and cached on disk. Threads may share it.

    To this process they are only bytes, which go back into the sandbox unread.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._known: dict[tuple[int, str], bytes] = {}
        self._locks: dict[tuple[int, str], threading.Lock] = {}

    def cases(self, function: Function, list_name: str, worker: int) -> bytes:
        """Returns one list's inputs with their expected values, for `plus_checker.check`."""
        which = (function.number, list_name)
        with self._locks.setdefault(which, threading.Lock()):
            if which not in self._known:
                self._known[which] = self._cached_or_computed(function, list_name, worker)
            return self._known[which]

    def _cached_or_computed(self, function: Function, list_name: str, worker: int) -> bytes:
        program = _program_for_expected(function, list_name)  # it holds the solution, the inputs and the checker
        key = hashlib.sha256(repr((program, sys.version, sys.platform, platform.machine())).encode()).hexdigest()
        cases = _read_cached(key)
        if cases is not None:
            return cases
        ending = self._pool.ending(program, _EXPECTED_SECONDS, worker, OUTPUT_FILE)
        verdict = verdict_of(ending, function.solution)
        if not verdict.passed:
            raise FimError(
                f"The expected values for HumanEval/{function.number} could not be worked out, so there is no score: "
                f"the solution of HumanEval+ {verdict.words()}. Give --memory 1GiB or more, and run the command again."
            )
        _write_cached(key, ending.output)
        return ending.output


def load(numbers: Collection[int]) -> dict[int, Function]:
    functions = {}
    with gzip.open(fetch(FILE)) as lines:
        for record in map(json.loads, lines):
            number = int(record["task_id"].removeprefix("HumanEval/"))
            if number in numbers:
                functions[number] = Function(
                    number=number,
                    entry_point=record["entry_point"],
                    solution=record["prompt"] + record["canonical_solution"],
                    atol=record["atol"],
                    inputs={name: json.dumps(record[name]) for name in LISTS},
                )
    return functions


def _reason_to_leave_out(problem: Problem, function: Function) -> str | None:
    """Returns why a task's reference fails, or None. One that is cut from the rewritten solution passes."""
    for reason, numbers in _LEFT_OUT.items():
        if function.number in numbers:
            reference = problem.prompt + (problem.canonical_solution or "") + problem.suffix
            return None if _filled_lines(reference) == _filled_lines(function.solution) else reason
    return None


def _numbers_by_cluster(benchmark: Benchmark) -> dict[Cluster, int]:
    numbers = {}
    for problem in benchmark.problems.values():
        if cluster_of(problem) in numbers:
            continue
        number = _number_of(problem) if calls_check(problem) else None
        if number is None:
            raise FimError(
                f"--tests plus is for sets that are cut from HumanEval, and task {short_repr(problem.task_id)} of "
                f"{benchmark.file or benchmark.name} is not: none of HumanEval's problems has its `entry_point` and "
                "its `test`. Use --tests base, or remove the task."
            )
        numbers[cluster_of(problem)] = number
    return numbers


def _number_of(problem: Problem) -> int | None:
    """Returns the number of the HumanEval problem that a task is cut from, or None.

    Ids can be anything, and six names belong to two functions each, so the tests decide. They may have more lines than
    the original's, as those of problem 99 do in random_span_light.
    """
    lines = set(_filled_lines(problem.test))
    for number, original in enumerate(humaneval.load_humaneval()):
        if original.entry_point == problem.entry_point and lines.issuperset(_filled_lines(original.test)):
            return number
    return None


def _filled_lines(source: str) -> list[str]:
    return [line.rstrip() for line in source.split("\n") if line.strip()]


def _unwrapped(ending: Ending) -> tuple[int | None, Ending]:
    """Returns the failed input's index, if the checker could tell it, and the ending without the checker's part."""
    parts = ending.detail.split("\0", 3)
    if ending.outcome != RAISED or len(parts) < 4:
        return None, ending
    line, name, index, rest = parts
    if name != FailedInput.__name__ or not index.isdecimal():
        return None, ending
    return int(index), Ending(RAISED, f"{line}\0{rest}")


def _place(function: Function, list_name: str, index: int | None) -> str:
    inputs = json.loads(function.inputs[list_name])
    if index is None or index >= len(inputs):
        return f"HumanEval+ {list_name}"
    arguments = ", ".join(shown(argument) for argument in inputs[index])
    return f"HumanEval+ {list_name}[{index}]: {function.entry_point}({arguments})"


def _program_for_expected(function: Function, list_name: str) -> str:
    arguments = (function.inputs[list_name],)
    return function.solution + _call(_checker_source(), "write_expected", function.entry_point, arguments)


def _program_for_checking(source: str, function: Function, cases: bytes, input_limit: float, is_guarded: bool) -> str:
    """Returns the program that checks `source` on `cases`. With `is_guarded`, an always-equal answer fails."""
    arguments = (cases.hex(), function.entry_point, function.solution, function.atol, input_limit)
    if is_guarded:
        candidate = f"_plus_checker['guarded']({function.entry_point})"
        return source + _call(_checker_source() + _guard_source(), "check", candidate, arguments)
    return source + _call(_checker_source(), "check", function.entry_point, arguments)


def _call(helpers: str, action: str, candidate: str, arguments: tuple[str | float, ...]) -> str:
    return _CALL.format(checker=helpers, action=action, candidate=candidate, arguments=arguments)


@functools.cache
def _checker_source() -> str:
    return inspect.getsource(plus_checker)


@functools.cache
def _guard_source() -> str:
    return inspect.getsource(always_equal)


def _cache_path(key: str) -> Path:
    return cache_folder() / "humanevalplus-expected" / key


def _checksum(key: str, cases: bytes) -> bytes:
    """Returns an entry's checksum. It covers the key, so an entry under another's name counts as damaged."""
    return hashlib.sha256(key.encode() + cases).digest()


def _read_cached(key: str) -> bytes | None:
    try:
        entry = _cache_path(key).read_bytes()
    except (OSError, RuntimeError):  # the second, for a user who has no home folder
        return None
    cases = entry[_CHECKSUM_BYTES:]
    return cases if entry[:_CHECKSUM_BYTES] == _checksum(key, cases) else None


def _write_cached(key: str, cases: bytes) -> None:
    """Stores an entry if it can. A cache that cannot be written only costs the next run some time."""
    with contextlib.suppress(OSError, RuntimeError, FimError), atomic_write(_cache_path(key)) as file:
        file.write(_checksum(key, cases) + cases)
