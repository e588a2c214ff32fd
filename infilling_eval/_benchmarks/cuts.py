"""The rules that cut infilling tasks from whole solutions. docs/benchmarks.md states them."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

from infilling_eval._records import Problem

PUBLISHED_SEED, PUBLISHED_SPANS = 42, 10


def line_tasks(problems: Iterable[Problem], prefix: str, *, single: bool) -> Iterator[Problem]:
    for problem in problems:
        lines = (problem.canonical_solution or "").split("\n")
        filled = [number for number, line in enumerate(lines) if line.strip()]
        for i, j in zip(filled, filled, strict=True) if single else itertools.combinations_with_replacement(filled, 2):
            # Before line 0 this leaves a blank line, as the published files have it.
            before, middle = ("\n".join(part) + "\n" for part in (lines[:i], lines[i : j + 1]))
            name = f"L{i}" if single else f"L{i}_L{j}"
            yield _task(problem, f"{prefix}/{problem.task_id}/{name}", before, middle, "\n".join(lines[j + 1 :]))


def span_tasks(problems: Iterable[Problem], prefix: str, seed: int, count: int) -> Iterator[Problem]:
    from numpy.random import RandomState  # unlike Generator, its stream is frozen

    random = RandomState(seed)
    for problem in problems:
        text = problem.canonical_solution or ""
        spans: dict[tuple[int, ...], None] = {}
        while len(spans) < min(count, (len(text) + 1) * (len(text) + 2) // 2):
            spans[tuple(sorted(random.randint(0, len(text) + 1, 2).tolist()))] = None
        for number, (a, b) in enumerate(spans, 1):
            yield _task(problem, f"{prefix}/{problem.task_id}/{number}", text[:a], text[a:b], text[b:])


def _task(problem: Problem, task_id: str, before: str, middle: str, after: str) -> Problem:
    return dataclasses.replace(
        problem,
        task_id=task_id,
        prompt=problem.prompt + before,
        canonical_solution=middle,
        suffix=after + problem.suffix,
    )
