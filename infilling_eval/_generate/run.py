"""A whole generation run: ask for the samples that are missing, and store each as it arrives."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.jsonl import read_records
from fim._base.progress import start_stage
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._generate.backend import Failure, Model
from infilling_eval._generate.prompter import Prompter
from infilling_eval._generate.recipe import Job, Recipe
from infilling_eval._generate.store import Store, sole_writer

_FAILING_TASKS = 8  # in a row, at which the run gives up

# Shares of the samples, above which there is a warning.
_MANY_AT_TOKEN_LIMIT = 0.2
_MANY_WITH_SENTINELS = 0.05


@dataclass(frozen=True, kw_only=True)
class Generation:
    """What `generate` made. Iterating gives each sample as a dict, so it can be passed to `evaluate`.

    Attributes:
        samples: How many samples there are, those from earlier runs included.
        new: How many of them this run added.
        partial: Whether some task of the benchmark has none.
        at_token_limit: How many were cut off by `max_tokens`.
        with_sentinel_text: How many hold another family's sentinel.
        output: The samples file.
        settings: The file of its settings.
        warnings: Advice about the samples.
    """

    samples: int
    new: int
    partial: bool
    at_token_limit: int
    with_sentinel_text: int
    output: Path
    settings: Path
    warnings: tuple[str, ...]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each sample's `task_id`, `completion`, `finish_reason` and `sample`, read from the file."""
        return (record for _line, record in read_records(self.output))

    def to_dict(self) -> dict[str, Any]:
        """The summary that `--json` prints."""
        as_json = {"output": str(self.output), "settings": str(self.settings), "warnings": list(self.warnings)}
        return vars(self) | as_json


def fill(output: Path, benchmark: Benchmark, prompter: Prompter, model: Model, limit: int | None) -> Generation:
    recipe = prompter.recipe
    identity = {"benchmark": benchmark.name, "benchmark_sha256": benchmark.sha256(), **recipe.identity()}
    with sole_writer(output):
        store = Store(output, identity, model.address)
        jobs = [job for job in _all_jobs(benchmark, recipe, limit) if not store.has(job)]
        last_failure = _complete(jobs, prompter, model, store)
    missing = [job for job in jobs if not store.has(job)]
    if missing:
        suffix_was_refused = recipe.send_suffix and "suffix" in last_failure.lower()
        advice = "leave out --send-suffix" if suffix_was_refused else "mend the cause"
        raise FimError(
            f"{len(missing)} of {len(jobs)} samples are still missing; no failed request was written. "
            f"The last failure was {last_failure}. To fetch the rest, {advice} and run the command again."
        )
    return Generation(
        samples=store.sample_count,
        new=len(jobs),
        partial=store.task_count < len(benchmark.problems),
        at_token_limit=store.at_token_limit,
        with_sentinel_text=store.with_sentinel_text,
        output=output,
        settings=store.settings_path,
        warnings=tuple(_warnings(store, recipe)),
    )


def _all_jobs(benchmark: Benchmark, recipe: Recipe, limit: int | None) -> Iterator[Job]:
    for problem in list(benchmark.problems.values())[:limit]:
        for sample in range(recipe.samples_per_task):
            yield Job(problem, sample)


def _complete(jobs: list[Job], prompter: Prompter, model: Model, store: Store) -> str:
    """Stores each job that succeeds. Returns the last failure, in words."""
    advance = start_stage("samples", len(jobs))
    last_failure = ""
    failing_tasks: set[str] = set()  # since the last success
    for job, outcome in model.complete(jobs):
        advance()
        if not isinstance(outcome, Failure):
            store.add(job, prompter.middle(outcome))
            failing_tasks.clear()
            continue
        last_failure = f"{job.problem.task_id}: {outcome.message}"
        # Once the settings have worked, a refusal is about its own task, and must not hold up the rest.
        if outcome.is_refusal and store.sample_count > 0:
            continue
        failing_tasks.add(job.problem.task_id)
        if len(failing_tasks) == _FAILING_TASKS:
            break
    return last_failure


def _warnings(store: Store, recipe: Recipe) -> Iterator[str]:
    total = store.sample_count
    wrong_preset = f"That usually means that the preset, {recipe.preset.name}, is not this model's."
    if len(store.servers) > 1:
        yield f"The samples come from {' and '.join(store.servers)}. Check that each served the same model."
    if store.at_token_limit > total * _MANY_AT_TOKEN_LIMIT:
        yield (
            f"{store.at_token_limit} of {total} samples hit the token limit. {wrong_preset} "
            "If it is, raise --max-tokens."
        )
    if store.with_sentinel_text > total * _MANY_WITH_SENTINELS:
        yield (
            f"{store.with_sentinel_text} of {total} samples contain another family's sentinel text. {wrong_preset} "
            "See `fim presets`."
        )
