"""The message that asks a chat model for a middle. docs/chat.md has the default, and the placeholders."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fim._base.errors import FimError
from infilling_eval._generate.composer import Composer
from infilling_eval._generate.layouts import Pieces, with_newlines_round_middle
from infilling_eval._generate.left_to_right import LEFT_TO_RIGHT
from infilling_eval._generate.prompter import Prompter
from infilling_eval._generate.recipe import Recipe
from infilling_eval._generate.reply import Reply
from infilling_eval._generate.tokens import Tokens
from infilling_eval._records import Problem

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

    def __init__(self, recipe: Recipe, tokenizer: Any = None) -> None:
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
    def __init__(self, recipe: Recipe, tokens: Tokens | None) -> None:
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


def _message(recipe: Recipe, problem: Problem, pieces: Pieces) -> str:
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
