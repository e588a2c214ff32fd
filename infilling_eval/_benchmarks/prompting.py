"""How a protocol prompts: the orders that it allows, its limits in tokens, and where other files' text goes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import fim
from infilling_eval._benchmarks.languages import has_c_comments
from infilling_eval._records import Problem

LEFT_TO_RIGHT = "prefix"  # as --order spells it
ORDERS = ("psm", "spm", LEFT_TO_RIGHT)
FUNCTION = "function"  # the kind of a problem whose middle is a function's body

# The benchmarks' own words, which models have been measured on.
CONTEXT_HEADING = "Here are some relevant code fragments from other files of the repo:"
CONTEXT_SOURCE = "the below code fragment can be found in:"

_USUAL_MAX_TOKENS = 512


class Pieces(NamedTuple):
    prefix: str
    suffix: str
    repository: dict[str, Any]  # the keywords of a preset's repository-level prompt


class ContextLayout(NamedTuple):
    """Where a prompt has the text from other files.

    Each step takes a problem and returns the one that the model sees. A prompt that is too long is shortened between
    the two steps.
    """

    prepare: Callable[[Problem], Problem]
    arrange: Callable[[Problem], Problem]  # it leaves no `retrieved`
    leaves_files: bool = False  # to the preset's repository-level prompt


class Budget(NamedTuple):
    """A protocol's limits, in tokens. They leave out sentinels, and a part that has None is not cut."""

    total: int | None = None  # with the completion. The prefix has what the others' limits leave of it.
    suffix: int | None = None
    context: int | None = None  # the text from other files


def unchanged(problem: Problem) -> Problem:
    return problem


def on_own_lines(problem: Problem) -> Problem:
    """Puts back the newline on each side of the middle, which DevBench's and SantaCoder's records may lack."""
    suffix = problem.suffix
    if suffix and not suffix.startswith(("\n", "\r\n")):
        suffix = "\n" + suffix
    return replace(problem, prompt=with_final_newline(problem.prompt), suffix=suffix)


def retrieved_first(problem: Problem) -> Problem:
    """Puts the retrieved text and a newline before the prefix, even where nothing was retrieved."""
    return replace(problem, prompt=f"{problem.retrieved}\n{problem.prompt}", retrieved="")


def any_retrieved_first(problem: Problem) -> Problem:
    return retrieved_first(problem) if problem.retrieved else problem


def commented(problem: Problem, lines: list[str]) -> str:
    mark = "//" if has_c_comments(problem.language) else "#"
    return "".join(f"{mark} {line}\n" for line in lines)


def with_final_newline(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text


class Prompting(NamedTuple):
    """How a protocol prompts a model. docs/generating.md gives each protocol's values, with their sources."""

    orders: tuple[str, ...] = ORDERS  # those that keep to the protocol
    layout: ContextLayout = ContextLayout(unchanged, any_retrieved_first, leaves_files=True)
    max_tokens: int | None = None
    function_max_tokens: int | None = None
    budget: Budget | None = None
    cuts_within_lines: bool = False  # whether a prompt that is too long is cut at any token
    runs_on: bool = False  # whether its scoring cuts a completion, so that the model need not stop

    def usual_limit(self) -> int:
        return self.max_tokens or _USUAL_MAX_TOKENS

    def limit_for(self, problem: Problem) -> int:
        """Returns the most tokens in a completion of this problem."""
        if problem.kind == FUNCTION and self.function_max_tokens:
            return self.function_max_tokens
        return self.usual_limit()


def repository_of(problem: Problem) -> dict[str, Any]:
    """Returns the keywords of a preset's repository-level prompt: none without other files, as in `fim pairs`."""
    if not problem.files:
        return {}
    return {"path": problem.path or None, "repo": problem.repo or None, "files": problem.files}


def files_before_prefix(problem: Problem) -> str:
    """Returns the prefix after the other files, each under a comment with its path, for use without a preset."""
    if not problem.files:
        return problem.prompt
    others = "".join(commented(problem, [file.path]) + with_final_newline(file.text) for file in problem.files)
    return others + commented(problem, [problem.path] if problem.path else []) + problem.prompt


# A preset must have a layout. This one has the prefix first, and its sentinels are never part of a prompt.
_STAND_INS: dict[str, Any] = {"psm": "incoder", "spm": None, "suffix": "<|no suffix|>", "middle": "<|no middle|>"}


class _NoPreset(fim.Preset):
    """Stands in for a preset. A completion ends at the model's own EOS token, or at <|endoftext|>."""

    @property
    def stop_tokens(self) -> tuple[str, ...]:
        return (self.end,)

    @property
    def stop_strings(self) -> tuple[str, ...]:
        return (self.end,)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "end": self.end}


NO_PRESET: fim.Preset = _NoPreset("none", **_STAND_INS)


def format_for(preset: fim.Preset, bos: str | None) -> fim.Preset:
    """Returns the preset that encodes a left-to-right prompt: the tokenizer's BOS, and `preset`'s stop tokens."""
    return fim.Preset(preset.name, bos=bos, end=preset.end, stop=preset.stop_tokens, **_STAND_INS)
