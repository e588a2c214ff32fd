"""Resolving the options against the tasks, the model and any samples so far. No sample is asked for here."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import fim
from fim import preset_for
from fim._base.errors import FimError, short_repr
from fim._base.options import options_of
from fim._base.validation import choose
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.catalog import PROMPTING, chosen_protocol
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT, NO_PRESET, Prompting
from infilling_eval._generate.backends import BACKENDS, CHAT, TRANSFORMERS, function
from infilling_eval._generate.backends.base import USED_FOR_LOADING, Backend, Model
from infilling_eval._generate.config import GenerationConfig, GenerationOptions, PromptOptions
from infilling_eval._generate.diagnostics import check_settings, check_tasks, warn_of_settings
from infilling_eval._generate.healing import joins_newlines, needs_healing
from infilling_eval._generate.models import ModelSource
from infilling_eval._generate.prompts import ChatPrompter, Prompter, check_template, read_template
from infilling_eval._generate.tasks import ShownTasks, shown_tasks, wanted_problems
from infilling_eval._generate.tokens import Tokens
from infilling_eval._records import Problem
from infilling_eval._score.sample_settings import saved_identity

_DEFAULT_PRESET = fim.PRESETS["openai"]


class Plan(NamedTuple):
    """Everything that `fill` needs to make one benchmark's samples."""

    output: Path | None
    shown: ShownTasks
    wanted: Sequence[Problem]
    prompter: Prompter
    model: Model
    warnings: tuple[str, ...]  # that a reader of the score needs too


class PromptFormat(NamedTuple):
    preset: fim.Preset
    order: str
    warnings: tuple[str, ...] = ()


def make_plan(source: ModelSource, tasks: Benchmark, options: GenerationOptions, output: Path | None) -> Plan:
    """Returns the plan for one benchmark. It raises FimError for a wrong setting, and warns of a doubtful one."""
    backend_name, backend = choose_backend(source, options)
    if source.tuned_preset and options.order != LEFT_TO_RIGHT:
        options = replace(options, preset=options.preset or source.tuned_preset)
    config = _resolve(options, source, backend_name, backend, tasks)
    shown = shown_tasks(tasks, config, output)
    wanted = wanted_problems(shown.tasks, options)

    tokenizer = source.load_tokenizer() if backend_name == TRANSFORMERS else source.given_tokenizer
    prompting = PROMPTING[config.protocol]
    if backend_name == CHAT:
        chosen = PromptFormat(NO_PRESET, _choose_order(_DEFAULT_PRESET, None, prompting))
    elif config.send_suffix:  # the server builds the prompt, so the preset gives only the stop tokens
        preset, warnings = _preset_to_resume(options.preset or backend.own_preset or _DEFAULT_PRESET, output)
        chosen = PromptFormat(preset, preset.prompt_order, warnings)
    else:
        chosen = choose_format(options, prompting, tokenizer, output)
    config = replace(config, preset=chosen.preset, order=chosen.order)

    if backend_name == CHAT:
        prompter: Prompter = ChatPrompter(config, tokenizer)
        check_template(prompter, wanted)
    else:
        prompter = Prompter(config, tokenizer, tasks.problems.values())
    warnings = (*shown.warnings, *chosen.warnings, *check_settings(prompter, wanted))
    warn_of_settings(*check_tasks(tasks), *warnings)
    if options.heal is None and "heal" in backend.options and _heals_by_default(prompter, source, shown.tasks, output):
        prompter.turn_on_healing()
    return Plan(output, shown, wanted, prompter, backend.connect(prompter, source), warnings)


def choose_backend(source: ModelSource, options: GenerationOptions) -> tuple[str, Backend]:
    """Returns the backend's name and the backend. It refuses an option that would have no effect with that."""
    name = TRANSFORMERS if options.backend is None else choose("--backend", options.backend, BACKENDS)
    if source.loaded is None:
        if options.backend is None and options.base_url:
            servers = ", ".join(sorted(BACKENDS.keys() - {TRANSFORMERS}))
            raise FimError(f"A server needs a --backend. Choose from: {servers}.")
        backend = BACKENDS[name]
        setting = f"--backend {name} --send-suffix" if options.send_suffix else f"--backend {name}"
    else:
        setting = "a function as the model" if source.is_function else "a model that is already loaded"
        if options.backend is not None and (source.is_function or name != TRANSFORMERS):
            raise FimError(f"--backend {name} would have no effect with {setting}. Leave it out.")
        name, backend = (function.NAME, function.BACKEND) if source.is_function else (name, BACKENDS[name])

    unused = {option for other in BACKENDS.values() for option in other.options} - backend.options
    if source.loaded is not None:
        unused |= USED_FOR_LOADING
    if options.send_suffix:
        unused.add("order")
    for field in options_of(GenerationOptions).values():
        value = getattr(options, field.name)
        if field.name in unused and value and value != field.default:
            raise FimError(f"{field.flag} would have no effect with {setting}. Leave it out.")
    return name, backend


def choose_format(options: PromptOptions, prompting: Prompting, tokenizer: Any, samples: Path | None) -> PromptFormat:
    """Returns the preset and the order of prompts that are built here. `tokenizer` may be None."""
    if not options.preset and _choose_order(_DEFAULT_PRESET, options.order, prompting) == LEFT_TO_RIGHT:
        return PromptFormat(NO_PRESET, LEFT_TO_RIGHT)
    preset, warnings = _preset_to_resume(options.preset or _infer_preset(tokenizer, samples), samples)
    return PromptFormat(preset, _choose_order(preset, options.order, prompting), warnings)


def _resolve(
    options: GenerationOptions, source: ModelSource, backend_name: str, backend: Backend, tasks: Benchmark
) -> GenerationConfig:
    """Returns the config, all but its preset and order, which may depend on the tokenizer."""
    protocol = chosen_protocol(options.protocol, tasks.problems.values()).name
    prompting = PROMPTING[protocol]
    given = {name: getattr(options, name) for name in options_of(GenerationOptions)}
    resolved: dict[str, Any] = {
        "backend": backend_name,
        "model": source.name,
        "loaded_model": source.loaded is not None,
        "preset": NO_PRESET,
        "order": LEFT_TO_RIGHT,
        "protocol": protocol,
        "tokenizer": _tokenizer_name(source.given_tokenizer),
        "is_hosted": backend.builds_prompt,
        "takes_files": backend.takes_files,
        "send_suffix": options.send_suffix or backend.builds_prompt,
        "max_tokens": options.max_tokens or prompting.usual_limit(),
        "function_max_tokens": None if options.max_tokens else prompting.function_max_tokens,
        "stop": options.stop or (),
        "heal": bool(options.heal),
        "chat_prompt": read_template(options.chat_prompt) if backend_name == CHAT else None,
    }
    return GenerationConfig(**given | resolved)


def _tokenizer_name(tokenizer: Any) -> str | None:
    """Returns the name to record. Its hash, and not its name, keeps another tokenizer from resuming a file."""
    if tokenizer is None or isinstance(tokenizer, str):
        return tokenizer
    if hasattr(tokenizer, "backend_tokenizer"):
        return str(tokenizer.name_or_path or type(tokenizer).__name__)
    raise FimError(
        f"--tokenizer is {short_repr(tokenizer)}; give a name or a path, or a transformers tokenizer that is backed "
        "by the `tokenizers` library."
    )


def _infer_preset(tokenizer: Any, samples: Path | None) -> fim.Preset:
    """Returns the preset for a run that names none. Samples that were begun with openai keep it."""
    if saved_identity(samples).get("preset") == _DEFAULT_PRESET.name:
        return _DEFAULT_PRESET
    if tokenizer is None:
        raise FimError(
            "The model's FIM format is not known, and with another's sentinels it would score nothing. Give its "
            "--preset (see `fim presets`) or its --tokenizer, or --order prefix if it has no such format."
        )
    preset = preset_for(tokenizer)
    if preset is None:
        raise FimError(
            "No built-in preset fits the tokenizer, which lacks their sentinels. Give the model's own format with "
            "--preset FILE.toml, or --order prefix if it has none."
        )
    return preset


def _preset_to_resume(given: Any, samples: Path | None) -> tuple[fim.Preset, tuple[str, ...]]:
    """Returns a built-in preset as the samples were begun with it, so that their prompts are alike, and any warning.

    A release may correct a built-in preset. Any other change of preset is left for the store to refuse.
    """
    named = fim.Transform(given).preset
    saved = saved_identity(samples)
    if named != fim.PRESETS.get(named.name) or saved.get("preset") != named.name:
        return named, ()
    try:
        preset = fim.Preset(**saved["preset_definition"])
    except (KeyError, TypeError, fim.FimError):
        return named, ()
    if preset == named:
        return named, ()
    warning = (
        f"{samples} was begun with another definition of preset {named.name}, and keeps it. "
        "For the built-in one, choose another -o."
    )
    return preset, (warning,)


def _choose_order(preset: fim.Preset, order: str | None, prompting: Prompting) -> str:
    if order is None:
        possible = [preset.prompt_order, *(["psm"] if preset.psm else []), LEFT_TO_RIGHT]
        return next((each for each in possible if each in prompting.orders), preset.prompt_order)
    if order != LEFT_TO_RIGHT:
        preset.prompt("", "", order)  # refuses an order that the preset lacks
    return order


def _heals_by_default(prompter: Prompter, source: ModelSource, tasks: Benchmark, samples: Path | None) -> bool:
    """Returns whether to heal. Samples go on as they were begun; else all tasks decide, whatever the --limit."""
    saved = saved_identity(samples)
    if saved:
        return bool(saved.get("heal"))
    if source.learned_format_by_tuning and prompter.may_move_newlines:  # any other is prompted as its base is
        return joins_newlines(prompter.tokens or Tokens(prompter.config, source.name))
    return needs_healing(prompter.config, prompter.tokens, tasks.problems.values(), prompter.pieces)
