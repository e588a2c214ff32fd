"""HumanEval, whose middle is a function's whole body, and the infilling sets that are cut from its solutions.

docs/benchmarks.md states the rules of the cuts.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.humaneval import humaneval_path
from fim._base.jsonl import read_records
from infilling_eval._benchmarks.benchmark import Cutter, Definition, Draws, Family
from infilling_eval._benchmarks.download import PublishedFile, fetch, locate
from infilling_eval._benchmarks.records import identifier, optional_text, text_field
from infilling_eval._records import HOLE, Problem, calls_check

_LIGHT_NAME = "HumanEval-RandomSpanInfillingLight.jsonl.gz"
_COMMIT = "88062ff9859c875d04db115b698ed4b0f0395170"

# One random span per problem. It cannot be rebuilt from HumanEval, and so has to be fetched.
LIGHT_FILE = PublishedFile(
    benchmark="random_span_light",
    name=_LIGHT_NAME,
    url=f"https://raw.githubusercontent.com/openai/human-eval-infilling/{_COMMIT}/data/{_LIGHT_NAME}",
    sha256="1432250ecac0cb56e6f97f8faf0970419ef892a98fda7e1f5aa4c4b87209b760",
)

_EXAMPLE_PROBLEM = Problem(
    task_id="test/0",
    entry_point="return1",
    prompt="def return1():\n",
    suffix="1",
    canonical_solution="    return ",
    test="def check(candidate):\n    assert candidate() == 1",
)


def problem_with_check(record: Mapping[str, Any], place: str) -> Problem:
    """Reads a record of HumanEval's form.

    Other fields are not read, whatever their names: stored hashes of such problems are without them.
    """
    problem = Problem(
        task_id=identifier(record, "task_id", place),
        entry_point=text_field(record, "entry_point", place),
        prompt=text_field(record, "prompt", place),
        suffix=optional_text(record, "suffix", place) or "",
        canonical_solution=optional_text(record, "canonical_solution", place),
        test=text_field(record, "test", place),
    )
    # Anything else would let every sample pass or fail without a test having run.
    if not problem.entry_point.strip() or "check" not in problem.test:
        raise FimError(f"{place}: `test` must define check(candidate), and `entry_point` must name the function.")
    return problem


@functools.cache
def load_humaneval() -> tuple[Problem, ...]:
    return _read(humaneval_path())


@functools.cache
def _load_light() -> tuple[Problem, ...]:
    return _read(fetch(LIGHT_FILE))


def _read(path: Path) -> tuple[Problem, ...]:
    return tuple(problem_with_check(record, f"{path}, line {line}") for line, record in read_records(path))


def _cut_single_lines(problems: Iterable[Problem], id_prefix: str, draws: Draws) -> Iterator[Problem]:
    """Yields a task for each line of a solution that is not blank."""
    for problem in problems:
        for line in _filled_lines(problem):
            yield _mask_lines(problem, f"{id_prefix}/{problem.task_id}/L{line}", line, line)


def _cut_multi_lines(problems: Iterable[Problem], id_prefix: str, draws: Draws) -> Iterator[Problem]:
    """Yields a task for each run of a solution's lines, from one that is not blank to another."""
    for problem in problems:
        for first, last in itertools.combinations_with_replacement(_filled_lines(problem), 2):
            yield _mask_lines(problem, f"{id_prefix}/{problem.task_id}/L{first}_L{last}", first, last)


def _cut_random_spans(problems: Iterable[Problem], id_prefix: str, draws: Draws) -> Iterator[Problem]:
    """Yields tasks whose middle is the text between two random places in a solution."""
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
            yield _mask_characters(problem, f"{id_prefix}/{problem.task_id}/{number}", start, stop)


def _filled_lines(problem: Problem) -> list[int]:
    """The numbers, from 0, of the solution's lines that are not blank."""
    return [number for number, line in enumerate(_solution_lines(problem)) if line.strip()]


def _mask_lines(problem: Problem, task_id: str, first: int, last: int) -> Problem:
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


def _mask_characters(problem: Problem, task_id: str, start: int, stop: int) -> Problem:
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


def _cut_set(id_prefix: str, cut: Cutter, *, empty_passes: int, is_random: bool = False) -> Definition:
    """Defines the set that this rule cuts from HumanEval."""

    @functools.cache
    def load() -> tuple[Problem, ...]:
        return tuple(cut(load_humaneval(), id_prefix, Draws()))

    return Definition(id_prefix, load, cut, is_random=is_random, empty_passes=empty_passes)


FAMILY = Family(
    definitions={
        "single_line": _cut_set("SingleLineInfilling", _cut_single_lines, empty_passes=27),
        "multi_line": _cut_set("MultiLineInfilling", _cut_multi_lines, empty_passes=55),
        "random_span": _cut_set("RandomSpanInfilling", _cut_random_spans, empty_passes=30, is_random=True),
        "random_span_light": Definition(
            "RandomSpanInfillingLight", _load_light, empty_passes=0, locate=lambda: locate(LIGHT_FILE), tasks=164
        ),
        "humaneval": Definition("HumanEval", load_humaneval, empty_passes=0),
    }
)
# The reference harness's one-task example. Its users' scripts call it `test`.
EXAMPLE = Family(definitions={"test": Definition("test", load=lambda: [_EXAMPLE_PROBLEM])})
