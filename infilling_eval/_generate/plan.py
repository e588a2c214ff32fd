"""From `generate`'s arguments to a checked plan. No sample is asked for here."""

import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import fim
from fim._base.errors import FimError
from fim._base.values import a_path, choose, one_line, truth, whole
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._generate import checks, doubts, formats
from infilling_eval._generate.backend import Model, Transport
from infilling_eval._generate.chat_prompt import ChatPrompter, check_template
from infilling_eval._generate.doubts import SettingsWarning
from infilling_eval._generate.healing_default import about_healing, needs_healing
from infilling_eval._generate.left_to_right import LEFT_TO_RIGHT, NO_PRESET
from infilling_eval._generate.prompter import Prompter
from infilling_eval._generate.prompting import PROMPTING
from infilling_eval._generate.recipe import Recipe
from infilling_eval._generate.shown import Shown, shown_tasks
from infilling_eval._generate.subject import Subject, is_loaded_tokenizer, subject_of, tokenizer_name
from infilling_eval._generate.subset import wanted_problems
from infilling_eval._protocols.registry import chosen_protocol
from infilling_eval._records import Problem
from infilling_eval._score.sample_settings import saved_identity


class Arguments(NamedTuple):
    """Those of `generate`, unchecked."""

    model: Any
    benchmark: Source | None
    backend: str | None
    output: str | os.PathLike[str] | None
    problems: Source | None
    base_url: str | None
    preset: str | os.PathLike[str] | fim.Preset | None
    order: str | None
    samples_per_task: int
    temperature: float
    top_p: float
    max_tokens: int | None
    seed: int
    limit: int | None
    send_suffix: bool
    tokenizer: Any
    concurrency: int
    retries: int
    api_key_env: str | None
    device: str | None
    protocol: str | None
    max_prompt_tokens: int | None
    stop: str | Iterable[str] | None
    heal: bool | None
    sample: int | None
    revision: str | None
    dtype: str | None
    trust_remote_code: bool
    chat_prompt: str | os.PathLike[str] | None


class Plan(NamedTuple):
    output: Path | None
    shown: Shown
    wanted: Sequence[Problem]
    prompter: Prompter
    model: Model
    warnings: tuple[str, ...]  # that a reader of the score needs too


def planned(given: Arguments) -> Plan:
    """Raises for a wrong setting, and warns of a doubtful one."""
    tasks = chosen_benchmark(given.benchmark, given.problems)
    if tasks is None:
        raise FimError("There are no tasks to complete. Add --benchmark NAME or --problems FILE.")
    subject = subject_of(given.model, given.backend, given.base_url, given.tokenizer)
    checks.check_sampling(given.temperature, given.top_p)
    checks.refuse_idle_flags(subject, _flags(given))
    output = None if given.output is None else a_path("The output", given.output)
    recipe = _recipe(given, subject, chosen_protocol(given.protocol, tasks.problems.values()).name)
    transport = _transport(given, subject)
    prompting = PROMPTING[recipe.protocol]
    if recipe.send_suffix and prompting.layout.leaves_files:
        checks.refuse_files(tasks, recipe.backend)
    shown = shown_tasks(tasks, recipe, output)
    wanted = wanted_problems(shown.tasks, given.limit, given.sample, recipe.seed)

    tokenizer = given.tokenizer
    if not is_loaded_tokenizer(tokenizer):
        tokenizer = subject.backend.tokenizer(recipe, transport)
    is_chat = subject.backend_name == checks.CHAT
    if is_chat:
        chosen = formats.chat_format(prompting)
    elif recipe.send_suffix:
        chosen = formats.server_format(given.preset or subject.backend.own_preset, output)
    else:
        chosen = formats.own_format(given.preset, given.order, prompting, tokenizer, output)
    recipe = replace(recipe, preset=chosen.preset, order=chosen.order)
    about_settings = [*shown.doubts, *doubts.about_protocol(recipe, wanted), *chosen.doubts]
    if recipe.samples_per_task > 1 and recipe.temperature == 0 and not subject.is_function:
        about_settings.append("At --temperature 0, a task's samples are all alike, so every pass@k equals pass@1.")

    prompter = (ChatPrompter if is_chat else Prompter)(recipe, tokenizer)
    if is_chat:
        check_template(prompter, wanted)
    about_settings += [*doubts.about_lengths(prompter, wanted), *about_healing(recipe)]
    _warn(*doubts.about_tasks(tasks), *about_settings)
    if given.heal is None and _heals_by_default(prompter, shown, output):
        prompter = Prompter(replace(recipe, heal=True), tokenizer)
    return Plan(output, shown, wanted, prompter, subject.backend.connect(prompter, transport), tuple(about_settings))


def _heals_by_default(prompter: Prompter, shown: Shown, output: Path | None) -> bool:
    """Samples go on as they were begun. All the tasks decide, so that --limit changes nothing."""
    begun = saved_identity(output)
    if begun:
        return bool(begun.get("heal")) and not isinstance(prompter, ChatPrompter)
    return needs_healing(prompter, list(shown.tasks.problems.values()))


def _flags(given: Arguments) -> dict[str, Any]:
    """Those that only some models can use. One that was not given is false or None."""
    return {
        "--order": given.order,
        "--send-suffix": truth("--send-suffix", given.send_suffix),
        "--base-url": given.base_url,
        "--device": given.device,
        "--preset": given.preset,
        "--heal": given.heal is not None and truth("--heal", given.heal),
        "--revision": given.revision,
        "--dtype": given.dtype,
        "--trust-remote-code": truth("--trust-remote-code", given.trust_remote_code),
        "--chat-prompt": given.chat_prompt,
        "--temperature": given.temperature != 0,
        "--top-p": given.top_p != 1,
        "--max-tokens": given.max_tokens,
    }


def _recipe(given: Arguments, subject: Subject, protocol: str) -> Recipe:
    """Its preset and order are chosen later, once there is a tokenizer."""
    prompting = PROMPTING[protocol]
    max_tokens, max_prompt_tokens = given.max_tokens, given.max_prompt_tokens
    return Recipe(
        backend=subject.backend_name,
        model=subject.name,
        preset=NO_PRESET,
        order=LEFT_TO_RIGHT,
        send_suffix=given.send_suffix or subject.backend.own_preset is not None,
        tokenizer=tokenizer_name(given.tokenizer),
        samples_per_task=whole("--samples-per-task", given.samples_per_task, 1),
        temperature=float(given.temperature),
        top_p=float(given.top_p),
        max_tokens=prompting.usual_limit() if max_tokens is None else whole("--max-tokens", max_tokens, 1),
        seed=whole("--seed", given.seed),
        protocol=protocol,
        max_prompt_tokens=None if max_prompt_tokens is None else whole("--max-prompt-tokens", max_prompt_tokens, 1),
        function_max_tokens=prompting.function_max_tokens if max_tokens is None else None,
        stop=checks.stop_texts(given.stop),
        heal=bool(given.heal),
        revision=None if given.revision is None else one_line("--revision", given.revision),
        dtype=None if given.dtype is None else choose("--dtype", given.dtype, checks.DTYPES),
        chat_prompt=checks.chat_template(given.chat_prompt) if subject.backend_name == checks.CHAT else None,
        loaded_model=subject.loaded is not None,
    )


def _transport(given: Arguments, subject: Subject) -> Transport:
    return Transport(
        base_url=given.base_url,
        api_key_env=given.api_key_env,
        concurrency=whole("--concurrency", given.concurrency, 1),
        retries=whole("--retries", given.retries, 0),
        device=given.device,
        trust_remote_code=given.trust_remote_code,
        loaded=subject.loaded,
    )


def _warn(*messages: str) -> None:
    for message in messages:
        warnings.warn(message, SettingsWarning, stacklevel=4)  # points at the caller of `generate` or `run`
