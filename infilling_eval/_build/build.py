"""Writing a published benchmark, or cutting a new set: by the same rules, or from a folder of code."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any, TypeGuard

from fim import TaskOptions
from fim._base import humaneval
from fim._base.errors import FimError, short_repr
from fim._base.files import checksum
from fim._base.jsonl import write_records
from fim._base.options import Option, check_options, options_of, takes_options
from fim._base.overwriting import FileKind, holds_only, refuse_to_replace
from fim._base.records import Record
from fim._base.validation import check_int, check_path, check_string, normalize_name
from infilling_eval._benchmarks.benchmark import Draws, digest
from infilling_eval._build.from_folder import build_from_folder
from infilling_eval._benchmarks.humaneval import LIGHT_FILE
from infilling_eval._benchmarks.problems import Source, read_problems, require_tests
from infilling_eval._benchmarks.registry import BENCHMARKS, benchmark_name, load_benchmark
from infilling_eval._records import Problem
from infilling_eval._sandbox.client import ISOLATIONS
from infilling_eval._score.config import DEFAULT_MEMORY, JudgeOptions

NEW_SET_PREFIX = "Custom-"  # of its task ids

_SEED_LIMIT = 2**32  # NumPy's
# Headings in `--help`.
_TASKS = "Tasks"
_TESTS = "A folder's own tests"


@dataclass(frozen=True)
class BuildConfig(TaskOptions):
    """The options of `build`. Those that it inherits are for a folder."""

    benchmark: Annotated[
        str | None, Option(_TASKS, "NAME", f"One of {', '.join(BENCHMARKS)}. Leave it out for a folder.")
    ] = None
    output: Annotated[
        str | os.PathLike[str] | None, Option(_TASKS, "FILE", "JSON Lines; compressed if it ends in .gz.")
    ] = None
    _: KW_ONLY
    source: Annotated[
        Source | None,
        Option(
            _TASKS,
            "FOLDER|PROBLEMS",
            "Your own code. Or, with a benchmark, problems to cut: a file, or a name such as humanevalpack_java.",
            flags=("--from",),
        ),
    ] = None
    seed: Annotated[
        int,
        Option(
            _TASKS,
            "N",
            "Another seed gives other tasks.",
            derived_default="0 for a folder, and the published 42 for random_span",
        ),
    ] = 0
    spans_per_problem: Annotated[int | None, Option(_TASKS, "N", "For random_span. The published set has 10.")] = None
    test_command: Annotated[
        str | None,
        Option(
            _TESTS,
            "COMMAND",
            "Runs the folder's tests. Only the tasks that they check are kept, and they are scored by them.",
        ),
    ] = None
    workers: Annotated[int | None, Option(_TESTS, "N", "Test runs at once. Default: one per core.")] = None
    memory: Annotated[int | str, Option(_TESTS, "SIZE", "The memory limit per test run.")] = DEFAULT_MEMORY
    isolation: Annotated[str, Option(_TESTS, None, "The sandbox.", choices=ISOLATIONS)] = "strict"


@takes_options(BuildConfig)
def build(**given: Any) -> list[Problem]:
    """Write a published benchmark, a new set by the same rules, or one from a folder. This is `fim-eval build`.

    `source` is the flag `--from`, and may also be an iterable of problems. The options of `fim.cut_tasks` apply to a
    folder.

    >>> len(build("random_span", spans_per_problem=2))
    328

    Returns:
        The tasks. A new set's ids start with `Custom-` and a hash of its settings. A folder's start with `own/`, and
        its list has the attribute `summary`: what `--json` prints, with any `warnings`.

    Raises:
        FimError: A setting does not suit the benchmark, a problem is malformed or has no tests or no solution
            to cut, a folder gives no task, git cannot tell what was added, or `output` would replace an input or a
            file that is not problems.
    """
    config = BuildConfig(**given)
    for_a_folder = {name: value for name, value in given.items() if name in options_of(TaskOptions)}
    path = None if config.output is None else check_path("The output", config.output)
    if path is not None:
        _check_output(path, config.source)
    for_running = check_options(JudgeOptions, given)
    if for_running and config.test_command is None:
        raise FimError(f"--{next(iter(for_running))} applies to running tests. Add --test-command, or leave it out.")
    if config.test_command is not None:
        check_string("--test-command", config.test_command)
        check_options(TaskOptions, for_a_folder)  # before the tests take their time
    if config.benchmark is None:
        folder = _checked_folder(config.source, path, config.spans_per_problem)
        judge_config = JudgeOptions(**for_running).judge_config(None)
        return build_from_folder(folder, path, for_a_folder, config.test_command, judge_config)
    if config.test_command is not None:
        for_a_folder["test_command"] = config.test_command

    seed = for_a_folder.pop("seed", None)
    _refuse_what_suits_a_folder(config.benchmark, config.source, for_a_folder)
    name = benchmark_name(config.benchmark)
    draws = _checked_draws(name, seed, config.spans_per_problem)
    is_published = config.source is None and draws == Draws()
    tasks = load_benchmark(name) if is_published else _new_set(name, config.source, draws)
    if path is not None:
        write_records(path, (task.to_dict() for task in tasks))
    return tasks


def _checked_folder(source: Source | None, output: Path | None, spans_per_problem: int | None) -> Path:
    if source is None:
        raise FimError("There is nothing to build. Give --benchmark NAME, or --from FOLDER for your own code.")
    if not isinstance(source, str | os.PathLike) or (os.path.exists(source) and not os.path.isdir(source)):
        shown = source if isinstance(source, str | os.PathLike) else short_repr(source)
        raise FimError(
            f"--from {shown} is not a folder. Give a folder of code, or to cut problems, name the rule with "
            "--benchmark, such as single_line."
        )
    if not os.path.isdir(source) and _is_a_name(source):
        raise FimError(f"--from {source} is a benchmark. Name the rule to cut it by, such as --benchmark single_line.")
    if not os.path.isdir(source):
        raise FimError(f"The folder {source} does not exist. Check --from.")
    if spans_per_problem is not None:
        raise FimError("--spans-per-problem applies to random_span. For a folder, give --count.")
    folder = Path(source)
    if output is not None and _is_an_empty_source_file(output, folder):
        raise FimError(f"Writing {output} would replace a file of the input {folder}. Choose another -o.")
    return folder


def _is_an_empty_source_file(output: Path, folder: Path) -> bool:
    """Returns whether the output is an empty file of the folder's code, such as an `__init__.py`, which has its use."""
    is_empty = output.is_file() and not output.stat().st_size
    return is_empty and ".jsonl" not in output.suffixes and output.resolve().is_relative_to(folder.resolve())


def _refuse_what_suits_a_folder(benchmark: str, source: Source | None, options: Mapping[str, object]) -> None:
    if isinstance(source, str | os.PathLike) and os.path.isdir(source) and not _is_a_name(source):
        raise FimError(
            f"--from {source} is a folder, and --benchmark {benchmark} cuts a file of problems. For a folder of code, "
            "leave out --benchmark, and choose the kind of middle with --middle."
        )
    if options:
        flag = f"--{normalize_name(next(iter(options)))}"
        raise FimError(f"{flag} applies to --from FOLDER, and not to --benchmark {benchmark}. Leave one out.")


def _check_output(output: Path, source: Source | None) -> None:
    refuse_to_replace(output, FileKind("a problems file", lambda path: holds_only(path, _is_a_problem)), [source])
    if output.is_file() and checksum(output) in (humaneval.SHA256, LIGHT_FILE.sha256):
        raise FimError(f"Writing {output} would replace the published file of a benchmark. Choose another -o.")


def _is_a_problem(record: Record) -> bool:
    can_be_scored = "test" in record or "canonical_solution" in record
    return "task_id" in record and "prompt" in record and can_be_scored and "completion" not in record


def _checked_draws(name: str, seed: int | None, spans_per_problem: int | None) -> Draws:
    draws = Draws()
    if seed is None and spans_per_problem is None:
        return draws
    if not BENCHMARKS[name].is_random:
        raise FimError(f"--seed and --spans-per-problem apply to random_span, and {name} has no draws. Leave them out.")
    if seed is not None:
        draws = draws._replace(seed=check_int("--seed", seed, 0))
    if spans_per_problem is not None:
        draws = draws._replace(spans_per_problem=check_int("--spans-per-problem", spans_per_problem, 1))
    if draws.seed >= _SEED_LIMIT:
        raise FimError(f"--seed is {seed}; give a number below {_SEED_LIMIT}.")
    return draws


def _is_a_name(source: Source | None) -> TypeGuard[str]:
    """Returns whether the source is a benchmark's name.

    A file of that name comes first. A folder does not, since a benchmark's data often lies in one.
    """
    return (
        isinstance(source, str)
        and normalize_name(source) in map(normalize_name, BENCHMARKS)
        and not os.path.isfile(source)
    )


def _problems_to_cut(source: Source | None) -> list[Problem]:
    if source is None:
        return load_benchmark("humaneval")
    return load_benchmark(source) if _is_a_name(source) else read_problems(source)


def _new_set(name: str, source: Source | None, draws: Draws) -> list[Problem]:
    definition = BENCHMARKS[name]
    if definition.cut is None:
        with_a_rule = ", ".join(other for other in BENCHMARKS if BENCHMARKS[other].cut)
        raise FimError(f"{name} is not cut from other problems. With --from, choose from: {with_a_rule}.")
    problems = _problems_to_cut(source)
    require_tests(problems, source)
    for problem in problems:
        if not (problem.canonical_solution or "").strip():
            raise FimError(
                f"{source}: task {problem.task_id!r} has no canonical_solution to cut. Add it, or remove the task."
            )
    settings = f"{digest(problems)} {draws.seed} {draws.spans_per_problem}"
    tag = hashlib.sha256(settings.encode()).hexdigest()[:8]
    id_prefix = f"{NEW_SET_PREFIX}{tag}/{definition.id_prefix.removesuffix('Infilling')}"
    return list(definition.cut(problems, id_prefix, draws))
