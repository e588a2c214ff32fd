"""Everything that decides a model's completions: the prompt, the sampling and the stops."""

import dataclasses
import hashlib
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from fim._base.errors import FimError, MissingTokens
from fim._core.preset import SPACE_MARK, Preset, as_text
from fim._core.transform import Transform
from fim._tokens.encoder import Encoder
from infilling_eval._records import Problem


class Job(NamedTuple):
    problem: Problem
    sample: int


class Reply(NamedTuple):
    text: str
    finish_reason: str  # "stop", "length", or the server's own word


class Failed(Exception):
    """One request gave no completion. Others may still."""

    def __init__(self, message: str, *, is_refusal: bool = False) -> None:
        super().__init__(message)
        self.is_refusal = is_refusal  # the server works, and will not take this request


@dataclass(frozen=True)
class Recipe:
    backend: str
    model: str
    preset: Preset
    order: str
    send_suffix: bool
    tokenizer: str | None
    samples_per_task: int
    temperature: float
    top_p: float
    max_tokens: int
    seed: int

    def prompt(self, problem: Problem) -> str:
        return self.preset.prompt(problem.prompt, problem.suffix, self.order)

    def encoder(self, tokenizer: Any) -> Encoder:
        try:
            return Encoder(Transform(self.preset), tokenizer)
        except MissingTokens as error:  # a trained model cannot take new tokens
            raise FimError(f"{error.diagnosis} Give the model's own format with --preset.") from None

    def seed_for(self, job: Job) -> int:
        """Each sample has its own, or a seeded server would give a task's samples all alike."""
        text = f"{self.seed} {job.sample} {job.problem.task_id}"
        return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:4]) >> 1

    def stops(self, limit: int | None = None) -> list[str]:
        """The likeliest first, for servers that take only a few."""
        return [as_text(token) for token in self.preset._controls[:limit]]

    def cut(self, reply: Reply) -> Reply:
        """The text up to the first of the preset's tokens. The space in ▁<EOT> belongs to the token."""
        forms = {f for t in self.preset._controls for f in (t, as_text(t), t.removeprefix(SPACE_MARK))}
        found = re.search("|".join(map(re.escape, sorted(forms))), reply.text)
        return Reply(reply.text[: found.start()], "stop") if found else reply

    def to_json(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        return values | {"preset": self.preset.name, "preset_definition": values["preset"]}
