"""The function behind `fim-eval generate`: asks for the samples that are missing, and stores each as it arrives."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.jsonl import read_records
from fim._base.options import check_options, takes_options
from fim._base.terminal import start_stage
from infilling_eval._generate.backends.base import Bounded, Failure, Identified, Model, ModelChanged
from infilling_eval._generate.config import GenerateArguments, Job
from infilling_eval._generate.diagnostics import SampleDiagnostics
from infilling_eval._generate.models import ModelSource
from infilling_eval._generate.plan import Plan, make_plan
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.store import Store, Usage, sole_writer
from infilling_eval._generate.tasks import load_tasks
from infilling_eval._records import Problem
from infilling_eval._score.sample_settings import START_OVER, TOKENIZER_HASH, SampleSettings

_FAILING_TASKS = 8  # in a row, at which the run gives up


@dataclass(frozen=True, kw_only=True)
class Generation:
    """What `generate` made. Iterating gives each sample as a dict, so it can be passed to `evaluate`.

    Attributes:
        samples: How many samples there are, those from earlier runs included.
        new: How many of them this run added.
        partial: Whether some task of the benchmark has none.
        at_token_limit: How many were cut off by `max_tokens`.
        with_sentinel_text: How many hold another family's sentinel.
        output: The samples file; None where the samples are kept in memory.
        settings: The file of its settings, or None.
        warnings: Advice about the samples.
        shortened: How many tasks had their prompt shortened to fit.
        preset: The name of the prompts' preset, which may have come from the tokenizer; `none` where they have none.
        prompt_tokens: The `median` and `p95` of the prompts' lengths, and how many `samples` have one; else None.
        completion_tokens: The same of the completions' lengths.
        seconds: The same of the time that each sample's request or batch took.
    """

    samples: int
    new: int
    partial: bool
    at_token_limit: int
    with_sentinel_text: int
    output: Path | None
    settings: Path | None
    warnings: tuple[str, ...]
    shortened: int = 0
    preset: str = "none"
    prompt_tokens: dict[str, float] | None = None
    completion_tokens: dict[str, float] | None = None
    seconds: dict[str, float] | None = None
    _rows: tuple[dict[str, Any], ...] = field(default=(), init=False, repr=False)  # where there is no file

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each sample's `task_id`, `completion`, `finish_reason` and `sample`, with any token counts and time."""
        if self.output is None:
            return (dict(row) for row in self._rows)
        return (record for _line, record in read_records(self.output))

    def to_dict(self) -> dict[str, Any]:
        """The summary that `--json` prints."""
        as_json = {
            "output": self.output and str(self.output),
            "settings": self.settings and str(self.settings),
            "warnings": list(self.warnings),
        }
        return {name: value for name, value in vars(self).items() if name != "_rows"} | as_json


@takes_options(GenerateArguments)
def generate(**given: Any) -> Generation:
    """Get completions from a model. Calling it again resumes. This is `fim-eval generate`.

    Returns:
        The samples, which `evaluate` takes, with their summary.

    Raises:
        FimError: A setting is wrong, it or the model differs from the file's, or samples are still missing after
            the retries.
    """
    arguments = GenerateArguments(**check_options(GenerateArguments, given))
    tasks = load_tasks(arguments.benchmark, arguments.problems)
    output = None if arguments.output is None else Path(arguments.output)
    return fill(make_plan(ModelSource(arguments.model, arguments), tasks, arguments, output))


def preflight(plan: Plan) -> None:
    """Raises what `fill` would of the file to resume and of the model's context, and asks for no sample."""
    if plan.output is not None:
        with sole_writer(plan.output):
            _open_store(plan, plan.output)
    if isinstance(plan.model, Bounded):
        plan.model.require_room(plan.wanted)


def fill(plan: Plan) -> Generation:
    """Makes the samples that the plan's file lacks. Without a file, they are kept in memory."""
    if plan.output is not None:
        return _fill(plan, plan.output)
    with tempfile.TemporaryDirectory() as folder:
        made = _fill(plan, Path(folder, "samples.jsonl"))
        in_memory = replace(made, output=None, settings=None)
        object.__setattr__(in_memory, "_rows", tuple(made))  # it is frozen, and they are no argument
        return in_memory


def _fill(plan: Plan, output: Path) -> Generation:
    prompter = plan.prompter
    config = prompter.config
    benchmark = plan.shown.tasks
    with sole_writer(output):
        store = _open_store(plan, output)
        jobs = [job for job in _all_jobs(plan.wanted, config.samples_per_task) if not store.has(job)]
        try:
            last_failure = _complete(jobs, prompter, plan.model, store)
        except ModelChanged as error:
            store.note_model_change(str(error))
            raise FimError(f"{error} The samples may be of both. {START_OVER}") from None
        if last_failure and (missing := sum(not store.has(job) for job in jobs)):
            raise FimError(
                f"{missing} of {len(jobs)} samples are still missing; no failed request was written. The last failure "
                f"was {last_failure.message}. To fetch the rest, {last_failure.remedy} and run the command again."
            )
        diagnostics = SampleDiagnostics(config)
        usage = Usage()
        sampled = set()
        for _line, sample in read_records(output):
            usage.count(sample)
            if sample["task_id"] in benchmark.problems:
                diagnostics.add(benchmark.problems[sample["task_id"]], sample)
                sampled.add(sample["task_id"])
    return Generation(
        samples=store.sample_count,
        new=len(jobs),
        partial=store.task_count < len(benchmark.problems),
        at_token_limit=diagnostics.count("token limit"),
        with_sentinel_text=diagnostics.count("control token"),
        output=output,
        settings=store.settings_path,
        warnings=(*store.settings.warnings(), *diagnostics.warnings()),
        shortened=sum(prompter.composer.is_shortened(benchmark.problems[task_id]) for task_id in sampled),
        preset=config.preset.name,
        prompt_tokens=usage.spread("prompt_tokens"),
        completion_tokens=usage.spread("completion_tokens"),
        seconds=usage.spread("seconds"),
    )


def _complete(jobs: list[Job], prompter: Prompter, model: Model, store: Store) -> Failure | None:
    """Stores each job that succeeds. Returns the last failure, with its task named."""
    advance = start_stage("samples", len(jobs))
    last_failure = None
    failing_tasks: set[str] = set()  # since the last success
    for job, outcome in model.complete(jobs):
        advance()
        if not isinstance(outcome, Failure):
            store.add(job, prompter.middle(job.problem, outcome))
            failing_tasks.clear()
            continue
        last_failure = outcome._replace(message=f"{job.problem.task_id}: {outcome.message}")
        # Once the settings have worked, a refusal is about its own task, and must not hold up the rest.
        if outcome.is_refusal and store.sample_count > 0:
            continue
        failing_tasks.add(job.problem.task_id)
        if len(failing_tasks) == _FAILING_TASKS:
            break
    return last_failure


def _open_store(plan: Plan, output: Path) -> Store:
    config = plan.prompter.config
    checkpoint = {} if plan.output is None else _checkpoint(plan)  # hashing weights takes time
    settings = SampleSettings(
        identity=plan.shown.identity | config.identity(),
        checkpoint=checkpoint,
        setup_warnings=plan.warnings,
        task_hashes=plan.shown.tasks.task_hashes(),
    )
    return Store(output, config, settings, plan.model.address)


def _checkpoint(plan: Plan) -> dict[str, str]:
    checkpoint = plan.model.checkpoint() if isinstance(plan.model, Identified) else {}
    if plan.prompter.tokens:
        checkpoint[TOKENIZER_HASH] = plan.prompter.tokenizer_digest(plan.shown.tasks.problems.values())
    return checkpoint


def _all_jobs(problems: Sequence[Problem], samples_per_task: int) -> Iterator[Job]:
    for problem in problems:
        for sample in range(samples_per_task):
            yield Job(problem, sample)
