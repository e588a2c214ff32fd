"""The middle is the text between two random places in a solution."""

import functools
from collections.abc import Iterable, Iterator

from infilling_eval._benchmarks import humaneval
from infilling_eval._benchmarks.benchmark import Definition, Draws
from infilling_eval._benchmarks.cuts import mask_characters
from infilling_eval._records import Problem


def cut(problems: Iterable[Problem], id_prefix: str, draws: Draws) -> Iterator[Problem]:
    from numpy.random import RandomState  # unlike Generator, its stream is frozen

    random = RandomState(draws.seed)  # one stream serves all the problems, in order
    for problem in problems:
        places = len(problem.canonical_solution or "") + 1
        possible_spans = places * (places + 1) // 2
        spans: dict[tuple[int, int], None] = {}  # a set that keeps its order
        while len(spans) < min(draws.spans_per_problem, possible_spans):
            start, stop = sorted(random.randint(0, places, 2).tolist())
            spans[start, stop] = None
        for number, (start, stop) in enumerate(spans, 1):
            yield mask_characters(problem, f"{id_prefix}/{problem.task_id}/{number}", start, stop)


@functools.cache
def load() -> tuple[Problem, ...]:
    return tuple(cut(humaneval.load(), DEFINITION.id_prefix, Draws()))


DEFINITION = Definition("RandomSpanInfilling", load, cut, is_random=True, empty_passes=30)
