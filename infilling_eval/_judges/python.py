"""Running Python programs in warm sandboxes, and turning the way that each one ended into a verdict."""

import dataclasses
import functools
import inspect
import itertools
import re
import tempfile
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from fim._base.errors import FimError
from infilling_eval._benchmarks.humanevalpack import function_number
from infilling_eval._judges import always_equal
from infilling_eval._judges import verdict as causes
from infilling_eval._judges.verdict import Verdict, does_not_work, early_end, no_score, signal_name
from infilling_eval._records import Problem
from infilling_eval._sandbox import protocol
from infilling_eval._sandbox.client import Sandbox, SandboxError

_GUARD_NAME = "_fim_eval_guarded"  # one that no program uses

# What bigcode-evaluation-harness imports before each HumanEvalPack program.
_MODULES = "collections, copy, datetime, functools, hashlib, heapq, itertools, math, re, statistics, string, sys"
_USUAL_IMPORTS = f"import {_MODULES}\nfrom typing import *\nfrom collections import *\n"
# It imports NumPy too. That takes longer than most programs do, so it is done only for those that name it.
_NUMPY_IMPORTS = "import numpy, numpy as np\n"
_NUMPY_NAME = re.compile(r"\b(np|numpy)\b")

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


class Setup(NamedTuple):
    """What runs before a program's first line. The program's own lines keep their numbers."""

    guard: bool = False  # whether an answer that compares equal to everything fails
    imports: str = ""  # as source

    def code(self) -> CodeType:
        return _compiled(self)

    def program(self, problem: Problem, completion: str) -> str:
        """Returns `problem.program(completion)`, with the guard in the call to `check`."""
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


class Trial(NamedTuple):
    """One run of one program."""

    verdict: Verdict
    seconds: float


class Pool:
    """One Python sandbox for each worker. Making it runs a self-check of the verdicts and the confinement."""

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
        """Runs a program, and returns how it ended. An ending with an outside cause raises FimError."""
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
            detail += f" (line {line_number}: {_without_guard(failing_line['text'].strip()[:200])})"
    return Verdict(_cause_of_exception(name, message), detail)


def _cause_of_exception(name: str, message: str) -> str:
    if name.endswith("MemoryError"):  # NumPy has one of its own
        return causes.OVER_A_LIMIT
    if name == "OSError" and message.startswith(_FILE_TOO_LARGE):
        return causes.OVER_A_LIMIT
    return _CAUSE_BY_EXCEPTION.get(name, causes.OTHER_EXCEPTION)


def _without_guard(line: str) -> str:
    """Returns a line of a program as it was before the guard was added."""
    return re.sub(rf"{_GUARD_NAME}\((.*)\)(?=\))", r"\1", line)


@functools.cache
def _compiled(setup: Setup) -> CodeType:
    source = setup.imports
    if setup.guard:
        source += f"{inspect.getsource(always_equal)}\n{_GUARD_NAME} = guarded\ndel guarded\n"
    return compile(source, "<setup>", "exec", dont_inherit=True, optimize=0)


def _asks_for_a_class(problem: Problem) -> bool:
    """Returns whether the entry point is a class, which is not guarded: tests do more with one than call it.

    The problem decides, since a sample can redefine its entry point.
    """
    source = problem.prompt + (problem.canonical_solution or "") + problem.suffix
    return problem.entry_point in re.findall(r"^class +(\w+)", source, re.MULTILINE)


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
