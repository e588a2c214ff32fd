"""Decoding a transformers batch: what each row may write next, where it ends, its sampling, and a shared prefill."""

import inspect
import itertools
from collections.abc import Collection, Sequence
from typing import Any

from infilling_eval._generate.config import GenerationConfig, Job
from infilling_eval._generate.healing import Healer, TokenIds
from infilling_eval._generate.stopping import Stops
from infilling_eval._generate.tokens import Tokens


class Row:
    """One completion as it is written. Tokens that only write `held` again do not count against `max_tokens`."""

    def __init__(
        self, tokens: Tokens, held: TokenIds, max_tokens: int, stop_ids: Collection[int], stops: Stops
    ) -> None:
        self.held = held
        self.ids: list[int] = []  # without the EOS token
        self.used = 0  # with it
        self.finish_reason: str | None = None
        self._pieces = tokens.pieces
        self._left = max_tokens
        self._stop_ids = stop_ids
        self._stops = stops
        self._written = bytearray()
        self._cursor = sum(len(self._pieces[token_id]) for token_id in held)

    @property
    def completion(self) -> bytearray:
        """The tokens' own bytes after the cursor, so that no space is added or cleaned away."""
        return self._written[self._cursor :]

    @property
    def is_restored(self) -> bool:
        return len(self._written) >= self._cursor

    def add(self, token_id: int) -> None:
        self.used += 1
        if token_id in self._stop_ids or token_id >= len(self._pieces):  # an embedding can have spare rows
            self.finish_reason = "stop"
            return
        was_restored = self.is_restored
        self.ids.append(token_id)
        self._written += self._pieces[token_id]
        if was_restored or len(self._written) > self._cursor:
            self._left -= 1
        if self._stops.texts and self._stops.have_ended(self.completion.decode(errors="ignore")):
            self.finish_reason = "stop"
        elif self._left == 0:
            self.finish_reason = "length"


class Batch:
    """Follows `model.generate`, and passes each new token to its row. `width` is that of the padded prompts."""

    def __init__(self, rows: Sequence[Row], width: int, healer: Healer | None) -> None:
        self._rows = rows
        self._seen = width
        self._healer = healer

    def constrain(self, input_ids: Any, scores: Any) -> Any:
        """A logits processor. A row that has not reached its cursor keeps only the tokens that lead there."""
        import torch

        self.read(input_ids)
        for position, row in enumerate(self._rows):
            if self._healer and not row.is_restored:
                allowed = torch.tensor(self._healer.allowed(row.held, tuple(row.ids)), device=scores.device)
                allowed = allowed[allowed < scores.shape[1]]
                kept = scores[position, allowed]
                scores[position] = -torch.inf
                scores[position, allowed] = kept
        return scores

    def have_ended(self, input_ids: Any, scores: Any, **_: Any) -> Any:
        """A stopping criterion."""
        import torch

        self.read(input_ids)
        return torch.tensor([row.finish_reason is not None for row in self._rows], device=input_ids.device)

    def read(self, input_ids: Any) -> None:
        for row, new_ids in zip(self._rows, input_ids[:, self._seen :].tolist(), strict=True):
            for token_id in new_ids:
                if row.finish_reason is None:
                    row.add(token_id)
        self._seen = input_ids.shape[1]


class Sampler:
    """A logits processor in which each row draws from its own seed.

    It leaves each row only the token that it drew, for greedy decoding to take.
    """

    def __init__(self, config: GenerationConfig, jobs: Sequence[Job], device: Any) -> None:
        import torch
        import transformers

        self._temperature = config.temperature
        self._nucleus = transformers.TopPLogitsWarper(config.top_p) if config.top_p < 1 else None
        self._generators = [torch.Generator(device).manual_seed(config.seed_for(job)) for job in jobs]

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        import torch

        scores = scores / self._temperature
        if self._nucleus:
            scores = self._nucleus(input_ids, scores)
        rows = zip(scores.softmax(dim=-1), self._generators, strict=True)
        drawn = torch.stack(
            [torch.multinomial(probabilities, 1, generator=generator) for probabilities, generator in rows]
        )
        return torch.full_like(scores, -torch.inf).scatter(1, drawn, 0.0)


# In these, what is cached for a token depends on the tokens before it alone, and not on the prompt's length.
_MODEL_TYPES = ("gpt2", "llama", "qwen2", "qwen3")
_FIXED_ROTATIONS = ("default", "linear", "llama3")


def can_prefill(model: Any) -> bool:
    """Returns whether `Prefill` suits the model. Earlier releases of transformers have another cache."""
    if model.device.type != "cpu" or model.dtype.itemsize < 4:  # in 16 bits, rounding would often change a token
        return False
    if model.config.model_type not in _MODEL_TYPES or not type(model).__module__.startswith("transformers.models."):
        return False
    rotation = getattr(model.config, "rope_parameters", None) or {"rope_type": "default"}
    layer_types = getattr(model.config, "layer_types", None) or []
    return (
        "cache" in inspect.signature(model.forward).parameters
        and rotation.get("rope_type") in _FIXED_ROTATIONS
        and all(kind == "full_attention" for kind in layer_types)
    )


def begin_alike(prompts: Sequence[list[int]]) -> bool:
    """Whether so much is shared that it is worth the padding of batches that are not sorted by length."""
    shared = sum(itertools.starmap(_shared_size, itertools.pairwise(sorted(prompts))))
    return shared > sum(map(len, prompts)) / 3


class Prefill:
    """Reads prompts one by one, reusing the KV cache for the start that each shares with the one before.

    On a CPU, reading prompts is most of the work, and a batch is no faster than its rows. A function's tasks, and a
    task's samples, often begin alike.
    """

    def __init__(self, model: Any) -> None:
        import transformers

        self._model = model
        self._cache = transformers.DynamicCache()
        self._ids: list[int] = []  # those in the cache

    def cache_for(self, prompts: Sequence[list[int]]) -> Any:
        """Returns a batch's cache, padded on the left. It lacks each prompt's last token, which `generate` reads."""
        import transformers

        rows = [self._read(ids[:-1]) for ids in prompts]
        batch = transformers.DynamicCache()
        for layer_index, states in enumerate(zip(*rows, strict=True)):
            keys, values = zip(*states, strict=True)
            batch.update(_stacked(keys), _stacked(values), layer_index)
        return batch

    def _read(self, ids: list[int]) -> list[tuple[Any, Any]]:
        """Returns each layer's keys and values for these token ids."""
        import torch

        shared = _shared_size(ids, self._ids)
        if shared < len(self._ids):
            self._cache.crop(shared - len(self._ids))
        if shared < len(ids):
            self._model(torch.tensor([ids[shared:]]), cache=self._cache, use_cache=True, logits_to_keep=1)
        self._ids = ids
        return [(layer.keys, layer.values) for layer in self._cache.layers]


def _shared_size(first: list[int], second: list[int]) -> int:
    size = 0
    while size < min(len(first), len(second)) and first[size] == second[size]:
        size += 1
    return size


def _stacked(rows: Sequence[Any]) -> Any:
    """Pads tensors of shape (1, heads, tokens, size) on the left, and joins them into a batch."""
    import torch

    width = max(row.shape[2] for row in rows)
    return torch.cat([torch.nn.functional.pad(row, (0, 0, width - row.shape[2], 0)) for row in rows])
