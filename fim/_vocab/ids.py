"""Runs of token ids, as int32 memory views: slicing and joining them costs a fraction of NumPy's calls."""

from array import array
from collections.abc import Iterable
from typing import TypeAlias

Ids: TypeAlias = "memoryview[int]"


def ids_of(numbers: Iterable[int]) -> Ids:
    return memoryview(array("i", numbers))


def join(parts: Iterable[Ids]) -> Ids:
    return memoryview(b"".join(parts)).cast("i")


NO_IDS = join(())
