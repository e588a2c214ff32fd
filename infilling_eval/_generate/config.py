"""The settings that decide a model's completions."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

from fim import Preset
from fim._base.stored import identity_of
from infilling_eval._benchmarks.prompting import FUNCTION, LEFT_TO_RIGHT
from infilling_eval._records import Problem

_VERSION_1 = (
    "backend",
    "model",
    "preset",
    "order",
    "send_suffix",
    "tokenizer",
    "samples_per_task",
    "temperature",
    "top_p",
    "max_tokens",
    "seed",
)


class Job(NamedTuple):
    problem: Problem
    sample: int  # which of the task's samples, from 0


@dataclass(frozen=True)
class GenerationConfig:
    """A new field needs a default that behaves as before. Samples files from before it then still resume."""

    backend: str
    model: str
    preset: Preset
    order: str
    send_suffix: bool  # whether the server builds the prompt
    tokenizer: str | None
    samples_per_task: int
    temperature: float
    top_p: float
    max_tokens: int
    seed: int
    protocol: str = "plain"
    max_prompt_tokens: int | None = None  # None leaves the protocol's own limits, if it has any
    function_max_tokens: int | None = None  # in place of `max_tokens`, where the middle is a function's body
    stop: tuple[str, ...] = ()  # the user's own texts that end a completion
    heal: bool = False
    revision: str | None = None
    dtype: str | None = None
    chat_prompt: str | None = None  # the user's own template, as text
    loaded_model: bool = False  # whether the model was given as an object, and not by its name

    @property
    def prompt_kind(self) -> str | None:
        """What scoring needs to know of the samples: "chat", "prefix", or None for a FIM prompt."""
        if self.chat_prompt is not None:
            return "chat"
        return "prefix" if self.order == LEFT_TO_RIGHT else None

    def max_tokens_for(self, problem: Problem) -> int:
        if problem.kind == FUNCTION and self.function_max_tokens:
            return self.function_max_tokens
        return self.max_tokens

    def seed_for(self, job: Job) -> int:
        """Each sample has its own, or a seeded server would give a task's samples all alike."""
        text = f"{self.seed} {job.sample} {job.problem.task_id}"
        digest = hashlib.sha256(text.encode(errors="replace")).digest()
        return int.from_bytes(digest[:4]) >> 1  # 31 bits, which every server takes

    def identity(self) -> dict[str, Any]:
        """What must be the same for a samples file to be continued, as JSON values."""
        return identity_of(self, _VERSION_1) | {"preset": self.preset.name, "preset_definition": self.preset.to_dict()}
