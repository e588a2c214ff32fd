"""Lengths in tokens: counted by a tokenizer, or estimated without one."""

import math
import string
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import numpy.typing as npt

from fim._vocab.tokenizer import Tokenizer

_BEYOND_ASCII = 128


class Measure(Protocol):
    def count(self, text: str) -> int: ...

    def before(self, text: str, offsets: Sequence[int]) -> list[int]:
        """How many of the text's tokens begin before each of these places. A piece alone may take a few more."""


class Counted:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def count(self, text: str) -> int:
        return len(self._tokenizer.encode(self._tokenizer.vocabulary.normalise(text)))

    def before(self, text: str, offsets: Sequence[int]) -> list[int]:
        normalised = self._tokenizer.vocabulary.normalise(text)  # seldom of another length, and then only by a little
        starts = np.asarray(self._tokenizer.offsets(self._tokenizer.encode(normalised), spaced=False))
        counts: list[int] = starts.searchsorted(np.asarray(offsets) * len(normalised) // len(text)).tolist()
        return counts


class Estimated:
    """Each character has a fixed cost. docs/own-benchmark.md compares the result with real vocabularies."""

    def __init__(self) -> None:
        self._eighths = np.full(_BEYOND_ASCII + 1, 6, np.uint8)  # of a token, by code point
        self._eighths[_BEYOND_ASCII] = 12
        costs = {" ": 1, string.ascii_lowercase: 2, string.ascii_uppercase: 4, "\t\r\n": 8, string.digits: 10}
        for characters, eighths in costs.items():
            self._eighths[list(characters.encode())] = eighths

    def count(self, text: str) -> int:
        return math.ceil(int(self._costs(text).sum()) / 8)

    def before(self, text: str, offsets: Sequence[int]) -> list[int]:
        totals = np.concatenate([[0], self._costs(text).cumsum(dtype=np.int64)])
        counts: list[int] = (totals.take(offsets) // 8).tolist()
        return counts

    def _costs(self, text: str) -> npt.NDArray[np.uint8]:
        return self._eighths.take(np.frombuffer(text.encode("utf-32-le"), np.uint32), mode="clip")
