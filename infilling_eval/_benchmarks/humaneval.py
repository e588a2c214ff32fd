"""HumanEval itself: the middle is a function's whole body."""

import functools

from fim._base.humaneval import humaneval_path
from infilling_eval._benchmarks.benchmark import Definition
from infilling_eval._benchmarks.problems import read_problems
from infilling_eval._records import Problem


@functools.cache
def load() -> tuple[Problem, ...]:
    return tuple(read_problems(humaneval_path()))


DEFINITION = Definition("HumanEval", load, empty_passes=0)
