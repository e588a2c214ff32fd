"""From a problem to its prompt, and from a model's text to the middle. Backends only carry what this makes."""

import contextlib
import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import fim
from fim._base.errors import FimError, MissingTokens
from infilling_eval._generate.ends import Ends
from infilling_eval._generate.recipe import Recipe
from infilling_eval._generate.reply import Reply
from infilling_eval._records import Problem


class Pieces(NamedTuple):
    prefix: str
    suffix: str


class Prompter:
    """`tokenizer` is anything that `fim.Encoder` takes. With one, prompts can be had as ids."""

    def __init__(self, recipe: Recipe, tokenizer: Any = None) -> None:
        self.recipe = recipe
        self.tokenizer = tokenizer
        self.encoder = None if tokenizer is None else _encoder(recipe.preset, tokenizer)
        self.ends = Ends(recipe.preset)

    def pieces(self, problem: Problem) -> Pieces:
        """What the model is shown. A server that builds the prompt itself is sent these."""
        return Pieces(problem.prompt, problem.suffix)

    def text(self, problem: Problem) -> str:
        prefix, suffix = self.pieces(problem)
        return self.recipe.preset.prompt(prefix, suffix, self.recipe.order, **_repository_of(problem))

    def ids(self, problem: Problem) -> list[int]:
        assert self.encoder, "ids need a tokenizer"
        prefix, suffix = self.pieces(problem)
        ids: list[int] = self.encoder.prompt(prefix, suffix, self.recipe.order, **_repository_of(problem)).tolist()
        return ids

    def stops(self, problem: Problem, limit: int | None = None) -> list[str]:
        """The texts that end a middle. The likeliest come first, for servers that take only a few."""
        return self.ends.stop_strings(problem)[:limit]

    def without_echo(self, problem: Problem, text: str) -> str:
        """A server's text less the prompt. Only the whole prompt, with its sentinels, is surely not the model's."""
        prompt = self.text(problem).lstrip(" ")
        opening = text.lstrip(" ").removeprefix(self.recipe.preset.bos or "").lstrip(" ")
        if opening.startswith(prompt):
            return opening.removeprefix(prompt)
        return text

    def middle(self, problem: Problem, reply: Reply) -> Reply:
        return self.ends.cut(problem, reply)

    def tokenizer_digest(self, problems: Iterable[Problem]) -> str:
        """A hash of what the tokenizer does in a run, whatever its name and however its files are written."""
        assert self.encoder, "a digest needs a tokenizer"
        digest = hashlib.sha256(self.encoder.decode(range(self.encoder.vocab_size)).encode())
        digest.update(str(self.encoder.stop_ids).encode())
        for problem in problems:
            with contextlib.suppress(FimError):  # it is raised again if the run comes to that task
                digest.update(str(self.ids(problem)).encode())
        return digest.hexdigest()


def _repository_of(problem: Problem) -> dict[str, Any]:
    """A prompt's keywords. Without other files it is the plain prompt, as in `fim pairs`."""
    if not problem.files:
        return {}
    return {"path": problem.path or None, "repo": problem.repo or None, "files": problem.files}


def _encoder(preset: fim.Preset, tokenizer: Any) -> "fim.Encoder":
    try:
        return fim.Encoder(fim.Transform(preset), tokenizer)
    except MissingTokens as error:  # a trained model cannot take new tokens
        raise FimError(f"{error.diagnosis} Give the model's own format with --preset.") from None
