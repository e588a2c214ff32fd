"""A stored pickle of an `Encoder` may name this function."""

from typing import Any

from fim._core.transform import Transform
from fim._packing.encoder import Encoder


def _rebuild(transform: Transform, tokenizer: Any, add_sentinels: bool) -> Encoder:
    return Encoder(transform, tokenizer, add_sentinels=add_sentinels)
