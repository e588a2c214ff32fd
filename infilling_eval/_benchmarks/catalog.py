"""The benchmarks by name, and new sets built by the same rules."""

import functools
import hashlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.humaneval import humaneval_path
from fim._base.jsonl import dump_record
from fim._base.values import choose, fold, whole
from infilling_eval._benchmarks.cuts import PUBLISHED_SEED, PUBLISHED_SPANS, line_tasks, span_tasks
from infilling_eval._benchmarks.light import light_path
from infilling_eval._benchmarks.problems import Source, read_problems
from infilling_eval._records import Problem

# Each benchmark, and what its task ids start with.
PREFIXES = {
    "single_line": "SingleLineInfilling",
    "multi_line": "MultiLineInfilling",
    "random_span": "RandomSpanInfilling",
    "random_span_light": "RandomSpanInfillingLight",
    "humaneval": "HumanEval",
    "test": "test",
}
BUILT = ("single_line", "multi_line", "random_span")

# The reference harness's example, under the name that its users' scripts give it.
_EXAMPLE = Problem(
    task_id="test/0",
    entry_point="return1",
    prompt="def return1():\n",
    suffix="1",
    canonical_solution="    return ",
    test="def check(candidate):\n    assert candidate() == 1",
)


class Benchmark(NamedTuple):
    name: str
    problems: dict[str, Problem]
    file: str | None = None  # where a user's own problems came from


def load_benchmark(name: str) -> list[Problem]:
    """The tasks of single_line, multi_line, random_span, random_span_light or humaneval, in published order."""
    return list(_load(choose("benchmark", name, PREFIXES)))


def find_benchmark(source: Source) -> Benchmark:
    """A benchmark by name, or the user's own problems from a path or an iterable."""
    if isinstance(source, str) and (fold(source) in map(fold, PREFIXES) or not re.search(r"[./\\]", source)):
        name = choose("benchmark", source, PREFIXES)
        return Benchmark(name, {problem.task_id: problem for problem in _load(name)})
    file = os.path.abspath(source) if isinstance(source, str | os.PathLike) else None
    return Benchmark("custom", {problem.task_id: problem for problem in read_problems(source)}, file)


def benchmark_of(task_id: str) -> str | None:
    return next((name for name, prefix in PREFIXES.items() if task_id.startswith(prefix + "/")), None)


def digest(problems: Iterable[Problem]) -> str:
    """The SHA-256 of the file that `fim-eval build` writes for these problems."""
    total = hashlib.sha256()
    for problem in problems:
        total.update(dump_record(problem.to_dict()))
    return total.hexdigest()


def build(name: str, source: Source | None = None, seed: int | None = None, spans: int | None = None) -> list[Problem]:
    """A published set, or with other settings a new one, whose ids start with a hash of those settings."""
    name = choose("benchmark", name, PREFIXES)
    if name != "random_span" and (seed, spans) != (None, None):
        raise FimError(f"--seed and --spans-per-problem apply to random_span, and {name} has no draws. Leave them out.")
    if source is not None and name not in BUILT:
        raise FimError(f"{name} is not cut from other problems. With --from, choose from: {', '.join(BUILT)}.")
    seed = PUBLISHED_SEED if seed is None else whole("--seed", seed, 0)
    spans = PUBLISHED_SPANS if spans is None else whole("--spans-per-problem", spans, 1)
    if seed >= 2**32:
        raise FimError(f"--seed is {seed}; give a number below {2**32}.")
    if source is None and (seed, spans) == (PUBLISHED_SEED, PUBLISHED_SPANS):
        return load_benchmark(name)
    problems = load_benchmark("humaneval") if source is None else read_problems(source)
    if bare := next((p for p in problems if not (p.canonical_solution or "").strip()), None):
        raise FimError(f"{source}: task {bare.task_id!r} has no canonical_solution to cut. Add it, or remove the task.")
    tag = hashlib.sha256(f"{digest(problems)} {seed} {spans}".encode()).hexdigest()[:8]
    return _cut(name, problems, f"Custom-{tag}/{PREFIXES[name].removesuffix('Infilling')}", seed, spans)


@functools.cache
def _load(name: str) -> tuple[Problem, ...]:
    if name in BUILT:
        return tuple(_cut(name, _load("humaneval"), PREFIXES[name], PUBLISHED_SEED, PUBLISHED_SPANS))
    if name == "test":
        return (_EXAMPLE,)
    return tuple(read_problems(humaneval_path() if name == "humaneval" else light_path()))


def _cut(name: str, problems: Iterable[Problem], prefix: str, seed: int, spans: int) -> list[Problem]:
    if name == "random_span":
        return list(span_tasks(problems, prefix, seed, spans))
    return list(line_tasks(problems, prefix, single=name == "single_line"))
