"""Writing a published benchmark, or cutting a new set: by the same rules, or from a folder of code."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeGuard

from fim._base import humaneval
from fim._base.errors import FimError, short_repr
from fim._base.files import checksum
from fim._base.jsonl import write_records
from fim._base.overwriting import FileKind, holds_only, refuse_to_replace
from fim._base.records import Record
from fim._base.validation import check_int, check_path, normalize_name
from infilling_eval._benchmarks.benchmark import Draws, digest
from infilling_eval._benchmarks.humaneval import LIGHT_FILE
from infilling_eval._benchmarks.problems import Source, read_problems, require_tests
from infilling_eval._benchmarks.registry import BENCHMARKS, benchmark_name, load_benchmark
from infilling_eval._records import Problem

NEW_SET_PREFIX = "Custom-"  # of its task ids

_SEED_LIMIT = 2**32  # NumPy's


def build(
    benchmark: str | None = None,
    output: str | os.PathLike[str] | None = None,
    *,
    source: Source | None = None,
    seed: int | None = None,
    spans_per_problem: int | None = None,
    count: int | None = None,
    since: str | None = None,
    middle: str | Sequence[str] | Mapping[str, float] | None = None,
    context: str | None = None,
    context_tokens: int | None = None,
    max_tokens: int | None = None,
    max_middle_tokens: int | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    filter: str | Sequence[str] | None = None,
) -> list[Problem]:
    """A published benchmark, a new set by the same rules, or one from a folder of code. This is `fim-eval build`.

    The keywords from `count` on are for a folder.

    >>> len(build("random_span", spans_per_problem=2))
    328

    Args:
        benchmark: The benchmark's name. Leave it out for a folder.
        output: A file to write the tasks to, as JSON Lines; compressed if it ends in .gz.
        source: A folder of code. Or, with `benchmark`, problems in any language to cut in place of HumanEval: a
            path, an iterable, or a name such as humanevalpack_java. The flag is `--from`.
        seed: For a folder, where the default is 0, and for random_span, whose published set has 42.
        spans_per_problem: For random_span. The published set has 10.
        count: How many tasks to cut. No file gives a second before all have given one. Default: up to 500.
        since: A git revision. Middles then lie only in lines that were added after it.
        middle: Any of "cursor", "line", "block", "syntax", "char" and "empty", with weights as in "line=3,cursor=1"
            or {"line": 3, "cursor": 1}. Default: the mix of `fim pairs`, without "empty".
        context: Which other files of the folder a task shows: "none" (the default), "imports" or "similar".
        context_tokens: The most that those take. Default: a quarter of `max_tokens`.
        max_tokens: The most in a task: its prefix, middle, suffix and other files. Default: 2048.
        max_middle_tokens: The most in a middle. Default: 128, or half of `max_tokens` if that is less.
        tokenizer: By name or path, to count those tokens exactly. Without it, they are estimated.
        include: Read only files whose path matches one of these globs, which are as in .gitignore.
        exclude: Leave out files whose path matches one of these.
        filter: Any of "lockfiles", "generated", "vendored", "minified", "secrets" and "duplicates", or "none".
            Default: "all".

    Returns:
        The tasks. A new set's ids start with `Custom-` and a hash of its settings. A folder's start with `own/`, and
        its list has the attribute `summary`: what `--json` prints, with any `warnings`.

    Raises:
        FimError: A setting does not suit the benchmark, a problem is malformed or has no tests or no solution
            to cut, a folder gives no task, git cannot tell what was added, or `output` would replace an input or a
            file that is not problems.
    """
    as_for_pairs = _given(
        middle=middle,
        context=context,
        context_tokens=context_tokens,
        max_tokens=max_tokens,
        max_middle_tokens=max_middle_tokens,
        tokenizer=tokenizer,
        include=include,
        exclude=exclude,
        filter=filter,
    )
    path = None if output is None else check_path("The output", output)
    if path is not None:
        _check_output(path, source)
    if benchmark is None:
        from infilling_eval._benchmarks.from_folder import build_from_folder  # here, since it loads heavy libraries

        folder = _checked_folder(source, path, spans_per_problem)
        return build_from_folder(folder, path, count, since, as_for_pairs | _given(seed=seed))
    _refuse_what_suits_a_folder(benchmark, source, _given(count=count, since=since) | as_for_pairs)
    name = benchmark_name(benchmark)
    draws = _checked_draws(name, seed, spans_per_problem)
    is_published = source is None and draws == Draws()
    tasks = load_benchmark(name) if is_published else _new_set(name, source, draws)
    if path is not None:
        write_records(path, (task.to_dict() for task in tasks))
    return tasks


def _given(**options: object) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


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
