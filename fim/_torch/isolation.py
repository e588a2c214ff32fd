"""Where a row's documents start, and the batch that tells a transformers model so."""

from typing import Any

import torch

from fim._base.errors import FimError


class IsolatedBatch(dict[str, Any]):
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


def document_starts(ids: torch.Tensor, end: int, bos_is_end: bool) -> torch.Tensor:
    """True at each row's first token, and after each token that ends a document."""
    is_end = ids == end
    starts = torch.ones_like(is_end)
    starts[:, 1:] = is_end[:, :-1]
    if bos_is_end:  # where the id stands at a start and has text after it, it opens that text and ends nothing
        follows_bos = starts[:, :-1] & is_end[:, :-1] & ~is_end[:, 1:]
        starts[:, 1:] &= ~follows_bos
    return starts


def positions(starts: torch.Tensor) -> torch.Tensor:
    """Each token's distance from the last start."""
    columns = torch.arange(starts.shape[1]).expand_as(starts)
    last_start = torch.where(starts, columns, 0).cummax(dim=1).values
    return columns - last_start


def isolated_batch(ids: torch.Tensor, labels: torch.Tensor, starts: torch.Tensor) -> IsolatedBatch:
    """Each kind of layer in transformers learns of the documents in its own way, so this has them all.

    sdpa and eager attention read `position_ids`, but only with no attention mask and no cache. Flash attention
    reads them only in a batch of one row. Otherwise it needs the bounds, counted through all the rows. State-space
    layers read `seq_idx`, and refuse it where they cannot honour it.
    """
    offsets = starts.flatten().nonzero().flatten()
    bounds = torch.cat([offsets, torch.tensor([starts.numel()])]).to(torch.int32)
    longest = int(bounds.diff().max())
    return IsolatedBatch(
        input_ids=ids,
        labels=labels,
        position_ids=positions(starts),
        cu_seq_lens_q=bounds,
        cu_seq_lens_k=bounds,
        max_length_q=longest,
        max_length_k=longest,
        seq_idx=starts.cumsum(dim=1, dtype=torch.int32) - 1,
        use_cache=False,
    )
