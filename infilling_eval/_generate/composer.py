"""What a model is shown of a problem: laid out as the protocol says, and shortened to the limit on a prompt."""

import bisect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from fim._base.errors import FimError
from infilling_eval._benchmarks.catalog import PROMPTING
from infilling_eval._benchmarks.crosscodeeval import AFTER_SUFFIX, CROSS_CODE_EVAL
from infilling_eval._benchmarks.prompting import (
    LEFT_TO_RIGHT,
    Budget,
    ContextLayout,
    Pieces,
    files_before_prefix,
    repository_of,
)
from infilling_eval._benchmarks.repoeval import with_line_end
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.tokens import Tokens
from infilling_eval._records import ContextFile, Problem

_SHARES = 4  # the suffix and the other files can each count on one
_BROKEN_CHARACTER = "\ufffd"
_SEAMS = 2  # tokens that a piece may save by merging with what is beside it

_UNSEEN_TOKENS = 2  # without a tokenizer: its BOS and its implicit space


class Composer:
    """Lays out and shortens problems. Without `tokens` it counts bytes, since no token is shorter than a byte."""

    def __init__(self, config: GenerationConfig, tokens: Tokens | None) -> None:
        self._config = config
        self._prompting = PROMPTING[config.protocol]
        self._layout = _layout_of(config)
        self._is_exact = tokens is not None
        self._shortener = None
        if config.max_prompt_tokens or self._prompting.budget:
            self._shortener = _Shortener(
                tokens or Tokens(config, "bytes"), self._size, self._prompting.cuts_within_lines
            )
        self._shortened: dict[str, Problem | None] = {}  # by task id; None where the prompt fits

    def pieces(self, problem: Problem) -> Pieces:
        shortened = self._fitted(problem) if self.is_shortened(problem) else None
        return self._arranged(shortened or self._prepared(problem))

    def is_shortened(self, problem: Problem) -> bool:
        """Returns whether the prompt is cut. A cut by bytes keeps too little, so only the user's limit gets one."""
        return (self._is_exact or self._config.max_prompt_tokens is not None) and self.may_be_too_long(problem)

    def may_be_too_long(self, problem: Problem) -> bool:
        return self._fitted(problem) is not None

    def _fitted(self, problem: Problem) -> Problem | None:
        """Returns the shortened problem, or None where its prompt fits as it is."""
        if self._shortener and problem.task_id not in self._shortened:
            whole = self._prepared(problem)
            if self._config.max_prompt_tokens:
                fitted = self._shortener.to_size(whole, self._config.max_prompt_tokens)
            else:
                assert self._prompting.budget
                fitted = self._shortener.to_budget(whole, self._prompting.budget, self._prompting.limit_for(problem))
            self._shortened[problem.task_id] = None if fitted == whole else fitted
        return self._shortened.get(problem.task_id)

    def _prepared(self, problem: Problem) -> Problem:
        problem = self._layout.prepare(with_line_end(problem))
        return replace(problem, suffix="") if self._config.order == LEFT_TO_RIGHT else problem

    def _arranged(self, problem: Problem) -> Pieces:
        problem = self._layout.arrange(problem)
        if self._config.order == LEFT_TO_RIGHT:
            # Neither a model nor a server goes on from nothing.
            return Pieces(files_before_prefix(problem) or "\n", "", {})
        return Pieces(problem.prompt, problem.suffix, repository_of(problem))

    def _size(self, problem: Problem) -> int:
        assert self._shortener
        pieces = self._arranged(problem)
        if self._config.send_suffix:  # as some servers are sent it
            pieces = pieces._replace(suffix=pieces.suffix or "\n")
        return len(self._shortener.tokens.prompt(pieces)) + (0 if self._is_exact else _UNSEEN_TOKENS)


def _layout_of(config: GenerationConfig) -> ContextLayout:
    layout = PROMPTING[config.protocol].layout
    if layout is AFTER_SUFFIX and config.order == LEFT_TO_RIGHT:  # other files must not go with the suffix
        return CROSS_CODE_EVAL
    return layout


class _Shortener(NamedTuple):
    """Makes a prompt fit: the prefix loses its start, the suffix its end, and other files the least relevant first.

    A problem that fits comes back equal to itself.
    """

    tokens: Tokens
    size: Callable[[Problem], int]  # of its whole prompt
    cuts_within_lines: bool

    def to_budget(self, problem: Problem, budget: Budget, max_tokens: int) -> Problem:
        """Cuts as a protocol's own script does: each part has its limit, and takes no room from another."""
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
        """Cuts the whole prompt to `limit`. What one part leaves goes to the others, and to the prefix first."""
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
        """Returns the problem with as much of `text` in `field` as fits.

        Only the first try encodes the whole text, and each later one takes off what the last had too much.
        """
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
        """Returns the problem with the files that fit, from the last, which is the best. One may lose its end."""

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
        """Prefers whole lines, unless the protocol cuts anywhere or no code would be left."""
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
    """Splits a file into lines. An empty file has one, for its path."""
    return text.splitlines(keepends=True) or [""]
