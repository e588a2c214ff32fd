"""From a problem to its prompt, and from a model's text to the middle. Backends only carry what this makes."""

import re
from typing import Any, NamedTuple

import fim
from fim._base.errors import FimError, MissingTokens
from fim._base.text import as_text, bare
from infilling_eval._generate.recipe import Recipe
from infilling_eval._records import Problem


class Reply(NamedTuple):
    text: str
    finish_reason: str  # "stop", "length", or the server's own word


class Pieces(NamedTuple):
    prefix: str
    suffix: str


class Prompter:
    """`tokenizer` is anything that `fim.Encoder` takes. With one, prompts can be had as ids."""

    def __init__(self, recipe: Recipe, tokenizer: Any = None) -> None:
        self.recipe = recipe
        self.encoder = None if tokenizer is None else _encoder(recipe.preset, tokenizer)
        spellings = set()
        for token in recipe.preset.stop_tokens:
            spellings |= {token, as_text(token), bare(token)}
        self._any_stop_token = re.compile("|".join(map(re.escape, sorted(spellings))))

    def pieces(self, problem: Problem) -> Pieces:
        """What the model is shown. A server that builds the prompt itself is sent these."""
        return Pieces(problem.prompt, problem.suffix)

    def text(self, problem: Problem) -> str:
        prefix, suffix = self.pieces(problem)
        return self.recipe.preset.prompt(prefix, suffix, self.recipe.order)

    def ids(self, problem: Problem) -> list[int]:
        assert self.encoder, "ids need a tokenizer"
        prefix, suffix = self.pieces(problem)
        ids: list[int] = self.encoder.prompt(prefix, suffix, self.recipe.order).tolist()
        return ids

    def stops(self, limit: int | None = None) -> list[str]:
        """The texts that end a middle. The likeliest come first, for servers that take only a few."""
        return [as_text(token) for token in self.recipe.preset.stop_tokens[:limit]]

    def middle(self, reply: Reply) -> Reply:
        """The text up to the first of the preset's tokens. The space in ▁<EOT> belongs to the token."""
        stop = self._any_stop_token.search(reply.text)
        if stop:
            return Reply(reply.text[: stop.start()], "stop")
        return reply


def _encoder(preset: fim.Preset, tokenizer: Any) -> "fim.Encoder":
    try:
        return fim.Encoder(fim.Transform(preset), tokenizer)
    except MissingTokens as error:  # a trained model cannot take new tokens
        raise FimError(f"{error.diagnosis} Give the model's own format with --preset.") from None
