"""From a problem to its prompt, and from a model's text to the middle. Backends only carry what this makes."""

import bisect
import contextlib
import hashlib
import itertools
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from fim._base.errors import FimError
from infilling_eval._benchmarks.prompting import (
    AFTER_SUFFIX,
    CROSS_CODE_EVAL,
    LEFT_TO_RIGHT,
    PROMPTING,
    Budget,
    Layout,
    Pieces,
    files_before_prefix,
    repository_of,
    with_line_end,
    with_newlines_round_middle,
)
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.healing import Healer, Held, ends_with_prefix, guess_held
from infilling_eval._generate.stopping import Ends, Reply, Stops, may_begin_in
from infilling_eval._generate.tokens import Tokens
from infilling_eval._records import ContextFile, Problem

# --- Making a prompt fit. The prefix loses its start, the suffix its end, and other files the least relevant first.

_SHARES = 4  # the suffix and the other files can each count on one
_BROKEN_CHARACTER = "\ufffd"
_SEAMS = 2  # tokens that a piece may save by merging with what is beside it


class Shortener(NamedTuple):
    """Each method gives a problem that equals its argument, where that fits."""

    tokens: Tokens
    size: Callable[[Problem], int]  # of its whole prompt
    cuts_within_lines: bool

    def to_budget(self, problem: Problem, budget: Budget, max_tokens: int) -> Problem:
        """As a protocol's own script does it: each part has its limit, and takes no room from another."""
        if budget.total is not None:
            context_limit = budget.context if problem.retrieved or problem.files else None
            prefix_limit = budget.total - max_tokens - (budget.suffix or 0) - (context_limit or 0)
            problem = replace(problem, prompt=self._end_of(problem.prompt, prefix_limit))
        if budget.suffix is not None:
            problem = replace(problem, suffix=self._start_of(problem.suffix, budget.suffix))
        if budget.context is not None:
            problem = replace(problem, retrieved=self._start_of(problem.retrieved, budget.context))
        if budget.context is not None and problem.files:
            frame = _emptied(problem)
            with_context = replace(frame, retrieved=problem.retrieved)
            files = self._with_files(with_context, problem.files, self.size(frame) + budget.context).files
            problem = replace(problem, files=files)
        return problem

    def to_size(self, problem: Problem, limit: int) -> Problem:
        """For the whole prompt. What one part leaves goes to the others, and to the prefix first."""
        if self.size(problem) <= limit:
            return problem
        kept = _emptied(problem)
        frame_size = self.size(kept)
        if frame_size >= limit:
            raise FimError(
                f"--max-prompt-tokens is {limit}, which leaves task {problem.task_id!r} no room for its code: an "
                f"empty prompt has {frame_size} tokens. Give more."
            )
        share = (limit - frame_size) // _SHARES
        suffix_size = len(self.tokens.of(problem.suffix))
        context_size = self.size(replace(problem, prompt="", suffix="")) - frame_size
        reserved = min(suffix_size, share) + min(context_size, share)
        kept = self._with_text(kept, "prompt", problem.prompt, limit - reserved)

        context_limit = limit - min(suffix_size, (limit - self.size(kept)) // 2)
        kept = self._with_text(kept, "retrieved", problem.retrieved, context_limit)
        if kept.retrieved == problem.retrieved:
            kept = self._with_files(kept, problem.files, context_limit)
        return self._with_text(kept, "suffix", problem.suffix, limit)

    def _with_text(self, problem: Problem, field: str, text: str, limit: int) -> Problem:
        """Only the first try encodes the whole text, and each later one takes off what the last had too much."""
        cut = self._end_of if field == "prompt" else self._start_of
        room = limit - self.size(problem) + _SEAMS
        while text := cut(text, room):
            changes: dict[str, Any] = {field: text}
            fuller = replace(problem, **changes)
            excess = self.size(fuller) - limit
            if excess <= 0:
                return fuller
            room = min(room, len(self.tokens.of(text))) - excess
        return problem

    def _with_files(self, problem: Problem, files: tuple[ContextFile, ...], limit: int) -> Problem:
        """The last file is the best. Of the one that fits only in part, the first lines stay."""

        def with_lines(count: int) -> Problem:
            return replace(problem, files=_best_lines(files, count))

        counts = range(1, sum(len(_lines(file.text)) for file in files) + 1)
        if not files or self.size(with_lines(len(counts))) <= limit:
            return with_lines(len(counts))
        return with_lines(bisect.bisect(counts, False, key=lambda count: self.size(with_lines(count)) > limit))

    def _start_of(self, text: str, room: int) -> str:
        ids = self.tokens.of(text)
        if len(ids) <= room:
            return text
        kept = self.tokens.decode(ids[: max(room, 0)]).rstrip(_BROKEN_CHARACTER)
        return self._chosen(kept, whole_lines=kept[: kept.rfind("\n") + 1])

    def _end_of(self, text: str, room: int) -> str:
        ids = self.tokens.of(text)
        if len(ids) <= room:
            return text
        start = len(ids) - max(room, 0)
        kept = self.tokens.decode(ids[start:]).lstrip(_BROKEN_CHARACTER)
        if self.tokens.decode([ids[start - 1]]).endswith("\n"):
            return kept
        return self._chosen(kept, whole_lines=kept.partition("\n")[2])

    def _chosen(self, kept: str, whole_lines: str) -> str:
        """A part of a line is better than no code at all."""
        return kept if self.cuts_within_lines or not whole_lines.strip() else whole_lines


def _emptied(problem: Problem) -> Problem:
    return replace(problem, prompt="", suffix="", files=(), retrieved="")


def _best_lines(files: tuple[ContextFile, ...], count: int) -> tuple[ContextFile, ...]:
    kept = []
    for file in reversed(files):
        if count <= 0:
            break
        lines = _lines(file.text)
        kept.append(ContextFile(file.path, "".join(lines[:count])))
        count -= len(lines)
    return tuple(reversed(kept))


def _lines(text: str) -> list[str]:
    """An empty file has one, for its path."""
    return text.splitlines(keepends=True) or [""]


# --- What the model is shown of a problem: laid out as the protocol says, and within the limit on a prompt.

_UNSEEN_TOKENS = 2  # without a tokenizer: its BOS and its implicit space


class Composer:
    """Without `tokens`, a limit is held against bytes, since no token is shorter than a byte."""

    def __init__(self, recipe: GenerationConfig, tokens: Tokens | None) -> None:
        self._recipe = recipe
        self._prompting = PROMPTING[recipe.protocol]
        self._layout = _layout_of(recipe)
        self._is_exact = tokens is not None
        self._shortener = None
        if recipe.max_prompt_tokens or self._prompting.budget:
            self._shortener = Shortener(
                tokens or Tokens(recipe, "bytes"), self._size, self._prompting.cuts_within_lines
            )
        self._shortened: dict[str, Problem | None] = {}  # by task id; None where the prompt fits

    def pieces(self, problem: Problem) -> Pieces:
        shortened = self._fitted(problem) if self.is_shortened(problem) else None
        return self._arranged(shortened or self._prepared(problem))

    def is_shortened(self, problem: Problem) -> bool:
        """Only the user's own limit is worth a cut by bytes, which keeps far less than it must."""
        return (self._is_exact or self._recipe.max_prompt_tokens is not None) and self.may_be_too_long(problem)

    def may_be_too_long(self, problem: Problem) -> bool:
        return self._fitted(problem) is not None

    def _fitted(self, problem: Problem) -> Problem | None:
        if self._shortener and problem.task_id not in self._shortened:
            whole = self._prepared(problem)
            if self._recipe.max_prompt_tokens:
                fitted = self._shortener.to_size(whole, self._recipe.max_prompt_tokens)
            else:
                assert self._prompting.budget
                fitted = self._shortener.to_budget(whole, self._prompting.budget, self._prompting.limit_for(problem))
            self._shortened[problem.task_id] = None if fitted == whole else fitted
        return self._shortened.get(problem.task_id)

    def _prepared(self, problem: Problem) -> Problem:
        problem = self._layout.prepare(with_line_end(problem))
        return replace(problem, suffix="") if self._recipe.order == LEFT_TO_RIGHT else problem

    def _arranged(self, problem: Problem) -> Pieces:
        problem = self._layout.arrange(problem)
        if self._recipe.order == LEFT_TO_RIGHT:
            # Neither a model nor a server goes on from nothing.
            return Pieces(files_before_prefix(problem) or "\n", "", {})
        return Pieces(problem.prompt, problem.suffix, repository_of(problem))

    def _size(self, problem: Problem) -> int:
        assert self._shortener
        pieces = self._arranged(problem)
        if self._recipe.send_suffix:  # as some servers are sent it
            pieces = pieces._replace(suffix=pieces.suffix or "\n")
        return len(self._shortener.tokens.prompt(pieces)) + (0 if self._is_exact else _UNSEEN_TOKENS)


def _layout_of(recipe: GenerationConfig) -> Layout:
    layout = PROMPTING[recipe.protocol].layout
    if layout is AFTER_SUFFIX and recipe.order == LEFT_TO_RIGHT:  # other files must not go with the suffix
        return CROSS_CODE_EVAL
    return layout


# --- From a problem to its prompt, and from a model's text to the middle. Backends only carry what this makes.


class Prompter:
    """`tokenizer` is anything that `fim.Encoder` takes. With one, prompts can be had as ids."""

    def __init__(self, recipe: GenerationConfig, tokenizer: Any = None) -> None:
        self.recipe = recipe
        self.tokenizer = tokenizer
        self.tokens = None if tokenizer is None else Tokens(recipe, tokenizer)
        self.composer = Composer(recipe, self.tokens)
        self.ends = Ends(recipe.preset)
        self.own_stops = Stops(recipe.stop)
        self.heals = recipe.heal and ends_with_prefix(recipe)

    def pieces(self, problem: Problem) -> Pieces:
        """What the model is shown. A server that builds the prompt itself is sent these."""
        return self.composer.pieces(problem)

    def text(self, problem: Problem) -> str:
        prefix, suffix, repository = self.pieces(problem)
        if self.recipe.order == LEFT_TO_RIGHT:
            return prefix
        return self.recipe.preset.prompt(prefix, suffix, self.recipe.order, **repository)

    def ids(self, problem: Problem) -> list[int]:
        assert self.tokens, "ids need a tokenizer"
        return self.tokens.prompt(self.pieces(problem))

    def held(self, problem: Problem) -> Held:
        """What healing keeps from a backend that answers in text. `pieces`, `text` and `ids` still have it."""
        if not self.heals:
            return Held()
        return self._healer.held(self.ids(problem)) if self.tokens else guess_held(self.pieces(problem).prefix)

    @cached_property
    def _healer(self) -> Healer:
        assert self.tokens
        return Healer(self.tokens)

    def stops(self, problem: Problem, limit: int | None = None, held: str = "") -> list[str]:
        """The texts that end a middle. The likeliest come first, for servers that take only a few.

        Those that a server could find in `held`, as the model writes it again, are left for `middle` to find.
        """
        own = self.own_stops.for_a_server(self.recipe.preset.stop_strings)
        stops = dict.fromkeys([*self.ends.stop_strings(problem), *own])
        return [stop for stop in stops if not may_begin_in(held, stop)][:limit]

    def without_echo(self, problem: Problem, text: str, held: str = "") -> str:
        """A server's text less the prompt. Only the whole prompt, with its sentinels, is surely not the model's."""
        if self.recipe.order == LEFT_TO_RIGHT:
            return text
        prompt = self.text(problem).removesuffix(held).lstrip(" ")
        opening = text.lstrip(" ").removeprefix(self.recipe.preset.bos or "").lstrip(" ")
        if opening.startswith(prompt):
            return opening.removeprefix(prompt)
        return text

    def middle(self, problem: Problem, reply: Reply) -> Reply:
        middle = self.ends.cut(problem, reply)
        stop = self.own_stops.first_in(middle.text)
        if stop is None:
            return middle
        # Read again, as if the backend had stopped there, so that what followed leaves no doubt behind.
        return self.ends.cut(problem, reply._replace(text=middle.text[:stop], finish_reason="stop"))

    def tokenizer_digest(self, problems: Iterable[Problem]) -> str:
        """A hash of what the tokenizer does in a run, whatever its name and however its files are written."""
        assert self.tokens, "a digest needs a tokenizer"
        digest = hashlib.sha256(self.tokens.decode(range(self.tokens.vocab_size)).encode())
        digest.update(str(self.tokens.stop_ids).encode())
        for problem in problems:
            with contextlib.suppress(FimError):  # it is raised again if the run comes to that task
                digest.update(str(self.ids(problem)).encode())
        return digest.hexdigest()


# --- The message that asks a chat model for a middle. docs/chat.md has the default, and the placeholders.

DEFAULT_PROMPT = """\
{files}Some {language} code is missing from this file, at {hole}.

{fence}{language}
{code}
{fence}

Reply with the text that replaces {hole}, in one code block, and nothing else.
It is inserted exactly as you write it, so keep its indentation, and repeat none of the code before or after it.
"""

_PLACEHOLDER = re.compile(r"\{(code|prefix|suffix|hole|language|path|files|fence)\}")
_DEVBENCH_HOLE = "#TODO: You Code Here"


class ChatPrompter(Prompter):
    """It has no sentinels, so nothing but the user's own stops ends a reply."""

    def __init__(self, recipe: GenerationConfig, tokenizer: Any = None) -> None:
        super().__init__(replace(recipe, order=LEFT_TO_RIGHT), tokenizer)  # which asks no sentinels of a tokenizer
        self.recipe = recipe
        self.composer = _ChatComposer(recipe, self.tokens)

    def text(self, problem: Problem) -> str:
        return _message(self.recipe, problem, self.pieces(problem))

    def ids(self, problem: Problem) -> list[int]:
        assert self.tokens, "ids need a tokenizer"
        return self.tokens.of(self.text(problem))

    def stops(self, problem: Problem, limit: int | None = None, held: str = "") -> list[str]:
        """None is sent, since a server would also stop at one within the model's reasoning."""
        return []

    def without_echo(self, problem: Problem, text: str, held: str = "") -> str:
        return text

    def middle(self, problem: Problem, reply: Reply) -> Reply:
        stop = self.own_stops.first_in(reply.text)
        return reply if stop is None else reply._replace(text=reply.text[:stop], finish_reason="stop")


class _ChatComposer(Composer):
    def __init__(self, recipe: GenerationConfig, tokens: Tokens | None) -> None:
        super().__init__(recipe, tokens)
        self._counter = tokens

    def _prepared(self, problem: Problem) -> Problem:
        return super()._prepared(with_newlines_round_middle(problem))

    def _size(self, problem: Problem) -> int:
        message = _message(self._recipe, problem, self._arranged(problem))
        return len(self._counter.of(message) if self._counter else message.encode(errors="replace"))


def check_template(prompter: Prompter, problems: Iterable[Problem]) -> None:
    """Refuses a template that would keep a part of some task from the model."""
    names = set(_PLACEHOLDER.findall(prompter.recipe.chat_prompt or ""))
    if "code" not in names and not {"prefix", "suffix"} <= names:
        raise FimError("--chat-prompt has no place for the code. Put {code} in it, or both {prefix} and {suffix}.")
    if "files" in names:
        return
    for problem in problems:
        if prompter.pieces(problem).repository:
            raise FimError(
                f"Task {problem.task_id!r} has `files`, and --chat-prompt has no place for them. Put {{files}} in it."
            )


def _message(recipe: GenerationConfig, problem: Problem, pieces: Pieces) -> str:
    assert recipe.chat_prompt is not None
    files = pieces.repository.get("files", ())
    shown = "\n".join([pieces.prefix, pieces.suffix, *(file.text for file in files)])
    hole = _unused(_DEVBENCH_HOLE + "{}" if recipe.protocol == "devbench" else "<FILL_HERE{}>", shown)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", shown))])
    values = {
        "code": pieces.prefix + hole + pieces.suffix,
        "prefix": pieces.prefix,
        "suffix": pieces.suffix,
        "hole": hole,
        "language": problem.language,
        "path": problem.path,
        "files": "".join(f"Another file, {file.path}:\n\n{fence}\n{file.text}\n{fence}\n\n" for file in files),
        "fence": fence,
    }
    return _PLACEHOLDER.sub(lambda found: values[found[1]], recipe.chat_prompt)


def _unused(pattern: str, code: str) -> str:
    """The marker, with a number if the code spells it."""
    markers = (pattern.format(f"_{number}" if number > 1 else "") for number in itertools.count(1))
    return next(marker for marker in markers if marker not in code)
