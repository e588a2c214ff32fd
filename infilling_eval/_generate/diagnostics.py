"""Signs that a run's samples are not usable middles, each with its likely cause and the flag that mends it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import fim
from fim._base.records import Record
from fim._base.text import strip_space_mark
from infilling_eval._benchmarks.literals import code_before, is_python, literal_at
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT, NO_PRESET, PROMPTING
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._postprocess.chat import opens_with_prose
from infilling_eval._records import Problem

# Shares of the samples, above which there is a warning.
_MANY_EMPTY = 0.5
_MANY = 0.2
_MANY_WITH_MARKERS = 0.05

_CHAT_REMEDY = "For a chat model, use --backend chat. Otherwise check --preset, and that the server adds no template."

_SHORTEST_ECHO = 12  # characters; a right middle may well hold less of its context than this
_OTHER_MARKERS = r"<\|[\w:]+\|>|<end_of_turn>"
_FENCE_OR_REASONING = re.compile(r"^[ \t]*```|</?think>", re.MULTILINE)
_SENTENCE = re.compile(r"\s*(?!True|False|None)[A-Z][a-z'’]*(!|[,.:]? (?!(if|in|is not|and|or|for) )[\w'’]+[,!.]? \w)")
_GREETING = re.compile(r"\s*(Sure|Certainly|Of course|Here is|Here['’]s)\b[,!]? ")


def _any_familys_token() -> re.Pattern[str]:
    tokens = {strip_space_mark(token) for preset in fim.PRESETS.values() for token in preset.stop_tokens}
    return re.compile("|".join([*map(re.escape, sorted(tokens)), _OTHER_MARKERS]))


_MARKER = _any_familys_token()


class _Advice(NamedTuple):
    """For each symptom whose cause depends on the kind of prompt."""

    empty: str
    repeats: str
    at_limit: str
    loop: str
    marker: str


_LEFT_TO_RIGHT_ADVICE = _Advice(
    empty="The model takes the prefix for a whole file, or is a chat model. Check --model.",
    repeats="Either the server echoes it, which must be turned off there, or the model loops.",
    at_limit="",  # it sees no suffix, so it runs on, and scoring cuts that
    loop="With --order prefix the model runs on past the middle. Lower --max-tokens.",
    marker="The model probably went on past the end of the file.",
)


def _infilling_advice(preset: fim.Preset) -> _Advice:
    wrong_preset = f"That usually means that the preset, {preset.name}, is not this model's."
    return _Advice(
        empty=(
            f"{wrong_preset} Check --preset and --order, that the model was trained for FIM, and that the server does "
            "not echo the prompt."
        ),
        repeats=(
            "Either the server echoes it, which must be turned off there, or the model writes the whole file again: "
            "check --preset."
        ),
        at_limit=f"{wrong_preset} If it is, raise --max-tokens.",
        loop=f"{wrong_preset} See --preset.",
        marker=wrong_preset,
    )


class Symptoms:
    def __init__(self, recipe: GenerationConfig) -> None:
        self._recipe = recipe
        self._is_left_to_right = recipe.order == LEFT_TO_RIGHT
        self._total = 0
        self._needing_text = 0  # all but those whose right middle is blank
        self._empty = 0
        self._chat = 0
        self._with_prefix = 0
        self._with_suffix = 0
        self._loops = 0
        self._doubtful_tokens: Counter[str] = Counter()
        self.at_token_limit = 0
        self.markers: Counter[str] = Counter()  # each sample's first

    def count(self, problem: Problem, sample: Record) -> None:
        text = sample["completion"]
        self._total += 1
        if sample["finish_reason"] == "length":
            self.at_token_limit += 1
        if sample["finish_reason"] == "loop":
            self._loops += 1
        if sample.get("doubtful_token"):
            self._doubtful_tokens[str(sample["doubtful_token"])] += 1
        needs_text = problem.canonical_solution is None or problem.canonical_solution.strip() != ""
        if needs_text:
            self._needing_text += 1
        if text == problem.canonical_solution:
            return
        if needs_text and not text.strip():
            self._empty += 1
        if _is_chat(problem, text):
            self._chat += 1
        if _repeats(problem.prompt, text):
            self._with_prefix += 1
        if _repeats(problem.suffix, text):
            self._with_suffix += 1
        marker = _marker_in(problem, text)
        if marker:
            self.markers[marker] += 1

    def warnings(self) -> Iterator[str]:
        recipe = self._recipe
        if recipe.chat_prompt is not None:
            yield from self._about_chat()
            return
        advice = _LEFT_TO_RIGHT_ADVICE if self._is_left_to_right else _infilling_advice(recipe.preset)
        runs_on = PROMPTING[recipe.protocol].runs_on or self._is_left_to_right
        if self._empty > self._needing_text * _MANY_EMPTY:
            yield f"{self._share(self._empty)} are empty. {advice.empty}"
        if self._is_many(self._chat, _MANY):
            yield f"{self._share(self._chat)} read as chat, not as code. {_CHAT_REMEDY}"
        if self._is_many(self._with_prefix, _MANY):
            yield f"{self._share(self._with_prefix)} repeat the prompt. {advice.repeats}"
        elif recipe.send_suffix and self._is_many(self._with_suffix, _MANY):
            yield (
                f"{self._share(self._with_suffix)} repeat the suffix, so the server probably does not fill in the "
                "middle with this model. Give the model's --preset, and leave out --send-suffix."
            )
        if self._is_many(self.at_token_limit, _MANY) and not runs_on:
            yield f"{self._share(self.at_token_limit)} hit the token limit. {advice.at_limit}"
        if self._is_many(self._loops, _MANY):
            yield f"{self._share(self._loops)} ended in a loop that the server broke off. {advice.loop}"
        if self._is_many(self.markers.total(), _MANY_WITH_MARKERS):
            marker, _count = self.markers.most_common(1)[0]
            whose = "a control token's" if self._is_left_to_right else "another family's sentinel"
            yield (
                f"{self._share(self.markers.total())} contain {whose} text, such as {marker}. "
                f"{advice.marker} {_marker_remedy(marker)}"
            )
        if self._doubtful_tokens:
            yield (
                f"In {self._share(self._doubtful_tokens.total())}, it cannot be told whether the model wrote the "
                f"token {', '.join(self._doubtful_tokens)} or only spelled it, so the middle may end in the wrong "
                "place. Those samples have the field doubtful_token. --backend transformers tells them apart by id."
            )

    def _about_chat(self) -> Iterator[str]:
        """Fences, sentences and copies of the code are what such a model writes, and scoring has steps for them."""
        if self._empty > self._needing_text * _MANY_EMPTY:
            yield f"{self._share(self._empty)} are empty. Check --stop, and that --max-tokens has room for reasoning."
        if self._is_many(self.at_token_limit, _MANY):
            yield f"{self._share(self.at_token_limit)} hit the token limit. Raise --max-tokens, with another -o."

    def _is_many(self, count: int, share: float) -> bool:
        return count > self._total * share

    def _share(self, count: int) -> str:
        return f"{count} of {self._total} samples"


def _is_chat(problem: Problem, text: str) -> bool:
    if problem.test and is_python(problem):
        return _is_no_python(problem, text)
    # A problem that was cut from any file may itself be prose, or Markdown.
    reference = problem.canonical_solution or ""
    if is_python(problem):
        return _is_no_python(problem, text) and not _is_no_python(problem, reference)
    if _FENCE_OR_REASONING.search(f"{problem.prompt}{reference}{problem.suffix}") or _is_prose_file(problem):
        return False
    sign = _GREETING.match(text) or _FENCE_OR_REASONING.search(text)  # `String name` is no sentence in Java
    return sign is not None and _is_in_code(problem, text, sign.start())


def _is_prose_file(problem: Problem) -> bool:
    return problem.language.lower() in ("markdown", "text", "tex")


def _is_no_python(problem: Problem, text: str) -> bool:
    """Prose counts only outside strings and comments."""
    if opens_with_prose(text) and _is_in_code(problem, text, 0):
        return True
    sign = _SENTENCE.match(text) or _FENCE_OR_REASONING.search(text)
    return sign is not None and _is_in_code(problem, text, sign.start())


def _repeats(context: str, text: str) -> bool:
    return len(context.strip()) >= _SHORTEST_ECHO and context.strip() in text


def _marker_in(problem: Problem, text: str) -> str | None:
    """One that ends the sample, or that stands outside its strings and comments."""
    for match in _MARKER.finditer(text):
        is_last = match.end() == len(text)
        if is_last or _is_in_code(problem, text, match.start()):
            return match.group()
    return None


def _is_in_code(problem: Problem, text: str, position: int) -> bool:
    head = code_before(problem)
    return literal_at(problem, head + text, len(head) + position) is None


def unseen_marker_caution(token: str, preset: fim.Preset) -> str:
    """For a control token that a backend saw by its id, and that leaves no trace in the text."""
    cause = "there is no --preset to" if preset is NO_PRESET else f"preset {preset.name} does not"
    return (
        f"The model wrote the control token {token} and went on, since {cause} end a middle there. "
        f"{_marker_remedy(strip_space_mark(token))}"
    )


def _marker_remedy(marker: str) -> str:
    names = [name for name, preset in fim.PRESETS.items() if marker in map(strip_space_mark, preset.stop_tokens)]
    if names:
        return f"Give --preset one that has it: {', '.join(names)}. See `fim presets`."
    return "Give --preset a file that lists it under `stop`. See `fim presets`."
