"""Reading prompts on a CPU, where that is most of the work and a batch is no faster than its rows one by one.

A function's tasks, and a task's samples, often begin alike. What a prompt shares with the one before is not read again.
"""

import inspect
import itertools
from collections.abc import Sequence
from typing import Any

# In these, what is cached for a token depends on the tokens before it alone, and not on the prompt's length.
_MODEL_TYPES = ("gpt2", "llama", "qwen2", "qwen3")
_FIXED_ROTATIONS = ("default", "linear", "llama3")


def can_prefill(model: Any) -> bool:
    """Earlier releases of transformers have another cache, and read every prompt whole."""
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
    def __init__(self, model: Any) -> None:
        import transformers

        self._model = model
        self._cache = transformers.DynamicCache()
        self._ids: list[int] = []  # those in the cache

    def cache_for(self, prompts: Sequence[list[int]]) -> Any:
        """A batch's cache, padded on the left. It lacks each prompt's last token, which `generate` needs to read."""
        import transformers

        rows = [self._read(ids[:-1]) for ids in prompts]
        batch = transformers.DynamicCache()
        for number, states in enumerate(zip(*rows, strict=True)):
            keys, values = zip(*states, strict=True)
            batch.update(_stacked(keys), _stacked(values), number)
        return batch

    def _read(self, ids: list[int]) -> list[tuple[Any, Any]]:
        """Each layer's keys and values."""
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
    """Each has the shape (1, heads, tokens, size)."""
    import torch

    width = max(row.shape[2] for row in rows)
    return torch.cat([torch.nn.functional.pad(row, (0, 0, width - row.shape[2], 0)) for row in rows])
