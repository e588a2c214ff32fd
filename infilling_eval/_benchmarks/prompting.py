"""Where a prompt has the text from other files. Each step takes a problem and gives the one that the model sees."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import fim
from infilling_eval._benchmarks.literals import comment_mark
from infilling_eval._records import Problem

# --- Where a prompt has the text from other files. Each step takes a problem and gives the one that the model sees.

# The benchmarks' own words, which models have been measured on.
_HEADING = "Here are some relevant code fragments from other files of the repo:"
_SOURCE = "the below code fragment can be found in:"
_RULE = "-" * 50


class Pieces(NamedTuple):
    prefix: str
    suffix: str
    repository: dict[str, Any]  # the keywords of a preset's repository-level prompt


class Layout(NamedTuple):
    """A prompt that is too long is shortened between the two steps."""

    prepare: Callable[[Problem], Problem]
    arrange: Callable[[Problem], Problem]  # it leaves no `retrieved`
    leaves_files: bool = False  # to the preset's repository-level prompt


def _commented(problem: Problem, lines: list[str]) -> str:
    mark = comment_mark(problem)
    return "".join(f"{mark} {line}\n" for line in lines)


def _ended(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text


def _unchanged(problem: Problem) -> Problem:
    return problem


def _on_own_lines(problem: Problem) -> Problem:
    """Puts back the newline on each side of the middle, which DevBench's and SantaCoder's records may lack."""
    suffix = problem.suffix
    if suffix and not suffix.startswith(("\n", "\r\n")):
        suffix = "\n" + suffix
    return replace(problem, prompt=_ended(problem.prompt), suffix=suffix)


def _files_as_retrieved(problem: Problem) -> Problem:
    """CrossCodeEval's text has the best first."""
    if not problem.files:
        return problem
    text = _ended(problem.retrieved) or _commented(problem, [_HEADING]) + "\n"
    for file in reversed(problem.files):
        text += _commented(problem, [_SOURCE, file.path, *file.text.strip("\n").splitlines()]) + "\n"
    return replace(problem, files=(), retrieved=text)


def _set_apart(problem: Problem) -> Problem:
    """The two newlines count against the limit of the retrieved text."""
    problem = _files_as_retrieved(problem)
    return replace(problem, retrieved=f"\n\n{problem.retrieved}") if problem.retrieved else problem


def _retrieved_first(problem: Problem) -> Problem:
    """CrossCodeEval writes the newline even where nothing was retrieved."""
    return replace(problem, prompt=f"{problem.retrieved}\n{problem.prompt}", retrieved="")


def _any_retrieved_first(problem: Problem) -> Problem:
    return _retrieved_first(problem) if problem.retrieved else problem


def _retrieved_last(problem: Problem) -> Problem:
    return replace(problem, suffix=problem.suffix + problem.retrieved, retrieved="")


def _fragments_first(problem: Problem) -> Problem:
    """RepoEval's text has the best last."""
    if problem.files:
        lines = [_HEADING, _RULE]
        for file in problem.files:
            lines += [_SOURCE, file.path, _RULE, *file.text.splitlines(), _RULE]
        problem = replace(problem, files=(), retrieved=_commented(problem, lines) + problem.retrieved)
    return _any_retrieved_first(problem)


def with_line_end(problem: Problem) -> Problem:
    """RepoEval's records leave out the newline before the middle. Its script adds it, and any other protocol must."""
    return replace(problem, prompt=problem.prompt + "\n") if problem.protocol == "repoeval" else problem


def with_newlines_round_middle(problem: Problem) -> Problem:
    """Under SantaCoder's protocol a FIM model writes them. A chat model or a loss would see two lines joined."""
    return _on_own_lines(problem) if problem.protocol == "santacoder" else problem


def repository_of(problem: Problem) -> dict[str, Any]:
    """Without other files it is the plain prompt, as in `fim pairs`."""
    if not problem.files:
        return {}
    return {"path": problem.path or None, "repo": problem.repo or None, "files": problem.files}


def files_before_prefix(problem: Problem) -> str:
    """The prefix, with no preset to lay out the files: each follows a comment with its path."""
    if not problem.files:
        return problem.prompt
    others = "".join(_commented(problem, [file.path]) + _ended(file.text) for file in problem.files)
    return others + _commented(problem, [problem.path] if problem.path else []) + problem.prompt


PLAIN = Layout(_unchanged, _any_retrieved_first, leaves_files=True)
OWN_LINES = Layout(_on_own_lines, _any_retrieved_first, leaves_files=True)
CROSS_CODE_EVAL = Layout(_files_as_retrieved, _retrieved_first)
AFTER_SUFFIX = Layout(_set_apart, _retrieved_last)
REPO_EVAL = Layout(_unchanged, _fragments_first)


# --- The prompt that is the prefix alone, for a model that need have no sentinels.

LEFT_TO_RIGHT = "prefix"  # as --order spells it

# A preset must have a layout. This one has the prefix first, and its sentinels are never part of a prompt.
_STAND_INS: dict[str, Any] = {"psm": "incoder", "spm": None, "suffix": "<|no suffix|>", "middle": "<|no middle|>"}


class _NoPreset(fim.Preset):
    """A completion then ends at the model's own end token, or at the one that nearly every tokenizer has."""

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
    """What `fim.Encoder` needs to encode such prompts: the tokenizer's own BOS, and the preset's ends."""
    return fim.Preset(preset.name, bos=bos, end=preset.end, stop=preset.stop_tokens, **_STAND_INS)


# --- How each protocol prompts. docs/generating.md has the same table, with its sources.

ORDERS = ("psm", "spm", LEFT_TO_RIGHT)
FUNCTION = "function"  # the kind of a problem whose middle is a function's body

_USUAL_MAX_TOKENS = 512


class Budget(NamedTuple):
    """A protocol's limits, in tokens. They leave out sentinels, and a part that has None is not cut."""

    total: int | None = None  # with the completion. The prefix has what the others' limits leave of it.
    suffix: int | None = None
    context: int | None = None  # the text from other files


class Prompting(NamedTuple):
    orders: tuple[str, ...] = ORDERS  # those that keep to the protocol
    layout: Layout = PLAIN
    max_tokens: int | None = None
    function_max_tokens: int | None = None
    budget: Budget | None = None
    cuts_within_lines: bool = False  # whether a prompt that is too long is cut at any token
    runs_on: bool = False  # whether its scoring cuts a completion, so that the model need not stop

    def usual_limit(self) -> int:
        return self.max_tokens or _USUAL_MAX_TOKENS

    def limit_for(self, problem: Problem) -> int:
        """The longest completion."""
        if problem.kind == FUNCTION and self.function_max_tokens:
            return self.function_max_tokens
        return self.usual_limit()


PROMPTING: dict[str, Prompting] = {
    "plain": Prompting(),
    "santacoder": Prompting(orders=("psm",)),
    "santacoder-qwen": Prompting(
        orders=("psm",), max_tokens=64, budget=Budget(total=2048, suffix=512), cuts_within_lines=True, runs_on=True
    ),
    "cceval": Prompting(
        orders=(LEFT_TO_RIGHT,),
        layout=CROSS_CODE_EVAL,
        max_tokens=50,
        budget=Budget(total=16_284, context=12_800),  # its script keeps 100 of 16,384 spare
        cuts_within_lines=True,
        runs_on=True,
    ),
    "qwen-lines": Prompting(
        orders=("psm",),
        layout=AFTER_SUFFIX,
        max_tokens=50,
        function_max_tokens=256,
        budget=Budget(total=8192, suffix=2048, context=2048),
        cuts_within_lines=True,
        runs_on=True,
    ),
    "repoeval": Prompting(
        orders=(LEFT_TO_RIGHT,),
        layout=REPO_EVAL,
        max_tokens=100,
        function_max_tokens=500,
        budget=Budget(context=2000),  # its records' prefixes are already cut
        runs_on=True,
    ),
    "devbench": Prompting(orders=("psm", "spm"), layout=OWN_LINES),
    "safim-block": Prompting(max_tokens=128, runs_on=True),
    "safim-control": Prompting(max_tokens=128, runs_on=True),
    "safim-api": Prompting(max_tokens=128, runs_on=True),
}
