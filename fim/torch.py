"""The transform inside a PyTorch data loader."""

from fim._base.errors import missing_extra

try:
    import torch  # noqa: F401
except ImportError:
    raise ImportError(str(missing_extra("fim.torch", "torch"))) from None

from fim._loaders.collator import Collator
from fim._loaders.dataset import PackedDataset

__all__ = ["Collator", "PackedDataset"]
