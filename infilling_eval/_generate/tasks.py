"""Which tasks a run completes, and whether their prompts show the other files of a repository."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError
from infilling_eval._benchmarks.benchmark import Benchmark, digest
from infilling_eval._benchmarks.catalog import PROMPTING
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._generate.config import GenerationConfig, PromptOptions
from infilling_eval._records import Problem
from infilling_eval._score.sample_settings import saved_identity

NO_TASKS = "There are no tasks. Add --benchmark NAME or --problems FILE."

_FILES_HASH = "files_sha256"


class ShownTasks(NamedTuple):
    """The problems as a model is shown them. A Python problem with tests has its `files` here, and not when scored."""

    tasks: Benchmark
    identity: dict[str, Any]  # what must be the same of them for a samples file to be resumed
    warnings: tuple[str, ...] = ()


def load_tasks(benchmark: Source | None, problems: Source | None) -> Benchmark:
    tasks = chosen_benchmark(benchmark, problems)
    if tasks is None:
        raise FimError(NO_TASKS)
    return tasks


def wanted_problems(tasks: Benchmark, options: PromptOptions) -> list[Problem]:
    """Returns the first `limit` problems, or `sample` drawn at random, or else all, in the benchmark's order.

    A task's rank in the draw depends only on the seed and its id, so a smaller sample is part of a larger one.
    """
    problems = list(tasks.problems.values())
    if options.sample is None:
        return problems[: options.limit]
    if options.limit is not None:
        raise FimError("--limit takes the first tasks, and --sample draws from all of them. Give only one.")
    ranked = sorted(tasks.problems, key=lambda task_id: _rank(options.seed, task_id))
    drawn = set(ranked[: options.sample])
    return [problem for problem in problems if problem.task_id in drawn]


def shown_tasks(tasks: Benchmark, config: GenerationConfig, samples: Path | None) -> ShownTasks:
    """Returns the tasks with their `files`, wherever the prompt has a place for those."""
    has_no_place = config.send_suffix and not config.takes_files and PROMPTING[config.protocol].layout.leaves_files
    if has_no_place:
        _refuse_files(tasks, config)
    identity = {"benchmark": tasks.name, "benchmark_sha256": tasks.sha256()}
    if not tasks.with_files:
        return ShownTasks(tasks, identity)
    saved = saved_identity(samples)
    if has_no_place:
        setting, remedy = config.why_server_builds_prompt()
        reason = f"with {setting} the server builds the prompt. {remedy}"
    elif saved and _FILES_HASH not in saved:
        reason = f"{samples} was begun without them. To show them, choose another -o"
    else:
        problems = tasks.problems | {problem.task_id: problem for problem in tasks.with_files}
        return ShownTasks(tasks._replace(problems=problems), identity | {_FILES_HASH: digest(tasks.with_files)})
    return ShownTasks(tasks, identity, (f"The prompts leave out the `files` of tasks with tests, since {reason}.",))


def _rank(seed: int, task_id: str) -> bytes:
    return hashlib.sha256(f"subset {seed} {task_id}".encode(errors="surrogatepass")).digest()


def _refuse_files(tasks: Benchmark, config: GenerationConfig) -> None:
    """Refuses tasks with `files`, since a server that builds the prompt takes only a prefix and a suffix."""
    setting, remedy = config.why_server_builds_prompt()
    for problem in tasks.problems.values():
        if problem.files:
            raise FimError(
                f"Task {problem.task_id!r} has `files`, and with {setting} the server builds the prompt, which has no "
                f"place for them. {remedy}, or give problems without `files`, as `fim pairs --context none` writes."
            )
