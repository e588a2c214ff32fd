"""Python: running its programs in sandboxes that are proved to work, and reading how each one ended."""

import dataclasses
import functools
import inspect
import itertools
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from fim._base.errors import FimError
from infilling_eval._benchmarks.humanevalpack import function_number
from infilling_eval._judges import always_equal
from infilling_eval._judges import verdict as causes
from infilling_eval._judges.verdict import TIMED_OUT, Verdict, does_not_work, early_end, no_score, signal_name
from infilling_eval._records import Cluster, Problem, cluster_of
from infilling_eval._sandbox import protocol
from infilling_eval._sandbox.client import Sandbox, SandboxError

# --- What a Python program is given before its first line. Its own lines keep their numbers.

_GUARD_NAME = "_fim_eval_guarded"  # one that no program uses

# What bigcode-evaluation-harness imports before each HumanEvalPack program.
_MODULES = "collections, copy, datetime, functools, hashlib, heapq, itertools, math, re, statistics, string, sys"
_USUAL_IMPORTS = f"import {_MODULES}\nfrom typing import *\nfrom collections import *\n"
# It imports NumPy too. That takes longer than most programs do, so it is done only for those that name it.
_NUMPY_IMPORTS = "import numpy, numpy as np\n"
_NUMPY_NAME = re.compile(r"\b(np|numpy)\b")


class Setup(NamedTuple):
    guard: bool = False  # whether an answer that compares equal to everything fails
    imports: str = ""  # as source

    def code(self) -> CodeType:
        return _compiled(self)

    def program(self, problem: Problem, completion: str) -> str:
        """`problem.program(completion)`, with the guard in the call to `check`."""
        if self.guard:
            problem = dataclasses.replace(problem, entry_point=f"{_GUARD_NAME}({problem.entry_point})")
        return problem.program(completion)


class Rules(NamedTuple):
    """A run's choices, from which each program's setup follows."""

    reject_always_equal: bool
    usual_imports: bool = True  # for HumanEvalPack, and the tasks that are cut from it

    def setup(self, problem: Problem, completion: str) -> Setup:
        imports = ""
        if self.usual_imports and function_number(problem.task_id) is not None:
            imports = _USUAL_IMPORTS + (_NUMPY_IMPORTS if _NUMPY_NAME.search(problem.program(completion)) else "")
        return Setup(guard=self.reject_always_equal and not _asks_for_a_class(problem), imports=imports)


def without_guard(line: str) -> str:
    """A line of a program as its author knows it."""
    return re.sub(rf"{_GUARD_NAME}\((.*)\)(?=\))", r"\1", line)


@functools.cache
def _compiled(setup: Setup) -> CodeType:
    source = setup.imports
    if setup.guard:
        source += f"{inspect.getsource(always_equal)}\n{_GUARD_NAME} = guarded\ndel guarded\n"
    return compile(source, "<setup>", "exec", dont_inherit=True, optimize=0)


def _asks_for_a_class(problem: Problem) -> bool:
    """Tests do more with a class than call it. The problem decides, since a sample can redefine its entry point."""
    source = problem.prompt + (problem.canonical_solution or "") + problem.suffix
    return problem.entry_point in re.findall(r"^class +(\w+)", source, re.MULTILINE)


# --- Python: running its programs in sandboxes that are proved to work, and reading how each one ended.

_CAUSE_BY_EXCEPTION = {
    "AssertionError": causes.WRONG_ANSWER,
    "SyntaxError": causes.SYNTAX_ERROR,
    "IndentationError": causes.SYNTAX_ERROR,
    "TabError": causes.SYNTAX_ERROR,
    "PermissionError": causes.DENIED,
    "SystemExit": causes.EXIT_OR_CRASH,
}
_FILE_TOO_LARGE = "[Errno 27]"
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-fA-F]{6,}")
_LINE = re.compile(r"(?P<text>[^\r\n]*)(?:\r\n?|\n|\Z)")
_IMPORT = re.compile(r"\bfrom +(?P<module>[\w.]+) +import\b|\bimport +(?P<modules>[\w., ]+)")

_SELF_CHECK_SECONDS = 10.0
_RIGHT_ANSWER = "from typing import List\nassert sorted([2, 1]) == [1, 2]\nlen(bytes(2**20))"
_WRONG_ANSWER = "assert sorted([2, 1]) == [2, 1]"
_PASSES_IF_CONFINED = """
import _socket, os
attempts = {{
    "reading a file outside": lambda: open({path!r}),
    "writing a file outside": lambda: open({path!r}, "w"),
    "making a socket": _socket.socket,
    "starting a process": lambda: os.fork() or os._exit(0),
    "signalling a process": lambda: os.kill(os.getppid(), 0),
}}
for name, attempt in attempts.items():
    try:
        attempt()
    except (PermissionError, FileNotFoundError):  # a view by mounts does not show the file
        continue
    raise RuntimeError(name + " was not denied")
open("own", "w").close()
"""


class Trial(NamedTuple):
    """One run of one program."""

    verdict: Verdict
    seconds: float


class Pool:
    """One sandbox for each worker."""

    def __init__(self, isolation: str, memory: int, workers: int) -> None:
        self._sandboxes: list[Sandbox] = []
        try:
            for _ in range(workers):
                self._sandboxes.append(Sandbox(isolation, memory))
            first = self._sandboxes[0]
            _check_verdicts(first, memory)
            if isolation != "basic":
                _check_confinement(first)
            self.details: dict[str, Any] = first.details()
        except SandboxError as error:
            self.close()
            raise does_not_work(isolation, error) from None
        except BaseException:
            self.close()
            raise

    def run(self, program: str, limit: float, worker: int, setup: CodeType | None = None) -> Trial:
        ending = self.ending(program, limit, worker, setup=setup)
        return Trial(verdict_of(ending, program), ending.seconds)

    def ending(
        self, program: str, limit: float, worker: int, output_file: str = "", setup: CodeType | None = None
    ) -> protocol.Ending:
        """How a program ended by its own doing."""
        try:
            ending = self._sandboxes[worker].run(program, limit, output_file, setup)
        except SandboxError as error:
            raise no_score(error) from None
        if ending.outcome == protocol.STOPPED:
            raise _keeps_being_stopped(int(ending.detail))
        return ending

    def close(self) -> None:
        for sandbox in self._sandboxes:  # so that they all clean up at once
            sandbox.hang_up()
        for sandbox in self._sandboxes:
            sandbox.close()


def _check_verdicts(sandbox: Sandbox, memory: int) -> None:
    right = _self_check(sandbox, _RIGHT_ANSWER)
    if "MemoryError" in right.detail:
        raise FimError(f"A memory limit of {memory:,} bytes leaves Python no room. Give --memory 256MiB or more.")
    if not right.passed:
        raise SandboxError(f"in the self-check, a right answer got {right.words()!r}")
    wrong = _self_check(sandbox, _WRONG_ANSWER)
    if wrong.cause != causes.WRONG_ANSWER:
        raise SandboxError(f"in the self-check, a wrong answer got {wrong.words()!r}")


def _check_confinement(sandbox: Sandbox) -> None:
    with tempfile.TemporaryDirectory() as folder:
        outside = Path(folder, "outside")
        outside.touch()
        verdict = _self_check(sandbox, _PASSES_IF_CONFINED.format(path=str(outside)))
    if not verdict.passed:
        raise SandboxError(f"the self-check of the confinement {verdict.words()}")


def _self_check(sandbox: Sandbox, program: str) -> Verdict:
    ending = sandbox.run(program, _SELF_CHECK_SECONDS)
    if ending.outcome == protocol.STOPPED:
        raise _keeps_being_stopped(int(ending.detail))
    return verdict_of(ending, program)


def _keeps_being_stopped(number: int) -> FimError:
    return FimError(
        f"A sample keeps getting {signal_name(number)} from outside, so there is no score. If the machine is out of "
        "memory, give fewer --workers or a lower --memory. Run the command again to resume."
    )


def verdict_of(ending: protocol.Ending, program: str) -> Verdict:
    if ending.outcome == protocol.PASSED:
        return Verdict(causes.PASSED)
    if ending.outcome == protocol.TIMEOUT:
        return Verdict(causes.TIMED_OUT)
    if ending.outcome == protocol.DIED:
        return early_end(int(ending.detail))
    if ending.outcome == protocol.OVER_LIMIT:
        return Verdict(causes.OVER_A_LIMIT, ending.detail)
    return _verdict_of_exception(ending.detail, program)


def _verdict_of_exception(report: str, program: str) -> Verdict:
    line_number, _, rest = report.partition("\0")
    name, _, message = rest.partition("\0")
    message = _ADDRESS.sub("...", message)  # an address differs from run to run
    detail = f"{name}: {message}" if message else name
    if line_number.isdecimal() and 0 < int(line_number) <= len(program):
        failing_line = next(itertools.islice(_LINE.finditer(program), int(line_number) - 1, None), None)
        if failing_line:
            detail += f" (line {line_number}: {without_guard(failing_line['text'].strip()[:200])})"
    return Verdict(_cause_of_exception(name, message), detail)


def _cause_of_exception(name: str, message: str) -> str:
    if name.endswith("MemoryError"):  # NumPy has one of its own
        return causes.OVER_A_LIMIT
    if name == "OSError" and message.startswith(_FILE_TOO_LARGE):
        return causes.OVER_A_LIMIT
    return _CAUSE_BY_EXCEPTION.get(name, causes.OTHER_EXCEPTION)


def _imported_packages(program: str) -> Iterator[str]:
    for match in _IMPORT.finditer(program):
        for clause in (match["module"] or match["modules"]).split(","):
            module, _, _alias = clause.strip().partition(" ")
            package, _, _submodule = module.partition(".")
            if module:
                yield package


def imports_a_library(program: str) -> bool:
    """Importing one such as SymPy takes longer than any reference solution does."""
    return any(package not in sys.stdlib_module_names for package in _imported_packages(program))


# --- One sample's verdict by its tests, under a fixed time limit or one that follows the reference solution.

DEFAULT_TIMEOUT = 3.0

# `auto` takes the first of these that is four times the reference's own time. A few wide steps, so that
# noise in that time seldom moves a limit.
_SHORTEST_LIMIT = 0.3
_LIMITS = (_SHORTEST_LIMIT, 1.5, DEFAULT_TIMEOUT)
_FACTOR = 4


class Judge:
    """`timeout` is in seconds, or None to scale it from each reference solution's time."""

    def __init__(self, runner: Pool, timeout: float | None, rules: Rules) -> None:
        self.rules = rules
        self._runner = runner
        self._timeout = timeout
        self._scaled_limits: dict[Cluster, float] = {}

    def verdict(self, problem: Problem, completion: str, worker: int) -> Verdict:
        if self._timeout is not None:
            return self._run(problem, completion, self._timeout, worker).verdict
        if imports_a_library(self.rules.setup(problem, completion).imports + problem.program(completion)):
            return self._run(problem, completion, DEFAULT_TIMEOUT, worker).verdict
        return self._under_scaled_limit(problem, completion, worker)

    def _run(self, problem: Problem, completion: str, limit: float, worker: int) -> Trial:
        setup = self.rules.setup(problem, completion)
        return self._runner.run(setup.program(problem, completion), limit, worker, setup.code())

    def _under_scaled_limit(self, problem: Problem, completion: str, worker: int) -> Verdict:
        """Most samples end within the shortest limit, so a reference is timed only once one does not."""
        cluster = cluster_of(problem)
        first_limit = self._scaled_limits.get(cluster, _SHORTEST_LIMIT)
        verdict = self._run(problem, completion, first_limit, worker).verdict
        if verdict.cause != TIMED_OUT:
            return verdict
        if cluster not in self._scaled_limits:
            # Where two workers time one reference, the first to finish sets the limit for both.
            self._scaled_limits.setdefault(cluster, self._limit_from_reference(problem, worker))
        limit = self._scaled_limits[cluster]
        if limit > first_limit:
            return self._run(problem, completion, limit, worker).verdict
        return verdict

    def _limit_from_reference(self, problem: Problem, worker: int) -> float:
        if problem.canonical_solution is None:
            return DEFAULT_TIMEOUT
        trial = self._run(problem, problem.canonical_solution, DEFAULT_TIMEOUT, worker)
        if not trial.verdict.passed:
            return DEFAULT_TIMEOUT
        long_enough = [limit for limit in _LIMITS if limit >= trial.seconds * _FACTOR]
        return min(long_enough, default=DEFAULT_TIMEOUT)
