"""The middle is one line of a solution that is not blank."""

import functools
from collections.abc import Iterable, Iterator

from infilling_eval._benchmarks import humaneval
from infilling_eval._benchmarks.benchmark import Definition, Draws
from infilling_eval._benchmarks.cuts import filled_lines, mask_lines
from infilling_eval._records import Problem


def cut(problems: Iterable[Problem], id_prefix: str, draws: Draws) -> Iterator[Problem]:
    for problem in problems:
        for line in filled_lines(problem):
            yield mask_lines(problem, f"{id_prefix}/{problem.task_id}/L{line}", line, line)


@functools.cache
def load() -> tuple[Problem, ...]:
    return tuple(cut(humaneval.load(), DEFINITION.id_prefix, Draws()))


DEFINITION = Definition("SingleLineInfilling", load, cut, empty_passes=27)
