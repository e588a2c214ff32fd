"""Deciding whether a run heals its prompts, where the user has not said."""

import re
from collections.abc import Iterator, Sequence

from infilling_eval._generate.healing import ends_with_prefix
from infilling_eval._generate.left_to_right import LEFT_TO_RIGHT
from infilling_eval._generate.prompter import Prompter
from infilling_eval._generate.prompting import PROMPTING
from infilling_eval._generate.recipe import Recipe
from infilling_eval._generate.tokens import Tokens
from infilling_eval._records import Problem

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


def about_healing(recipe: Recipe) -> Iterator[str]:
    """Yields warnings about a --heal that the user gave."""
    if recipe.heal and not ends_with_prefix(recipe):
        cause = "the server builds the prompt" if recipe.send_suffix else "the prompt ends with a sentinel"
        yield f"--heal does nothing here, since {cause}. It is for prompts that end with the prefix. Leave it out."
    elif recipe.heal and _is_published_unhealed(recipe):
        yield f"With --heal, the score will not be comparable to those published by {recipe.protocol}. Leave it out."


def _is_published_unhealed(recipe: Recipe) -> bool:
    return PROMPTING[recipe.protocol].max_tokens is not None


def _token_spans(tokens: Tokens, before: str, after: str) -> bool:
    alone = tokens.of_if_kept(before)
    return tokens.of_if_kept(before + after)[: len(alone)] != alone
