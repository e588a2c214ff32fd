"""Batches from rows, with the boundaries between documents where a model is to keep them apart."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch

from fim._base.errors import FimError, short_repr
from fim._base.validation import check_bool, choose
from fim._packing.encoder import Encoder

_IGNORED = -100  # the label that PyTorch's losses pass over
_STORED_MASKS = ("loss_mask", "completion_mask")


class _Padded(NamedTuple):
    """Rows that are padded to one width."""

    ids: torch.Tensor
    labels: torch.Tensor
    used: torch.Tensor  # false on padding


class _IsolatedBatch(dict[str, Any]):
    """A batch that refuses to be rebuilt with its documents' bounds cut short.

    accelerate's dispatcher slices every tensor as if it had an entry for each row, even in a single process, and
    puts the slices in a new batch of the same class. Flash attention would take the cut bounds without complaint.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        ids = self.get("input_ids")
        bounds = self.get("cu_seq_lens_q")
        if isinstance(ids, torch.Tensor) and isinstance(bounds, torch.Tensor) and len(bounds) <= len(ids):
            raise FimError(
                "A batch from Collator(isolate=True) or Collator(flatten=True) was sliced by rows, which cuts its "
                "cu_seq_lens_q short. accelerate does that to the batches of an iterable dataset. Give the Trainer "
                "accelerator_config={'dispatch_batches': False}, or give an Accelerator "
                "DataLoaderConfiguration(dispatch_batches=False)."
            )


class Collator:
    """Makes batches of `input_ids`, `labels` and `attention_mask`. Labels are not shifted; the model does that.

    With `position_ids`, `isolate` or `flatten`, a document's first token is not trained.

    Args:
        encoder: The one that made the rows.
        loss: "all", or "middle" to train an example on its middle and its end alone. Plain text is still
            trained in full. "middle" needs `PackedDataset`'s rows, pairs, or the rows of
            `fim transform --loss-mask`. Without it, a row's `loss_mask` or `completion_mask` is honoured, and
            any other row is trained in full.
        position_ids: Add positions that restart at each document. This alone does not keep documents apart.
        isolate: Keep documents from attending to each other in a transformers model. In place of
            `attention_mask`, the batch has `position_ids`, `use_cache=False`, and the documents' bounds as
            `cu_seq_lens_q`, `cu_seq_lens_k`, `max_length_q`, `max_length_k` and `seq_idx`.
        flatten: As `isolate`, but the batch is one row with no padding.
    """

    def __init__(
        self,
        encoder: Encoder,
        *,
        loss: str | None = None,
        position_ids: bool = False,
        isolate: bool = False,
        flatten: bool = False,
    ) -> None:
        if not isinstance(encoder, Encoder):
            raise FimError(f"encoder is {short_repr(encoder)}; give the fim.Encoder that made the rows.")
        self._pad = encoder.special_ids["pad"]
        self._eos = encoder.special_ids["end"]
        self._bos_is_eos = encoder.special_ids.get("bos") == self._eos
        self._loss = None if loss is None else choose("loss", loss, ("all", "middle"))
        self._position_ids = position_ids
        self._isolate = check_bool("isolate", isolate)
        self._flatten = check_bool("flatten", flatten)

    def __call__(self, rows: Sequence[Any]) -> dict[str, Any]:
        """One batch, padded to its longest row unless it is flattened.

        Args:
            rows: `PackedDataset`'s rows, records with `input_ids` such as `fim transform` writes, or bare ids.
        """
        padded = self._padded([row if isinstance(row, Mapping) else {"input_ids": row} for row in rows])
        if self._flatten:
            return self._flattened(padded)
        if self._isolate:
            return self._isolated(padded)
        return self._masked(padded)

    def _masked(self, padded: _Padded) -> dict[str, torch.Tensor]:
        attention_mask = padded.used.long()
        is_all_padding = ~padded.used.any(dim=1)
        attention_mask[is_all_padding, 0] = 1  # attention over nothing is not a number
        batch = {"input_ids": padded.ids, "labels": padded.labels, "attention_mask": attention_mask}
        if self._position_ids:
            starts = _document_starts(padded.ids, self._eos, self._bos_is_eos)
            batch["labels"] = padded.labels.masked_fill(starts, _IGNORED)
            batch["position_ids"] = _positions(starts)
        return batch

    def _isolated(self, padded: _Padded) -> _IsolatedBatch:
        starts = self._sequence_starts(padded)
        return _isolated_batch(padded.ids, padded.labels.masked_fill(starts, _IGNORED), starts)

    def _flattened(self, padded: _Padded) -> _IsolatedBatch:
        kept = padded.used.clone()
        if not kept.any():
            kept[0, 0] = True  # a model needs one token, and every rank must take its step
        ids = padded.ids[kept].unsqueeze(0)
        labels = padded.labels[kept].unsqueeze(0)
        starts = self._sequence_starts(padded)[kept].unsqueeze(0)
        return _isolated_batch(ids, labels.masked_fill(starts, _IGNORED), starts)

    def _sequence_starts(self, padded: _Padded) -> torch.Tensor:
        """Marks where each sequence starts. With no attention mask to hide it, a run of padding is one too."""
        starts = _document_starts(padded.ids, self._eos, self._bos_is_eos) & padded.used
        starts[:, 0] = True
        starts[:, 1:] |= padded.used[:, 1:] != padded.used[:, :-1]
        return starts

    def _padded(self, items: Sequence[Mapping[str, Any]]) -> _Padded:
        width = max(len(item["input_ids"]) for item in items)
        ids = torch.full((len(items), width), self._pad)
        used = torch.zeros_like(ids, dtype=torch.bool)
        trained = torch.ones_like(used)
        for index, item in enumerate(items):
            row = torch.as_tensor(item["input_ids"]).long()
            ids[index, : len(row)] = row
            if "attention_mask" in item:
                used[index, : len(row)] = _mask(item, "attention_mask", index)
            else:
                used[index, : len(row)] = self._unpadded(row)
            has_a_mask = any(name in item for name in _STORED_MASKS)
            if self._loss == "middle" or (self._loss is None and has_a_mask):
                trained[index, : len(row)] = _outside_prompts(item, index)
        return _Padded(ids, ids.masked_fill(~(used & trained), _IGNORED), used)

    def _unpadded(self, row: torch.Tensor) -> torch.Tensor:
        """Returns a mask that is false on padding. Where pad and EOS are one id, the first of the last run is EOS."""
        others = (row != self._pad).nonzero()
        size = int(others[-1]) + 1 if len(others) else 0
        if self._pad == self._eos:
            size += 1
        return torch.arange(len(row)) < size


def _outside_prompts(item: Mapping[str, Any], index: int) -> torch.Tensor:
    if "context_mask" in item:
        return ~_mask(item, "context_mask", index)
    for name in _STORED_MASKS:
        if name in item:
            return _mask(item, name, index)
    raise FimError(
        "loss='middle' needs a context_mask or a loss_mask, since ids alone do not show where an SPM middle starts, "
        f"and row {index} of the batch has only {', '.join(item)}. Give PackedDataset's rows, or write the files with "
        "`fim pairs` or `fim transform --loss-mask`. With the transformers Trainer or TRL, set "
        "remove_unused_columns=False."
    )


def _mask(item: Mapping[str, Any], name: str, index: int) -> torch.Tensor:
    mask = torch.as_tensor(item[name]).bool()
    if len(mask) != len(item["input_ids"]):
        raise FimError(
            f"Row {index} of the batch has {len(item['input_ids'])} input_ids and {len(mask)} values in its {name}, "
            "so something has cut or padded one of them. Give the rows as they were made; with TRL, set "
            "max_length=None."
        )
    return mask


def _document_starts(ids: torch.Tensor, eos: int, bos_is_eos: bool) -> torch.Tensor:
    """Returns a mask that is true at each row's first token, and after each token that ends a document."""
    is_eos = ids == eos
    starts = torch.ones_like(is_eos)
    starts[:, 1:] = is_eos[:, :-1]
    if bos_is_eos:  # where the id stands at a start and has text after it, it opens that text and ends nothing
        follows_bos = starts[:, :-1] & is_eos[:, :-1] & ~is_eos[:, 1:]
        starts[:, 1:] &= ~follows_bos
    return starts


def _positions(starts: torch.Tensor) -> torch.Tensor:
    """Each token's distance from the last start."""
    columns = torch.arange(starts.shape[1]).expand_as(starts)
    last_start = torch.where(starts, columns, 0).cummax(dim=1).values
    return columns - last_start


def _isolated_batch(ids: torch.Tensor, labels: torch.Tensor, starts: torch.Tensor) -> _IsolatedBatch:
    """Returns a batch that marks the documents' boundaries in every way that a transformers layer reads them.

    sdpa and eager attention read `position_ids`, but only with no attention mask and no cache. Flash attention reads
    them only in a batch of one row. Otherwise it needs the bounds, counted through all the rows. State-space layers
    read `seq_idx`, and refuse it where they cannot honour it.
    """
    offsets = starts.flatten().nonzero().flatten()
    bounds = torch.cat([offsets, torch.tensor([starts.numel()])]).to(torch.int32)
    longest = int(bounds.diff().max())
    return _IsolatedBatch(
        input_ids=ids,
        labels=labels,
        position_ids=_positions(starts),
        cu_seq_lens_q=bounds,
        cu_seq_lens_k=bounds,
        max_length_q=longest,
        max_length_k=longest,
        seq_idx=starts.cumsum(dim=1, dtype=torch.int32) - 1,
        use_cache=False,
    )
