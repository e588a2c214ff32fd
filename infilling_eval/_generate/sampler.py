"""Sampling for transformers in which each row of a batch draws from its own seed."""

from collections.abc import Sequence
from typing import Any

from infilling_eval._generate.recipe import Job, Recipe


class Sampler:
    """A logits processor. It leaves each row only the token that it drew, for greedy decoding to take."""

    def __init__(self, recipe: Recipe, jobs: Sequence[Job], device: Any) -> None:
        import torch
        import transformers

        self._temperature = recipe.temperature
        self._nucleus = transformers.TopPLogitsWarper(recipe.top_p) if recipe.top_p < 1 else None
        self._generators = [torch.Generator(device).manual_seed(recipe.seed_for(job)) for job in jobs]

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        import torch

        scores = scores / self._temperature
        if self._nucleus:
            scores = self._nucleus(input_ids, scores)
        rows = zip(scores.softmax(dim=-1), self._generators, strict=True)
        drawn = torch.stack([torch.multinomial(chances, 1, generator=generator) for chances, generator in rows])
        return torch.full_like(scores, -torch.inf).scatter(1, drawn, 0.0)
