"""Batches from rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from fim._base.errors import FimError, brief
from fim._base.values import choose
from fim._packing.encoder import Encoder

_IGNORED = -100  # the label that PyTorch's losses pass over


class Collator:
    """Makes batches of `input_ids`, `labels` and `attention_mask`. Labels are not shifted; the model does that.

    Args:
        encoder: The one that made the rows.
        loss: "all", or "middle" to train an example on its middle and its end alone. Plain text is still
            trained in full. "middle" needs `PackedDataset`'s rows.
        position_ids: Add positions that restart after each end token.
    """

    def __init__(self, encoder: Encoder, *, loss: str = "all", position_ids: bool = False) -> None:
        if not isinstance(encoder, Encoder):
            raise FimError(f"encoder is {brief(encoder)}; give the fim.Encoder that made the rows.")
        self._pad = encoder.special_ids["pad"]
        self._end = encoder.special_ids["end"]
        self._middle_only = choose("loss", loss, ("all", "middle")) == "middle"
        self._position_ids = position_ids

    def __call__(self, rows: Sequence[Any]) -> dict[str, torch.Tensor]:
        """One batch, padded to its longest row.

        Args:
            rows: `PackedDataset`'s rows, records with `input_ids` such as `fim transform` writes, or bare ids.
        """
        items = [row if isinstance(row, Mapping) else {"input_ids": row} for row in rows]
        width = max(len(item["input_ids"]) for item in items)
        ids = torch.full((len(items), width), self._pad)
        attention_mask = torch.zeros_like(ids)
        labels = torch.full_like(ids, _IGNORED)
        for index, item in enumerate(items):
            row = torch.as_tensor(item["input_ids"]).long()
            used = torch.as_tensor(item["attention_mask"]).bool() if "attention_mask" in item else self._unpadded(row)
            trained = used & ~_context_mask(item) if self._middle_only else used
            ids[index, : len(row)] = row
            attention_mask[index, : len(row)] = used
            labels[index, : len(row)] = row.masked_fill(~trained, _IGNORED)
        is_all_padding = ~attention_mask.any(dim=1)
        attention_mask[is_all_padding, 0] = 1  # attention over nothing is not a number
        batch = {"input_ids": ids, "labels": labels, "attention_mask": attention_mask}
        if self._position_ids:
            batch["position_ids"] = self._positions(ids)
        return batch

    def _unpadded(self, row: torch.Tensor) -> torch.Tensor:
        """Padding follows an end token, so where the two are one id, the first of the last run is real."""
        others = (row != self._pad).nonzero()
        size = int(others[-1]) + 1 if len(others) else 0
        if self._pad == self._end:
            size += 1
        return torch.arange(len(row)) < size

    def _positions(self, ids: torch.Tensor) -> torch.Tensor:
        columns = torch.arange(ids.shape[1]).expand_as(ids)
        follows_an_end = (ids == self._end).roll(1, dims=1)
        document_starts = torch.where(follows_an_end, columns, 0).cummax(dim=1).values
        return columns - document_starts


def _context_mask(item: Mapping[str, Any]) -> torch.Tensor:
    if "context_mask" not in item:
        raise FimError(
            "loss='middle' needs PackedDataset's rows with their context_mask, since ids alone do not show where "
            "an SPM middle starts. With the transformers Trainer, set remove_unused_columns=False."
        )
    return torch.as_tensor(item["context_mask"])
