"""Loading a benchmark by its name or from the user's own problems, and listing those that can be named."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.validation import choose
from infilling_eval._benchmarks.benchmark import Benchmark, Definition, Family
from infilling_eval._benchmarks.catalog import FAMILIES, KINDS
from infilling_eval._benchmarks.download import DATA_FOLDER, DOWNLOAD, DataLocation
from infilling_eval._benchmarks.languages import LANGUAGES
from infilling_eval._benchmarks.loading import definition_of
from infilling_eval._benchmarks.problems import Source, read_problem_set
from infilling_eval._benchmarks.protocols import PLAIN
from infilling_eval._records import Problem

_PATH_MARK = re.compile(r"[./\\]")
_VARIABLES = {"javac": "JAVA_HOME", "go": "GOROOT", "g++": "CXX", "rustc": "RUSTC"}  # name a program, or its home

OPTIONAL_PROGRAMS = LANGUAGES["csharp"].programs  # without them its tasks are left out, and the others are scored


def _definitions_in(family: Family) -> dict[str, Definition]:
    return {**family.definitions, **{published.name: definition_of(published) for published in family.published}}


BENCHMARKS = {name: definition for family in FAMILIES for name, definition in _definitions_in(family).items()}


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


def benchmarks() -> dict[str, dict[str, Any]]:
    """The benchmarks that can be named, and what each needs here. This is `fim-eval benchmarks`. It downloads nothing.

    >>> benchmarks()["single_line"]["tasks"]
    1033

    Returns:
        By name: `tasks`, as published; `languages`; `scored_by`, which is `tests` or `text`; `protocol`; `data`,
        which is `built in`, `FIM_DATA_DIR`, `cache` or `download`; `place`, that data's path or URL; `lacking`,
        the published files that are not there; `faults`, the errors that loading its data would
        stop at; `toolchains`, each program that its tests need, with its path or None; and `ready`, which
        is true if it has no faults, needs no download, and lacks no program but those for C#.
    """
    return {name: _describe(definition) for name, definition in BENCHMARKS.items()}


def _describe(definition: Definition) -> dict[str, Any]:
    languages = definition.languages or (definition.language,)
    faults = []
    try:
        found = definition.locate()
    except FimError as error:
        found = DataLocation(DATA_FOLDER)
        faults.append(str(error))
    tested = [LANGUAGES[name] for name in languages if definition.has_tests and name in LANGUAGES]
    toolchains = {program: _path_of(program) for language in tested for program in language.programs}
    can_run = all(path or program in OPTIONAL_PROGRAMS for program, path in toolchains.items())
    return {
        "tasks": len(definition.load()) if definition.tasks is None else definition.tasks,
        "languages": list(languages),
        "scored_by": "tests" if definition.has_tests else "text",
        "protocol": definition.protocol or PLAIN.name,
        "data": found.origin,
        "place": found.place or None,
        "lacking": list(found.lacking),
        "faults": faults,
        "toolchains": toolchains,
        "ready": found.origin != DOWNLOAD and not faults and can_run,
    }


def _path_of(program: str) -> str | None:
    """Returns where a program is, without running it: scoring proves that a toolchain works."""
    if program in _VARIABLES and (value := os.environ.get(_VARIABLES[program])):
        return shutil.which(os.path.join(value, "bin", program) if os.path.isdir(value) else value)
    return shutil.which(program)
