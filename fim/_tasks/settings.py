"""The settings of `fim pairs`, as a benchmark takes them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from fim._core.mix import Mix, without
from fim._corpus.pair_settings import PairSettings
from fim._pairs.options import DEFAULT_MIX


@dataclass(frozen=True, kw_only=True)
class TaskSettings(PairSettings):
    """Of its transform only the seed is used, since tasks are independent of any preset."""

    # A model that says nothing would be right at every empty middle.
    default_mix: ClassVar[Mix] = without(DEFAULT_MIX, "empty")
    default_max_tokens: ClassVar[int] = 2048
    default_problem_sets: ClassVar[tuple[str, ...]] = ()

    @property
    def is_grouped(self) -> bool:
        """Every file must have a path that a prompt can hold, so that --context does not change the tasks."""
        return True

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Tasks suit any model, so they need no tokenizer, and one that is named picks no preset."""
        return cls._as_given({**options, "preset": "openai"})
