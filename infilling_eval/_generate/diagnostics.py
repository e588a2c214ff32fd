"""Signs that a run will not give the score that is meant, each with its likely cause and its fix.

`_SETTINGS_CHECKS` run before the first request, and `_SAMPLE_CHECKS` on the finished samples. A sound run trips none.
"""

import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import fim
from fim._base.errors import FimError
from fim._base.records import Record
from fim._base.text import strip_space_mark
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.catalog import PROMPTING
from infilling_eval._benchmarks.literals import code_before, is_python, literal_at
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT, NO_PRESET
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.healing import ends_with_prefix, is_published_unhealed
from infilling_eval._generate.prompts import Prompter
from infilling_eval._postprocess.chat import opens_with_prose
from infilling_eval._records import Problem

_SHORTEST_ECHO = 12  # characters; a right middle may well hold less of its context than this
_PROSE_LANGUAGES = ("markdown", "text", "tex")
_FENCE_OR_REASONING = re.compile(r"^[ \t]*```|</?think>", re.MULTILINE)
_GREETING = re.compile(r"\s*(Sure|Certainly|Of course|Here is|Here['’]s)\b[,!]? ")
_SENTINELS = sorted({strip_space_mark(token) for preset in fim.PRESETS.values() for token in preset.stop_tokens})
_CONTROL_TOKEN = re.compile("|".join([*map(re.escape, _SENTINELS), r"<\|[\w:]+\|>", "<end_of_turn>"]))
# Besides the model's own EOS token, llama.cpp ends generation at these.
_LLAMA_CPP_STOPS = ("<|endoftext|>", "<|file_sep|>", "<|repo_name|>", "<|fim_pad|>", "<fim_pad>", "<fim-pad>", "▁<EOT>")


class SettingsWarning(UserWarning):
    """Settings that work, and are probably not what was meant. It comes before any request is made."""


def warn_of_settings(*messages: str) -> None:
    for message in messages:
        warnings.warn(message, SettingsWarning, stacklevel=5)  # points at the caller of `generate`, `run` or `loss`


def check_tasks(tasks: Benchmark) -> Iterator[str]:
    """Yields warnings about the problems themselves. Scoring finds these again, so they are not stored."""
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


def check_settings(prompter: Prompter, problems: Sequence[Problem]) -> list[str]:
    """Returns warnings about the settings, which are stored with the samples."""
    return [warning for check in _SETTINGS_CHECKS for warning in check(prompter, problems)]


def _check_protocol(prompter: Prompter, problems: Sequence[Problem]) -> Iterator[str]:
    config = prompter.config
    for departure, remedy in _departures_from_protocol(config, problems):
        yield f"{departure}, so the score will not be comparable to those published by {config.protocol}. {remedy}"


def _departures_from_protocol(config: GenerationConfig, problems: Sequence[Problem]) -> Iterator[tuple[str, str]]:
    prompting = PROMPTING[config.protocol]
    own_order = prompting.orders[0]
    if config.send_suffix and len(prompting.orders) == 1:
        setting, remedy = config.why_server_builds_prompt()
        effect = "a FIM prompt, with the suffix" if own_order == LEFT_TO_RIGHT else "the prompt, in an order of its own"
        yield f"With {setting} the server builds {effect}", f"{remedy}."
    elif config.order not in prompting.orders:
        remedy = "Leave out --order."
        if own_order == "psm" and not config.preset.psm and config.order != LEFT_TO_RIGHT:
            remedy = f"Preset {config.preset.name} has no PSM layout."
        yield f"The order is {config.order} and not {' or '.join(prompting.orders)}", remedy
    # Any other empty suffix is the end of a file.
    lacks_suffixes = any(problem.protocol == "repoeval" and not problem.suffix for problem in problems)
    if lacks_suffixes and own_order != LEFT_TO_RIGHT and config.protocol != "plain":
        yield "RepoEval's own records have no suffix", "Give Repoformer's form of them with --problems."
    if prompting.max_tokens:
        other = next((each for each in problems if config.max_tokens_for(each) != prompting.limit_for(each)), None)
        if other:
            yield f"--max-tokens is {config.max_tokens} and not {prompting.limit_for(other)}", "Leave it out."
    if prompting.budget and config.max_prompt_tokens:
        yield "--max-prompt-tokens replaces the protocol's own limits", "Leave it out if the model has the room."


def _check_sampling(prompter: Prompter, problems: Sequence[Problem]) -> Iterator[str]:
    config = prompter.config
    if config.samples_per_task > 1 and config.temperature == 0 and config.backend != "function":
        yield "At --temperature 0, a task's samples are all alike, so every pass@k equals pass@1."


def _check_lengths(prompter: Prompter, problems: Sequence[Problem]) -> Iterator[str]:
    """Warns of a cut by bytes. It raises FimError for a limit that cannot be met, or cannot be counted."""
    config = prompter.config
    count = sum(map(prompter.composer.may_be_too_long, problems))
    if prompter.tokens or not count:
        return
    share = f"{count} of {len(problems)} prompts"
    if not config.max_prompt_tokens:
        raise FimError(
            f"{share} may be longer than {config.protocol} allows, and there is no tokenizer to count and cut them "
            "by. Give the model's --tokenizer."
        )
    yield (
        f"With no tokenizer, --max-prompt-tokens counts bytes, so {share} are cut to far fewer than "
        f"{config.max_prompt_tokens} tokens. Give the model's --tokenizer."
    )


def _check_healing(prompter: Prompter, problems: Sequence[Problem]) -> Iterator[str]:
    config = prompter.config
    moves_text = (prompter.moved_line(each) or prompter.moved_newlines(each) for each in problems)
    if config.heal and not ends_with_prefix(config) and not any(moves_text):
        cause = "the server builds the prompt" if config.send_suffix else "the prompt ends with a sentinel"
        yield (
            f"--heal does nothing here, since {cause}. It is for prompts that end with the prefix, "
            "and for tasks of lines where a token spans the newline. Leave it out."
        )
    elif config.heal and is_published_unhealed(config):
        yield f"With --heal, the score will not be comparable to those published by {config.protocol}. Leave it out."


_SETTINGS_CHECKS = (_check_protocol, _check_sampling, _check_lengths, _check_healing)


class _SampleCheck(NamedTuple):
    """A warning that is given once more than `threshold` of the samples show something.

    There is a message for each kind of prompt, or None where the sign is normal. A message follows "3 of 9 samples",
    and may have {preset}, {found} for what `find` returned most often, and {fix} for the advice on such a token.
    """

    find: Callable[[Problem, Record], bool | str | None]
    threshold: float
    fim: str
    left_to_right: str | None
    chat: str | None = None  # fences, sentences and copies of the code are normal there, and scoring removes them
    applies: Callable[[GenerationConfig], bool] = lambda config: True


def _wrong_text(sample: Record, problem: Problem) -> str:
    """Returns the completion, or nothing for the reference, which shows no fault whatever it looks like."""
    return "" if sample["completion"] == problem.canonical_solution else str(sample["completion"])


def _is_empty(problem: Problem, sample: Record) -> bool:
    may_be_blank = problem.canonical_solution is not None and not problem.canonical_solution.strip()
    return not may_be_blank and not sample["completion"].strip()


def _reads_as_chat(problem: Problem, sample: Record) -> bool:
    text, reference = _wrong_text(sample, problem), problem.canonical_solution or ""
    if problem.language.lower() in _PROSE_LANGUAGES:
        return False
    if is_python(problem) and opens_with_prose(text) and not opens_with_prose(reference):
        return _is_in_code(problem, text, 0)
    sign = _GREETING.match(text) or _FENCE_OR_REASONING.search(text)
    if sign is None or _FENCE_OR_REASONING.search(problem.prompt + reference + problem.suffix):
        return False
    return _is_in_code(problem, text, sign.start())


def _repeats_prefix(problem: Problem, sample: Record) -> bool:
    return _repeats(problem.prompt, _wrong_text(sample, problem))


def _repeats_only_suffix(problem: Problem, sample: Record) -> bool:
    return _repeats(problem.suffix, _wrong_text(sample, problem)) and not _repeats_prefix(problem, sample)


def _repeats(context: str, text: str) -> bool:
    return len(context.strip()) >= _SHORTEST_ECHO and context.strip() in text


def _control_token_in(problem: Problem, sample: Record) -> str | None:
    """Returns the first control token's text that ends the sample, or stands outside its strings and comments."""
    text = _wrong_text(sample, problem)
    for match in _CONTROL_TOKEN.finditer(text):
        if match.end() == len(text) or _is_in_code(problem, text, match.start()):
            return match.group()
    return None


def _is_in_code(problem: Problem, text: str, position: int) -> bool:
    head = code_before(problem)
    return literal_at(problem, head + text, len(head) + position) is None


_WRONG_PRESET = "That usually means that the preset, {preset}, is not this model's."
_ECHO = "repeat the prompt. Either the server echoes it, which must be turned off there, or the model"
_CHAT = (
    "read as chat, not as code. For a chat model, use --backend chat. Otherwise check --preset, and that the server "
    "adds no template."
)
_AMBIGUOUS = (
    "may end in the wrong place, since the token {found} cannot be told from its text there. Those samples have the "
    "field doubtful_token. --backend transformers tells them apart by token id."
)
_LOOP = "ended in a loop that the server broke off."

_SAMPLE_CHECKS = {
    "empty": _SampleCheck(
        _is_empty,
        threshold=0.5,
        fim=f"are empty. {_WRONG_PRESET} Check --preset and --order, that the model was trained for FIM, and that the "
        "server does not echo the prompt.",
        left_to_right="are empty. The model takes the prefix for a whole file, or is a chat model. Check --model.",
        chat="are empty. Check --stop, and that --max-tokens has room for reasoning.",
    ),
    "chat": _SampleCheck(_reads_as_chat, threshold=0.2, fim=_CHAT, left_to_right=_CHAT),
    "prefix": _SampleCheck(
        _repeats_prefix,
        threshold=0.2,
        fim=f"{_ECHO} writes the whole file again: check --preset.",
        left_to_right=f"{_ECHO} loops.",
    ),
    "suffix": _SampleCheck(
        _repeats_only_suffix,
        threshold=0.2,
        fim="repeat the suffix, so the server probably does not fill in the middle with this model. Give the model's "
        "--preset, and leave out --send-suffix.",
        left_to_right=None,
        applies=lambda config: config.send_suffix,
    ),
    "token limit": _SampleCheck(
        lambda problem, sample: sample["finish_reason"] == "length",
        threshold=0.2,
        fim=f"hit the token limit. {_WRONG_PRESET} If it is, raise --max-tokens.",
        left_to_right=None,  # it sees no suffix, so it runs on, and scoring cuts that
        chat="hit the token limit. Raise --max-tokens, with another -o.",
        applies=lambda config: config.prompt_kind == "chat" or not PROMPTING[config.protocol].runs_on,
    ),
    "loop": _SampleCheck(
        lambda problem, sample: sample["finish_reason"] == "loop",
        threshold=0.2,
        fim=f"{_LOOP} {_WRONG_PRESET} See --preset.",
        left_to_right=f"{_LOOP} With --order prefix the model runs on past the middle. Lower --max-tokens.",
    ),
    "control token": _SampleCheck(
        _control_token_in,
        threshold=0.05,
        fim=f"contain another family's sentinel text, such as {{found}}. {_WRONG_PRESET} {{fix}}",
        left_to_right="contain a control token's text, such as {found}. The model probably went on past the end of "
        "the file. {fix}",
    ),
    "ambiguous end": _SampleCheck(
        lambda problem, sample: sample.get("doubtful_token"), threshold=0, fim=_AMBIGUOUS, left_to_right=_AMBIGUOUS
    ),
}


class SampleDiagnostics:
    """Counts the samples that each check finds something in."""

    def __init__(self, config: GenerationConfig) -> None:
        self._config = config
        self._total = 0
        self._found: dict[str, Counter[str]] = {name: Counter() for name in _SAMPLE_CHECKS}

    def add(self, problem: Problem, sample: Record) -> None:
        self._total += 1
        for name, check in _SAMPLE_CHECKS.items():
            if found := check.find(problem, sample):
                self._found[name][str(found)] += 1

    def count(self, check_name: str) -> int:
        return self._found[check_name].total()

    def warnings(self) -> Iterator[str]:
        config = self._config
        for name, check in _SAMPLE_CHECKS.items():
            message = {None: check.fim, "prefix": check.left_to_right, "chat": check.chat}[config.prompt_kind]
            if message and check.applies(config) and self.count(name) > self._total * check.threshold:
                [(found, _count)] = self._found[name].most_common(1)
                message = message.format(preset=config.preset.name, found=found, fix=_fix_for_token(found))
                yield f"{self.count(name)} of {self._total} samples {message}"


def missed_stop_warning(token: str, preset: fim.Preset) -> str:
    """Returns the warning for a control token that a backend saw by its id, and that leaves no trace in the text."""
    cause = "there is no --preset to" if preset is NO_PRESET else f"preset {preset.name} does not"
    return (
        f"The model wrote the control token {token} and went on, since {cause} end a middle there. "
        f"{_fix_for_token(strip_space_mark(token))}"
    )


def refuse_hidden_stops(server: str, preset: fim.Preset) -> None:
    """Refuses a preset whose stop tokens a server on llama.cpp would neither stop at nor show in its text."""
    hidden = [token for token in (preset.middle_end, preset.file) if token and token not in _LLAMA_CPP_STOPS]
    if hidden:
        raise FimError(
            f"{server} leaves control tokens out of its text, and does not stop at {' or '.join(hidden)}, so what the "
            "model writes after that would join the middle. Use llama-server or vLLM with --backend openai, or "
            "--backend transformers."
        )


def _fix_for_token(token: str) -> str:
    names = [name for name, preset in fim.PRESETS.items() if token in map(strip_space_mark, preset.stop_tokens)]
    if names:
        return f"Give --preset one that has it: {', '.join(names)}. See `fim presets`."
    return "Give --preset a file that lists it under `stop`. See `fim presets`."
