"""The benchmarks by name."""

import os
import re
from pathlib import Path

from fim._base.errors import FimError
from fim._base.values import choose
from infilling_eval._benchmarks import (
    crosscodeeval,
    devbench,
    example,
    humaneval,
    humanevalpack,
    multi_line,
    random_span,
    random_span_light,
    repoeval,
    safim,
    santacoder_fim,
    single_line,
)
from infilling_eval._benchmarks.benchmark import Benchmark, Definition
from infilling_eval._benchmarks.kinds import KINDS
from infilling_eval._benchmarks.problems import Source, read_problem_set
from infilling_eval._records import Problem

BENCHMARKS: dict[str, Definition] = {
    "single_line": single_line.DEFINITION,
    "multi_line": multi_line.DEFINITION,
    "random_span": random_span.DEFINITION,
    "random_span_light": random_span_light.DEFINITION,
    "humaneval": humaneval.DEFINITION,
    "santacoder_fim": santacoder_fim.DEFINITION,
    "crosscodeeval": crosscodeeval.DEFINITION,
    "repoeval": repoeval.DEFINITION,
    "devbench": devbench.DEFINITION,
    **humanevalpack.DEFINITIONS,
    **safim.DEFINITIONS,
    "test": example.DEFINITION,
}

_PATH_MARK = re.compile(r"[./\\]")


def load_benchmark(name: str) -> list[Problem]:
    """The tasks of a published benchmark.

    Args:
        name: single_line, multi_line, random_span, random_span_light, humaneval, santacoder_fim, crosscodeeval,
            repoeval, devbench, humanevalpack, one language of that such as humanevalpack_java, safim_block,
            safim_control, safim_api or safim_block_v2.

    Returns:
        The tasks, in published order. If FIM_DATA_DIR holds only a part of the set, they are that part.

    Raises:
        FimError: The name is unknown, or the benchmark's data cannot be had.
    """
    return list(BENCHMARKS[benchmark_name(name)].load())


def benchmark_name(spelling: str) -> str:
    return choose("benchmark", spelling, BENCHMARKS)


def chosen_benchmark(benchmark: Source | None, problems: Source | None) -> Benchmark | None:
    """What the `benchmark` and `problems` arguments of a command's function stand for."""
    if benchmark is not None and problems is not None:
        raise FimError(f"Both --benchmark {benchmark} and --problems {problems} were given. Leave one out.")
    if problems is not None:
        return _own_problems(Path(problems) if isinstance(problems, str) else problems)
    if benchmark is not None:
        return find_benchmark(benchmark)
    return None


def find_benchmark(source: Source) -> Benchmark:
    """A benchmark by name, or the user's own problems from a path or an iterable."""
    if not isinstance(source, str) or _PATH_MARK.search(source):
        return _own_problems(source)
    name = benchmark_name(source)
    definition = BENCHMARKS[name]
    problems = definition.load()
    by_id = {problem.task_id: problem for problem in problems}
    warnings = tuple(definition.check(problems, True))
    return Benchmark(name, by_id, warnings=warnings, missing_tasks=definition.missing_tasks(problems, True))


def benchmark_of(task_id: str) -> str | None:
    """The name of the published benchmark whose ids look like this one."""
    for name, definition in BENCHMARKS.items():
        if definition.has_id(task_id):
            return name
    return None


def explain_id(task_id: str) -> str | None:
    """Why an id that names no task here may be a published one that names several, and what to write instead."""
    return next(filter(None, (kind.explain_id(task_id) for kind in KINDS)), None)


def _own_problems(source: Source) -> Benchmark:
    file = os.path.abspath(source) if isinstance(source, str | os.PathLike) else None
    found = read_problem_set(source)
    warnings = list(found.warnings)
    missing_tasks = 0
    # What `build` wrote from a published set is in our own format, and is known by its ids.
    for name in found.benchmarks or filter(None, [benchmark_of(next(iter(found.problems)))]):
        definition = BENCHMARKS[name]
        from_it = [problem for problem in found.problems.values() if problem.protocol == definition.protocol]
        warnings += definition.check(from_it, False)
        missing_tasks += definition.missing_tasks(from_it, False)
    return Benchmark(
        "custom",
        found.problems,
        file=file,
        with_files=found.with_files,
        file_faults=found.file_faults,
        warnings=tuple(warnings),
        is_own=not found.benchmarks,
        missing_tasks=missing_tasks,
    )
