"""Writing a published benchmark, or cutting a new set by the same rules."""

import hashlib
import os
from pathlib import Path

from fim._base import humaneval
from fim._base.errors import FimError
from fim._base.files import checksum
from fim._base.jsonl import write_records
from fim._base.overwriting import FileKind, holds_only, refuse_to_replace
from fim._base.records import Record
from fim._base.values import whole
from infilling_eval._benchmarks import random_span_light
from infilling_eval._benchmarks.benchmark import Draws, digest
from infilling_eval._benchmarks.problems import Source, read_problems, require_tests
from infilling_eval._benchmarks.registry import BENCHMARKS, benchmark_name, load_benchmark
from infilling_eval._records import Problem

_SEED_LIMIT = 2**32  # NumPy's


def build(
    benchmark: str,
    output: str | os.PathLike[str] | None = None,
    *,
    source: Source | None = None,
    seed: int | None = None,
    spans_per_problem: int | None = None,
) -> list[Problem]:
    """A published benchmark, or with other settings a new set by the same rules. This is `fim-eval build`.

    >>> len(build("random_span", spans_per_problem=2))
    328

    Args:
        benchmark: The benchmark's name.
        output: A file to write the tasks to, as JSON Lines; compressed if it ends in .gz.
        source: Problems to cut in place of HumanEval, as a path or an iterable. The flag is `--from`.
        seed: For random_span. The published set has 42.
        spans_per_problem: For random_span. The published set has 10.

    Returns:
        The tasks. A new set's ids start with `Custom-` and a hash of its settings.

    Raises:
        FimError: A setting does not suit the benchmark, a problem is malformed or has no tests or no solution
            to cut, or `output` would replace an input or a file that is not problems.
    """
    if output is not None:
        _check_output(Path(output), source)
    name = benchmark_name(benchmark)
    draws = _checked_draws(name, seed, spans_per_problem)
    is_published = source is None and draws == Draws()
    tasks = load_benchmark(name) if is_published else _new_set(name, source, draws)
    if output is not None:
        write_records(Path(output), (task.to_dict() for task in tasks))
    return tasks


def _check_output(output: Path, source: Source | None) -> None:
    refuse_to_replace(output, FileKind("a problems file", lambda path: holds_only(path, _is_a_problem)), [source])
    if output.is_file() and checksum(output) in (humaneval.SHA256, random_span_light.FILE.sha256):
        raise FimError(f"Writing {output} would replace the published file of a benchmark. Choose another -o.")


def _is_a_problem(record: Record) -> bool:
    return all(name in record for name in ("task_id", "prompt", "test")) and "completion" not in record


def _checked_draws(name: str, seed: int | None, spans_per_problem: int | None) -> Draws:
    draws = Draws()
    if seed is None and spans_per_problem is None:
        return draws
    if not BENCHMARKS[name].is_random:
        raise FimError(f"--seed and --spans-per-problem apply to random_span, and {name} has no draws. Leave them out.")
    if seed is not None:
        draws = draws._replace(seed=whole("--seed", seed, 0))
    if spans_per_problem is not None:
        draws = draws._replace(spans_per_problem=whole("--spans-per-problem", spans_per_problem, 1))
    if draws.seed >= _SEED_LIMIT:
        raise FimError(f"--seed is {seed}; give a number below {_SEED_LIMIT}.")
    return draws


def _new_set(name: str, source: Source | None, draws: Draws) -> list[Problem]:
    definition = BENCHMARKS[name]
    if definition.cut is None:
        with_a_rule = ", ".join(other for other in BENCHMARKS if BENCHMARKS[other].cut)
        raise FimError(f"{name} is not cut from other problems. With --from, choose from: {with_a_rule}.")
    problems = load_benchmark("humaneval") if source is None else read_problems(source)
    require_tests(problems, source)
    for problem in problems:
        if not (problem.canonical_solution or "").strip():
            raise FimError(
                f"{source}: task {problem.task_id!r} has no canonical_solution to cut. Add it, or remove the task."
            )
    settings = f"{digest(problems)} {draws.seed} {draws.spans_per_problem}"
    tag = hashlib.sha256(settings.encode()).hexdigest()[:8]
    id_prefix = f"Custom-{tag}/{definition.id_prefix.removesuffix('Infilling')}"
    return list(definition.cut(problems, id_prefix, draws))
