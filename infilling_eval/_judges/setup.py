"""What a Python program is given before its first line. Its own lines keep their numbers."""

import dataclasses
import functools
import inspect
import re
from types import CodeType
from typing import NamedTuple

from infilling_eval._benchmarks.kinds.humanevalpack import function_number
from infilling_eval._judges import always_equal
from infilling_eval._records import Problem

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
