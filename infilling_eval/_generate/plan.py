"""From `generate`'s arguments to a checked plan. No sample is asked for here."""

import hashlib
import math
import numbers
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import fim
from fim._base.errors import FimError, short_repr
from fim._base.validation import check_bool, check_int, check_line, check_path, check_probability, choose
from fim._tokenizers.loading import load_vocabulary, preset_for
from infilling_eval._benchmarks.benchmark import Benchmark, digest
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT, NO_PRESET, ORDERS, PROMPTING, Prompting
from infilling_eval._benchmarks.protocol_registry import chosen_protocol
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._generate.backends import BACKENDS
from infilling_eval._generate.backends.base import BACKEND, NAME, Backend, ClientConfig, Model
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.healing import ends_with_prefix
from infilling_eval._generate.models import unwrapped
from infilling_eval._generate.prompts import DEFAULT_PROMPT, ChatPrompter, Prompter, check_template
from infilling_eval._generate.tokens import Tokens
from infilling_eval._records import Problem
from infilling_eval._score.sample_settings import saved_identity

# --- What `generate` was given as its model and its tokenizer: names, loaded objects, or a function.

_LOCAL = "transformers"


class Subject(NamedTuple):
    backend_name: str
    backend: Backend
    name: str  # as it is recorded
    loaded: Any = None  # the model or the function

    @property
    def is_function(self) -> bool:
        return self.backend is BACKEND

    @property
    def setting(self) -> str:
        """As a message names it."""
        if self.loaded is None:
            return f"--backend {self.backend_name}"
        return "a function as the model" if self.is_function else "a model that is already loaded"


def subject_of(model: Any, backend: str | None, base_url: str | None, tokenizer: Any) -> Subject:
    backend_name = _LOCAL if backend is None else choose("--backend", backend, BACKENDS)
    if isinstance(model, str | os.PathLike):
        if backend is None and base_url:
            raise FimError(f"A server needs a --backend. Choose from: {', '.join(sorted(BACKENDS.keys() - {_LOCAL}))}.")
        return Subject(backend_name, BACKENDS[backend_name], str(os.fspath(model)))
    if not callable(model):
        raise FimError(
            f"--model is {short_repr(model)}; give a name or a path, a loaded transformers model, "
            f"or a function from a list "
            "of prompts to a list of texts."
        )
    if hasattr(model, "named_parameters"):
        subject = Subject(_LOCAL, BACKENDS[_LOCAL], _loaded_name(unwrapped(model), tokenizer), model)
    else:
        subject = Subject(NAME, BACKEND, getattr(model, "__name__", type(model).__name__), model)
    if backend is not None and backend_name != subject.backend_name:
        raise FimError(f"--backend {backend_name} would have no effect with {subject.setting}. Leave it out.")
    return subject


def _loaded_name(model: Any, tokenizer: Any) -> str:
    name = getattr(model, "name_or_path", "")
    if not name and tokenizer is None:
        raise FimError("The model does not say where it came from, so its tokenizer is unknown. Give `tokenizer`.")
    return str(name or type(model).__name__)


def is_loaded_tokenizer(tokenizer: Any) -> bool:
    return hasattr(tokenizer, "backend_tokenizer")


def tokenizer_name(tokenizer: Any) -> str | None:
    """As it is recorded. Its hash, and not its name, is what keeps another tokenizer from resuming a file."""
    if is_loaded_tokenizer(tokenizer):
        return str(tokenizer.name_or_path or type(tokenizer).__name__)
    if tokenizer is None or isinstance(tokenizer, str | os.PathLike):
        return str(os.fspath(tokenizer)) if tokenizer else None
    raise FimError(
        f"--tokenizer is {short_repr(tokenizer)}; give a name or a path, "
        f"or a transformers tokenizer that is backed by the "
        "`tokenizers` library."
    )


# --- What a user should hear before the first request: settings that work, and may not give the score that is meant.


class SettingsWarning(UserWarning):
    """Settings that work, and are probably not what was meant. It comes before any request is made."""


def about_tasks(tasks: Benchmark) -> Iterator[str]:
    yield from tasks.warnings
    if tasks.file_faults:
        yield f"{tasks.file_faults[0]} Prompts that leave out `files` for such a fault: {len(tasks.file_faults)}."
    with_tests = [problem for problem in tasks.problems.values() if problem.test]
    without = [problem for problem in tasks.problems.values() if not problem.test]
    if with_tests and without:
        yield (
            f"Task {without[0].task_id!r} has no tests and task {with_tests[0].task_id!r} has, so scoring will refuse "
            "these problems. Add `test` and `entry_point`, or give each kind a file of its own."
        )
    bare = next((problem for problem in without if problem.canonical_solution is None), None)
    if bare:
        yield (
            f"Task {bare.task_id!r} has no tests and no `canonical_solution`, so scoring will refuse its samples. "
            "Add the right middle as `canonical_solution`."
        )


def about_protocol(recipe: GenerationConfig, problems: Sequence[Problem]) -> Iterator[str]:
    for departure, remedy in _departures(recipe, problems):
        yield f"{departure}, so the score will not be comparable to those published by {recipe.protocol}. {remedy}"


def _departures(recipe: GenerationConfig, problems: Sequence[Problem]) -> Iterator[tuple[str, str]]:
    prompting = PROMPTING[recipe.protocol]
    own_order = prompting.orders[0]
    if recipe.send_suffix and len(prompting.orders) == 1:
        setting, remedy = server_setting(recipe.backend)
        effect = "a FIM prompt, with the suffix" if own_order == LEFT_TO_RIGHT else "the prompt, in an order of its own"
        yield f"With {setting} the server builds {effect}", f"{remedy}."
    elif recipe.order not in prompting.orders:
        remedy = "Leave out --order."
        if own_order == "psm" and not recipe.preset.psm and recipe.order != LEFT_TO_RIGHT:
            remedy = f"Preset {recipe.preset.name} has no PSM layout."
        yield f"The order is {recipe.order} and not {' or '.join(prompting.orders)}", remedy
    if (
        own_order != LEFT_TO_RIGHT
        and recipe.protocol != GenerationConfig.protocol
        and any(map(_lacks_suffix, problems))
    ):
        yield "RepoEval's own records have no suffix", "Give Repoformer's form of them with --problems."
    if prompting.max_tokens:
        other = next((each for each in problems if recipe.max_tokens_for(each) != prompting.limit_for(each)), None)
        if other:
            yield f"--max-tokens is {recipe.max_tokens} and not {prompting.limit_for(other)}", "Leave it out."
    if prompting.budget and recipe.max_prompt_tokens:
        yield "--max-prompt-tokens replaces the protocol's own limits", "Leave it out if the model has the room."


def _lacks_suffix(problem: Problem) -> bool:
    """Any other empty suffix is the end of a file."""
    return problem.protocol == "repoeval" and not problem.suffix


def about_lengths(prompter: Prompter, problems: Sequence[Problem]) -> Iterator[str]:
    """It raises FimError for a limit that some prompt cannot be brought within, or that cannot be counted."""
    recipe = prompter.recipe
    count = sum(map(prompter.composer.may_be_too_long, problems))
    if prompter.tokens or not count:
        return
    share = f"{count} of {len(problems)} prompts"
    if recipe.max_prompt_tokens:
        yield (
            f"With no tokenizer, --max-prompt-tokens counts bytes, so {share} are cut to far fewer than "
            f"{recipe.max_prompt_tokens} tokens. Give the model's --tokenizer."
        )
    else:
        raise FimError(
            f"{share} may be longer than {recipe.protocol} allows, and there is no tokenizer to count and cut them "
            "by. Give the model's --tokenizer."
        )


def server_setting(backend: str) -> tuple[str, str]:
    """What makes the server build the prompt, and how to build it here."""
    if BACKENDS[backend].own_preset:
        return f"--backend {backend}", "Use --backend openai, ollama or transformers"
    return "--send-suffix", "Give the model's --preset and leave out --send-suffix"


# --- Checks on the keywords of `generate`. Each returns a value in its standard form, or raises FimError.

CHAT = "chat"
DTYPES = ("auto", "float32", "bfloat16", "float16", "float64")

_OF_A_PROMPT = {"--preset", "--order"}
_OF_SAMPLING = {"--temperature", "--top-p", "--max-tokens"}
_OF_LOADING = {"--device", "--revision", "--dtype", "--trust-remote-code"}


def refuse_idle_flags(subject: Subject, flags: Mapping[str, object]) -> None:
    """`flags` has the value of each flag that only some models use."""
    usable = _usable_flags(subject)
    setting = subject.setting
    if flags["--send-suffix"] and subject.loaded is None:
        setting += " --send-suffix"
    if flags["--send-suffix"] or subject.backend.own_preset:  # the server builds the prompt
        usable.discard("--order")
    for flag, value in flags.items():
        if value and flag not in usable:
            raise FimError(f"{flag} would have no effect with {setting}. Leave it out.")


def _usable_flags(subject: Subject) -> set[str]:
    if subject.is_function:  # it is given the prompts and nothing else
        return set(_OF_A_PROMPT)
    if subject.backend_name == CHAT:
        return {"--chat-prompt", *_OF_SAMPLING, *subject.backend.flags}
    usable = {"--heal", *_OF_A_PROMPT, *_OF_SAMPLING}
    if subject.loaded is not None:
        return usable
    if "--device" in subject.backend.flags:
        usable |= _OF_LOADING
    return usable.union(subject.backend.flags)


def refuse_files(tasks: Benchmark, backend_name: str) -> None:
    """A server that builds the prompt takes only a prefix and a suffix."""
    setting, remedy = server_setting(backend_name)
    for problem in tasks.problems.values():
        if problem.files:
            raise FimError(
                f"Task {problem.task_id!r} has `files`, and with {setting} the server builds the prompt, which has no "
                f"place for them. {remedy}, or give problems without `files`, as `fim pairs --context none` writes."
            )


def check_sampling(temperature: object, top_p: object) -> None:
    is_temperature = isinstance(temperature, numbers.Real) and 0 <= float(temperature) < math.inf
    if not is_temperature or check_probability("--top-p", top_p) == 0:
        raise FimError(f"--temperature is {temperature} and --top-p is {top_p}; give 0 or more, and more than 0.")


def stop_texts(stop: object) -> tuple[str, ...]:
    """Sorted, since their order decides nothing and must not keep a file from resuming."""
    if stop is None:
        return ()
    texts: list[Any] = list(stop) if isinstance(stop, Iterable) and not isinstance(stop, str | bytes) else [stop]
    for text in texts:
        if not isinstance(text, str) or not text:
            raise FimError(f"--stop is {short_repr(text)}; give a text that is not empty.")
    return tuple(sorted(set(texts)))


def chat_template(file: object) -> str:
    if file is None:
        return DEFAULT_PROMPT
    path = check_path("--chat-prompt", file)
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FimError(
            f"--chat-prompt {short_repr(str(path), 200)} cannot be read ({error.strerror}). Give the file of a prompt."
        ) from None
    except UnicodeDecodeError:
        raise FimError(f"--chat-prompt {path} is not UTF-8 text. Save it as that.") from None


# --- Choosing a run's preset and order, from the flags, the protocol, the tokenizer and the samples so far.

_DEFAULT = fim.PRESETS["openai"]


class Format(NamedTuple):
    preset: fim.Preset
    order: str
    doubts: tuple[str, ...] = ()


def chat_format(prompting: Prompting) -> Format:
    return Format(NO_PRESET, _chosen_order(_DEFAULT, None, prompting))


def server_format(preset: Any, samples: Path | None) -> Format:
    """Where the server builds the prompt, the preset gives only the stop tokens."""
    model_format, doubts = _as_begun(fim.Transform(preset or _DEFAULT).preset, samples)
    return Format(model_format, model_format.prompt_order, doubts)


def own_format(preset: Any, order: str | None, prompting: Prompting, tokenizer: Any, samples: Path | None) -> Format:
    """For a prompt that is built here. `tokenizer` may be None."""
    if not preset:
        usual_order = _chosen_order(_DEFAULT, order, prompting)
        if usual_order == LEFT_TO_RIGHT:
            return Format(NO_PRESET, LEFT_TO_RIGHT)
        preset = _unnamed_preset(tokenizer, samples)
    model_format, doubts = _as_begun(fim.Transform(preset).preset, samples)
    return Format(model_format, _chosen_order(model_format, order, prompting), doubts)


def _unnamed_preset(tokenizer: Any, samples: Path | None) -> fim.Preset:
    """Returns the preset for a run that names none. Samples that were begun with openai keep it."""
    if saved_identity(samples).get("preset") == _DEFAULT.name:
        return _DEFAULT
    if tokenizer is None:
        raise FimError(
            "The model's FIM format is not known, and with another's sentinels it would score nothing. Give its "
            "--preset (see `fim presets`) or its --tokenizer, or --order prefix if it has no such format."
        )
    preset = preset_for(load_vocabulary(tokenizer))
    if preset is None:
        raise FimError(
            "No built-in preset fits the tokenizer, which lacks their sentinels. Give the model's own format with "
            "--preset FILE.toml, or --order prefix if it has none."
        )
    return preset


def _as_begun(named: fim.Preset, samples: Path | None) -> tuple[fim.Preset, tuple[str, ...]]:
    """Returns the definition of a built-in preset that the samples were begun with, so that their prompts are alike.

    A release may correct a built-in preset. Any other change of preset is left for the store to refuse.
    """
    saved = saved_identity(samples)
    if named != fim.PRESETS.get(named.name) or saved.get("preset") != named.name:
        return named, ()
    try:
        preset = fim.Preset(**saved["preset_definition"])
    except (KeyError, TypeError, fim.FimError):
        return named, ()
    if preset == named:
        return named, ()
    doubt = (
        f"{samples} was begun with another definition of preset {named.name}, and keeps it. "
        "For the built-in one, choose another -o."
    )
    return preset, (doubt,)


def _chosen_order(preset: fim.Preset, order: str | None, prompting: Prompting) -> str:
    if order is None:
        possible = [preset.prompt_order, *(["psm"] if preset.psm else []), LEFT_TO_RIGHT]
        return next((each for each in possible if each in prompting.orders), preset.prompt_order)
    order = choose("order", order, ORDERS)
    if order != LEFT_TO_RIGHT:
        preset.prompt("", "", order)  # refuses an order that the preset lacks
    return order


# --- The tasks that a run is asked to complete.


def wanted_problems(tasks: Benchmark, limit: int | None, sample: int | None, seed: int) -> list[Problem]:
    """The first `limit`, or `sample` drawn at random, or else all. They keep the benchmark's order.

    A task's rank in the draw depends only on the seed and its id, so a smaller sample is part of a larger one.
    """
    problems = list(tasks.problems.values())
    if limit is not None and sample is not None:
        raise FimError("--limit takes the first tasks, and --sample draws from all of them. Give only one.")
    if limit is not None:
        return problems[: check_int("--limit", limit, 1)]
    if sample is None:
        return problems
    ranked = sorted(tasks.problems, key=lambda task_id: _rank(seed, task_id))
    drawn = set(ranked[: check_int("--sample", sample, 1)])
    return [problem for problem in problems if problem.task_id in drawn]


def _rank(seed: int, task_id: str) -> bytes:
    return hashlib.sha256(f"subset {seed} {task_id}".encode(errors="surrogatepass")).digest()


# --- The problems as a model is shown them. A Python problem with tests has its `files` here, and not when scored.

_FILES_HASH = "files_sha256"


class Shown(NamedTuple):
    tasks: Benchmark
    identity: dict[str, Any]  # of the tasks: what must be the same for a samples file to be continued
    doubts: tuple[str, ...] = ()


def shown_tasks(tasks: Benchmark, recipe: GenerationConfig, samples: Path | None) -> Shown:
    identity = {"benchmark": tasks.name, "benchmark_sha256": tasks.sha256()}
    if not tasks.with_files:
        return Shown(tasks, identity)
    if reason := _why_not_shown(recipe, samples):
        return Shown(tasks, identity, (f"The prompts leave out the `files` of tasks with tests, since {reason}.",))
    problems = tasks.problems | {problem.task_id: problem for problem in tasks.with_files}
    return Shown(tasks._replace(problems=problems), identity | {_FILES_HASH: digest(tasks.with_files)})


def _why_not_shown(recipe: GenerationConfig, samples: Path | None) -> str | None:
    if recipe.send_suffix and PROMPTING[recipe.protocol].layout.leaves_files:
        setting, remedy = server_setting(recipe.backend)
        return f"with {setting} the server builds the prompt. {remedy}"
    begun = saved_identity(samples)
    if begun and _FILES_HASH not in begun:
        return f"{samples} was begun without them. To show them, choose another -o"
    return None


# --- Deciding whether a run heals its prompts, where the user has not said.

_MANY = 0.2  # a share of the tasks
_MOST_TRIED = 200  # tasks
_AROUND = 200  # characters on each side of the cursor
_OFTEN_ONE_TOKEN = re.compile(r"\w\w|\n[ \t]| \w")  # the characters on either side of it


def needs_healing(prompter: Prompter, problems: Sequence[Problem]) -> bool:
    """Returns whether the cursor is inside a token in many tasks, with a model that was not trained for that."""
    recipe = prompter.recipe
    if not ends_with_prefix(recipe) or _is_published_unhealed(recipe) or recipe.backend in ("chat", "function"):
        return False
    if recipe.order != LEFT_TO_RIGHT and not recipe.preset.joint:  # it was trained with a token boundary there
        return False
    known = [problem for problem in problems if problem.canonical_solution]
    tried = known[:: len(known) // _MOST_TRIED + 1]
    cursors = [(prompter.pieces(each).prefix[-_AROUND:], (each.canonical_solution or "")[:_AROUND]) for each in tried]
    if prompter.tokens:
        count = sum(_token_spans(prompter.tokens, before, after) for before, after in cursors)
    else:
        count = sum(_OFTEN_ONE_TOKEN.fullmatch(before[-1:] + after[:1]) is not None for before, after in cursors)
    return count > len(tried) * _MANY


def about_healing(recipe: GenerationConfig) -> Iterator[str]:
    """Yields warnings about a --heal that the user gave."""
    if recipe.heal and not ends_with_prefix(recipe):
        cause = "the server builds the prompt" if recipe.send_suffix else "the prompt ends with a sentinel"
        yield f"--heal does nothing here, since {cause}. It is for prompts that end with the prefix. Leave it out."
    elif recipe.heal and _is_published_unhealed(recipe):
        yield f"With --heal, the score will not be comparable to those published by {recipe.protocol}. Leave it out."


def _is_published_unhealed(recipe: GenerationConfig) -> bool:
    return PROMPTING[recipe.protocol].max_tokens is not None


def _token_spans(tokens: Tokens, before: str, after: str) -> bool:
    alone = tokens.of_if_kept(before)
    return tokens.of_if_kept(before + after)[: len(alone)] != alone


# --- From `generate`'s arguments to a checked plan. No sample is asked for here.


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
    check_sampling(given.temperature, given.top_p)
    refuse_idle_flags(subject, _flags(given))
    output = None if given.output is None else check_path("The output", given.output)
    recipe = _recipe(given, subject, chosen_protocol(given.protocol, tasks.problems.values()).name)
    transport = _transport(given, subject)
    prompting = PROMPTING[recipe.protocol]
    if recipe.send_suffix and prompting.layout.leaves_files:
        refuse_files(tasks, recipe.backend)
    shown = shown_tasks(tasks, recipe, output)
    wanted = wanted_problems(shown.tasks, given.limit, given.sample, recipe.seed)

    tokenizer = given.tokenizer
    if not is_loaded_tokenizer(tokenizer):
        tokenizer = subject.backend.tokenizer(recipe, transport)
    is_chat = subject.backend_name == CHAT
    if is_chat:
        chosen = chat_format(prompting)
    elif recipe.send_suffix:
        chosen = server_format(given.preset or subject.backend.own_preset, output)
    else:
        chosen = own_format(given.preset, given.order, prompting, tokenizer, output)
    recipe = replace(recipe, preset=chosen.preset, order=chosen.order)
    about_settings = [*shown.doubts, *about_protocol(recipe, wanted), *chosen.doubts]
    if recipe.samples_per_task > 1 and recipe.temperature == 0 and not subject.is_function:
        about_settings.append("At --temperature 0, a task's samples are all alike, so every pass@k equals pass@1.")

    prompter = (ChatPrompter if is_chat else Prompter)(recipe, tokenizer)
    if is_chat:
        check_template(prompter, wanted)
    about_settings += [*about_lengths(prompter, wanted), *about_healing(recipe)]
    _warn(*about_tasks(tasks), *about_settings)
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
        "--send-suffix": check_bool("--send-suffix", given.send_suffix),
        "--base-url": given.base_url,
        "--device": given.device,
        "--preset": given.preset,
        "--heal": given.heal is not None and check_bool("--heal", given.heal),
        "--revision": given.revision,
        "--dtype": given.dtype,
        "--trust-remote-code": check_bool("--trust-remote-code", given.trust_remote_code),
        "--chat-prompt": given.chat_prompt,
        "--temperature": given.temperature != 0,
        "--top-p": given.top_p != 1,
        "--max-tokens": given.max_tokens,
    }


def _recipe(given: Arguments, subject: Subject, protocol: str) -> GenerationConfig:
    """Its preset and order are chosen later, once there is a tokenizer."""
    prompting = PROMPTING[protocol]
    max_tokens, max_prompt_tokens = given.max_tokens, given.max_prompt_tokens
    return GenerationConfig(
        backend=subject.backend_name,
        model=subject.name,
        preset=NO_PRESET,
        order=LEFT_TO_RIGHT,
        send_suffix=given.send_suffix or subject.backend.own_preset is not None,
        tokenizer=tokenizer_name(given.tokenizer),
        samples_per_task=check_int("--samples-per-task", given.samples_per_task, 1),
        temperature=float(given.temperature),
        top_p=float(given.top_p),
        max_tokens=prompting.usual_limit() if max_tokens is None else check_int("--max-tokens", max_tokens, 1),
        seed=check_int("--seed", given.seed),
        protocol=protocol,
        max_prompt_tokens=None if max_prompt_tokens is None else check_int("--max-prompt-tokens", max_prompt_tokens, 1),
        function_max_tokens=prompting.function_max_tokens if max_tokens is None else None,
        stop=stop_texts(given.stop),
        heal=bool(given.heal),
        revision=None if given.revision is None else check_line("--revision", given.revision),
        dtype=None if given.dtype is None else choose("--dtype", given.dtype, DTYPES),
        chat_prompt=chat_template(given.chat_prompt) if subject.backend_name == CHAT else None,
        loaded_model=subject.loaded is not None,
    )


def _transport(given: Arguments, subject: Subject) -> ClientConfig:
    return ClientConfig(
        base_url=given.base_url,
        api_key_env=given.api_key_env,
        concurrency=check_int("--concurrency", given.concurrency, 1),
        retries=check_int("--retries", given.retries, 0),
        device=given.device,
        trust_remote_code=given.trust_remote_code,
        loaded=subject.loaded,
    )


def _warn(*messages: str) -> None:
    for message in messages:
        warnings.warn(message, SettingsWarning, stacklevel=4)  # points at the caller of `generate` or `run`
