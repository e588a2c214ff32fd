"""HumanEval itself: the middle is a function's whole body."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator

from fim._base.humaneval import humaneval_path
from infilling_eval._benchmarks.benchmark import Definition, Draws
from infilling_eval._benchmarks.download import PublishedFile, fetch, whereabouts
from infilling_eval._benchmarks.problems import read_problems
from infilling_eval._records import HOLE, Problem, calls_check

# --- HumanEval itself: the middle is a function's whole body.


@functools.cache
def humaneval_load() -> tuple[Problem, ...]:
    return tuple(read_problems(humaneval_path()))


HUMANEVAL_DEFINITION = Definition("HumanEval", humaneval_load, empty_passes=0)


# --- Making a task from part of a whole solution. docs/benchmarks.md states the rules.


def filled_lines(problem: Problem) -> list[int]:
    """The numbers, from 0, of the solution's lines that are not blank."""
    return [number for number, line in enumerate(_solution_lines(problem)) if line.strip()]


def mask_lines(problem: Problem, task_id: str, first: int, last: int) -> Problem:
    lines = _solution_lines(problem)
    before = "\n".join(lines[:first]) + "\n"  # before line 0 this is a blank line, as the published files have it
    middle = "\n".join(lines[first : last + 1]) + "\n"
    after = "\n".join(lines[last + 1 :])
    if not calls_check(problem):  # a solution may start or end within a line, which a newline would break
        if first == 0 and not problem.prompt.endswith("\n"):
            before = ""
        if last == len(lines) - 1 and (problem.suffix or problem.frame):
            middle = middle.removesuffix("\n")
    return _task(problem, task_id, before, middle, after)


def mask_characters(problem: Problem, task_id: str, start: int, stop: int) -> Problem:
    solution = problem.canonical_solution or ""
    return _task(problem, task_id, solution[:start], solution[start:stop], solution[stop:])


def _solution_lines(problem: Problem) -> list[str]:
    return (problem.canonical_solution or "").split("\n")


def _task(problem: Problem, task_id: str, before: str, middle: str, after: str) -> Problem:
    return dataclasses.replace(
        problem,
        task_id=task_id,
        prompt=problem.prompt + before,
        canonical_solution=middle,
        suffix=after + problem.suffix,
        frame=problem.frame.replace(HOLE, before + HOLE + after),
    )


# --- The middle is one line of a solution that is not blank.


def single_line_cut(problems: Iterable[Problem], id_prefix: str, draws: Draws) -> Iterator[Problem]:
    for problem in problems:
        for line in filled_lines(problem):
            yield mask_lines(problem, f"{id_prefix}/{problem.task_id}/L{line}", line, line)


@functools.cache
def single_line_load() -> tuple[Problem, ...]:
    return tuple(single_line_cut(humaneval_load(), SINGLE_LINE_DEFINITION.id_prefix, Draws()))


SINGLE_LINE_DEFINITION = Definition("SingleLineInfilling", single_line_load, single_line_cut, empty_passes=27)


# --- The middle is a run of a solution's lines, from one that is not blank to another.


def multi_line_cut(problems: Iterable[Problem], id_prefix: str, draws: Draws) -> Iterator[Problem]:
    for problem in problems:
        for first, last in itertools.combinations_with_replacement(filled_lines(problem), 2):
            yield mask_lines(problem, f"{id_prefix}/{problem.task_id}/L{first}_L{last}", first, last)


@functools.cache
def multi_line_load() -> tuple[Problem, ...]:
    return tuple(multi_line_cut(humaneval_load(), MULTI_LINE_DEFINITION.id_prefix, Draws()))


MULTI_LINE_DEFINITION = Definition("MultiLineInfilling", multi_line_load, multi_line_cut, empty_passes=55)


# --- The middle is the text between two random places in a solution.


def random_span_cut(problems: Iterable[Problem], id_prefix: str, draws: Draws) -> Iterator[Problem]:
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
def random_span_load() -> tuple[Problem, ...]:
    return tuple(random_span_cut(humaneval_load(), RANDOM_SPAN_DEFINITION.id_prefix, Draws()))


RANDOM_SPAN_DEFINITION = Definition(
    "RandomSpanInfilling", random_span_load, random_span_cut, is_random=True, empty_passes=30
)


# --- One random span for each problem. It cannot be rebuilt from HumanEval, and so has to be fetched.

_NAME = "HumanEval-RandomSpanInfillingLight.jsonl.gz"
_COMMIT = "88062ff9859c875d04db115b698ed4b0f0395170"

FILE = PublishedFile(
    benchmark="random_span_light",
    name=_NAME,
    url=f"https://raw.githubusercontent.com/openai/human-eval-infilling/{_COMMIT}/data/{_NAME}",
    sha256="1432250ecac0cb56e6f97f8faf0970419ef892a98fda7e1f5aa4c4b87209b760",
)


@functools.cache
def random_span_light_load() -> tuple[Problem, ...]:
    return tuple(read_problems(fetch(FILE)))


RANDOM_SPAN_LIGHT_DEFINITION = Definition(
    "RandomSpanInfillingLight", random_span_light_load, empty_passes=0, whereabouts=lambda: whereabouts(FILE), tasks=164
)


# --- The reference harness's one-task example. Its users' scripts call it `test`.

_PROBLEM = Problem(
    task_id="test/0",
    entry_point="return1",
    prompt="def return1():\n",
    suffix="1",
    canonical_solution="    return ",
    test="def check(candidate):\n    assert candidate() == 1",
)

EXAMPLE_DEFINITION = Definition("test", load=lambda: [_PROBLEM])
