"""The problems as a model is shown them. A Python problem with tests has its `files` here, and not when scored."""

from pathlib import Path
from typing import Any, NamedTuple

from infilling_eval._benchmarks.benchmark import Benchmark, digest
from infilling_eval._generate.doubts import server_setting
from infilling_eval._generate.prompting import PROMPTING
from infilling_eval._generate.recipe import Recipe
from infilling_eval._score.sample_settings import saved_identity

_FILES_HASH = "files_sha256"


class Shown(NamedTuple):
    tasks: Benchmark
    identity: dict[str, Any]  # of the tasks: what must be the same for a samples file to be continued
    doubts: tuple[str, ...] = ()


def shown_tasks(tasks: Benchmark, recipe: Recipe, samples: Path | None) -> Shown:
    identity = {"benchmark": tasks.name, "benchmark_sha256": tasks.sha256()}
    if not tasks.with_files:
        return Shown(tasks, identity)
    if reason := _why_not_shown(recipe, samples):
        return Shown(tasks, identity, (f"The prompts leave out the `files` of tasks with tests, since {reason}.",))
    problems = tasks.problems | {problem.task_id: problem for problem in tasks.with_files}
    return Shown(tasks._replace(problems=problems), identity | {_FILES_HASH: digest(tasks.with_files)})


def _why_not_shown(recipe: Recipe, samples: Path | None) -> str | None:
    if recipe.send_suffix and PROMPTING[recipe.protocol].layout.leaves_files:
        setting, remedy = server_setting(recipe.backend)
        return f"with {setting} the server builds the prompt. {remedy}"
    begun = saved_identity(samples)
    if begun and _FILES_HASH not in begun:
        return f"{samples} was begun without them. To show them, choose another -o"
    return None
