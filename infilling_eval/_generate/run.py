"""A whole generation run: ask for the samples that are missing, and store each as it arrives."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import fim
from fim._base.errors import FimError
from fim._base.jsonl import read_records
from fim._base.terminal import start_stage
from infilling_eval._benchmarks.problems import Source
from infilling_eval._generate.backends.base import Bounded, Failure, Identified, Model, ModelChanged
from infilling_eval._generate.config import Job
from infilling_eval._generate.diagnostics import Symptoms
from infilling_eval._generate.plan import Arguments, Plan, planned
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.store import Store, Usage, sole_writer
from infilling_eval._records import Problem
from infilling_eval._score.sample_settings import START_OVER, TOKENIZER_HASH, SampleSettings

# --- A whole generation run: ask for the samples that are missing, and store each as it arrives.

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


def preflight(plan: Plan) -> None:
    """Raises what `fill` would of the file to resume and of the model's context, and asks for no sample."""
    if plan.output is not None:
        with sole_writer(plan.output):
            _store(plan, plan.output)
    if isinstance(plan.model, Bounded):
        plan.model.require_room(plan.wanted)


def fill(plan: Plan) -> Generation:
    if plan.output is not None:
        return _fill(plan, plan.output)
    with tempfile.TemporaryDirectory() as folder:
        made = _fill(plan, Path(folder, "samples.jsonl"))
        in_memory = replace(made, output=None, settings=None)
        object.__setattr__(in_memory, "_rows", tuple(made))  # it is frozen, and they are no argument
        return in_memory


def _fill(plan: Plan, output: Path) -> Generation:
    prompter = plan.prompter
    recipe = prompter.recipe
    benchmark = plan.shown.tasks
    with sole_writer(output):
        store = _store(plan, output)
        jobs = [job for job in _all_jobs(plan.wanted, recipe.samples_per_task) if not store.has(job)]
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
        symptoms = Symptoms(recipe)
        usage = Usage()
        sampled = set()
        for _line, sample in read_records(output):
            usage.count(sample)
            if sample["task_id"] in benchmark.problems:
                symptoms.count(benchmark.problems[sample["task_id"]], sample)
                sampled.add(sample["task_id"])
    return Generation(
        samples=store.sample_count,
        new=len(jobs),
        partial=store.task_count < len(benchmark.problems),
        at_token_limit=symptoms.at_token_limit,
        with_sentinel_text=symptoms.markers.total(),
        output=output,
        settings=store.settings_path,
        warnings=(*store.settings.warnings(), *symptoms.warnings()),
        shortened=sum(prompter.composer.is_shortened(benchmark.problems[task_id]) for task_id in sampled),
        preset=recipe.preset.name,
        prompt_tokens=usage.spread("prompt_tokens"),
        completion_tokens=usage.spread("completion_tokens"),
        seconds=usage.spread("seconds"),
    )


def _store(plan: Plan, output: Path) -> Store:
    recipe = plan.prompter.recipe
    checkpoint = {} if plan.output is None else _checkpoint(plan)  # hashing weights takes time
    settings = SampleSettings(
        identity=plan.shown.identity | recipe.identity(),
        checkpoint=checkpoint,
        setup_warnings=plan.warnings,
        task_hashes=plan.shown.tasks.task_hashes(),
    )
    return Store(output, recipe, settings, plan.model.address)


def _checkpoint(plan: Plan) -> dict[str, str]:
    checkpoint = plan.model.checkpoint() if isinstance(plan.model, Identified) else {}
    if plan.prompter.tokens:
        checkpoint[TOKENIZER_HASH] = plan.prompter.tokenizer_digest(plan.shown.tasks.problems.values())
    return checkpoint


def _all_jobs(problems: Sequence[Problem], samples_per_task: int) -> Iterator[Job]:
    for problem in problems:
        for sample in range(samples_per_task):
            yield Job(problem, sample)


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


# --- Getting samples from a model: the function behind `fim-eval generate`.


def generate(
    model: Any,
    benchmark: Source | None = None,
    *,
    backend: str | None = None,
    output: str | os.PathLike[str] | None = None,
    problems: Source | None = None,
    base_url: str | None = None,
    preset: str | os.PathLike[str] | fim.Preset | None = None,
    order: str | None = None,
    samples_per_task: int = 1,
    temperature: float = 0.0,
    top_p: float = 1.0,
    max_tokens: int | None = None,
    seed: int = 0,
    limit: int | None = None,
    send_suffix: bool = False,
    tokenizer: Any = None,
    concurrency: int = 8,
    retries: int = 6,
    api_key_env: str | None = None,
    device: str | None = None,
    protocol: str | None = None,
    max_prompt_tokens: int | None = None,
    stop: str | Iterable[str] | None = None,
    heal: bool | None = None,
    sample: int | None = None,
    revision: str | None = None,
    dtype: str | None = None,
    trust_remote_code: bool = False,
    chat_prompt: str | os.PathLike[str] | None = None,
) -> Generation:
    """Get completions from a model. Calling it again resumes. This is `fim-eval generate`.

    Args:
        model: The model's name on the server or the Hub, or its folder. Or a loaded transformers model, or any
            function from a list of prompts to a list of texts.
        benchmark: A name, the path of a problems file, or an iterable of problems.
        backend: openai (any /v1/completions server), ollama, mistral, deepseek, chat or transformers, which is the
            default. A function takes none.
        output: The samples file to write or resume. Its settings are saved beside it. Without it, the samples are
            kept in memory.
        problems: Your own problems in place of `benchmark`, as a path or an iterable. They need no tests.
        base_url: The server. For openai, the default is the variable OPENAI_BASE_URL.
        preset: The model's FIM format: a name, a TOML file or a `fim.Preset`. The default is a hosted
            service's own, else the one that fits the tokenizer. A left-to-right prompt needs none, and
            takes only its stop tokens.
        order: "psm", "spm", or "prefix" for left to right. The default is the protocol's, else the preset's own.
        samples_per_task: How many completions each task gets.
        temperature: 0 is greedy.
        top_p: Nucleus sampling.
        max_tokens: The longest completion. The default is the protocol's, else 512.
        seed: Each sample's own seed derives from it.
        limit: Only this many tasks, from the first.
        send_suffix: Let an openai or ollama server build the prompt.
        tokenizer: A name, a path or a loaded transformers tokenizer, which counts a prompt's tokens. With openai, the
            prompt is sent as its ids; with transformers, it replaces the model's own.
        concurrency: Requests at once, or the batch size for transformers or a function.
        retries: For each request.
        api_key_env: The environment variable that holds the key. The default, `<BACKEND>_API_KEY`, goes only to
            its vendor, or to OPENAI_BASE_URL.
        device: For transformers. The default is cuda if there is one, else cpu.
        protocol: The benchmark's way of prompting, such as cceval. The default is the problems' own, else plain.
        max_prompt_tokens: The longest prompt, with its sentinels. The default is the protocol's limits, if any.
        stop: Texts that end a completion, and are not part of it.
        heal: Take back the prompt's last token, and have the completion begin with its text. By default it is on
            where the cursor is often inside a token.
        sample: Only this many tasks, drawn by `seed`. They are the same for every model.
        revision: For transformers, the model's branch, tag or commit on the Hub.
        dtype: For transformers, such as bfloat16. The default is float32 on a CPU, else the checkpoint's own.
        trust_remote_code: For transformers, run the code that comes with the model.
        chat_prompt: For chat, a file with the prompt to use in place of the default one.

    Returns:
        The samples, which `evaluate` takes, with their summary.

    Raises:
        FimError: A setting is wrong, it or the model differs from the file's, or samples are still missing after
            the retries.
    """
    return fill(planned(Arguments(**locals())))  # so the arguments must stay the only locals
