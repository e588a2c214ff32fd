"""The middle is a run of a solution's lines, from one that is not blank to another."""

import functools
import itertools
from collections.abc import Iterable, Iterator

from infilling_eval._benchmarks import humaneval
from infilling_eval._benchmarks.benchmark import Definition, Draws
from infilling_eval._benchmarks.cuts import filled_lines, mask_lines
from infilling_eval._records import Problem


def cut(problems: Iterable[Problem], id_prefix: str, draws: Draws) -> Iterator[Problem]:
    for problem in problems:
        for first, last in itertools.combinations_with_replacement(filled_lines(problem), 2):
            yield mask_lines(problem, f"{id_prefix}/{problem.task_id}/L{first}_L{last}", first, last)


@functools.cache
def load() -> tuple[Problem, ...]:
    return tuple(cut(humaneval.load(), DEFINITION.id_prefix, Draws()))


DEFINITION = Definition("MultiLineInfilling", load, cut, empty_passes=55)
