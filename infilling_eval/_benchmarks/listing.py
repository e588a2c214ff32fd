"""What can be named, and what each needs here: the function behind `fim-eval benchmarks`."""

import os
import shutil
from typing import Any

from fim._base.errors import FimError
from infilling_eval._benchmarks.benchmark import Definition
from infilling_eval._benchmarks.downloads import DATA_FOLDER, DOWNLOAD, Whereabouts
from infilling_eval._benchmarks.registry import BENCHMARKS
from infilling_eval._protocols.registry import PLAIN

# The programs that run each language's tests. Python's need none.
_PROGRAMS = {
    "javascript": ("node",),
    "java": ("javac",),
    "go": ("go",),
    "cpp": ("g++",),
    "rust": ("rustc",),
    "csharp": ("mcs", "mono"),
}
_VARIABLES = {"javac": "JAVA_HOME", "go": "GOROOT", "g++": "CXX", "rustc": "RUSTC"}  # name a program, or its home
OPTIONAL_PROGRAMS = _PROGRAMS["csharp"]  # without them its tasks are left out, and the others are scored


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
        found = definition.whereabouts()
    except FimError as error:
        found = Whereabouts(DATA_FOLDER)
        faults.append(str(error))
    programs = [program for name in languages if definition.has_tests for program in _PROGRAMS.get(name, ())]
    toolchains = {program: _path_of(program) for program in programs}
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
    """Only a look: scoring proves that a toolchain works."""
    if program in _VARIABLES and (value := os.environ.get(_VARIABLES[program])):
        return shutil.which(os.path.join(value, "bin", program) if os.path.isdir(value) else value)
    return shutil.which(program)
