"""Ordinary text to ids and back, with nothing lost."""

import os
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from fim._core.errors import FimError, brief
from fim._tokens.vocabulary import Vocabulary

Ids: TypeAlias = npt.NDArray[np.int32]

NO_IDS: Ids = np.empty(0, np.int32)

_BASIC = "class Shape:\n\tdef Area(self, W=10):\n        return  W * 3.5  # it's OK \n\n"


class LossyText(FimError):
    """The tokenizer would alter this text."""


class Tokenizer:
    """A vocabulary, with the tables that map token positions to character positions."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        pieces = vocabulary.pieces()
        self._pieces = np.array(pieces, dtype=object)
        sizes = np.fromiter(map(len, pieces), np.int64, len(pieces))
        ends = np.cumsum(sizes)
        continues = np.frombuffer(b"".join(pieces) + b"\0", np.uint8) >> 6 == 2
        begun = np.concatenate([[0], np.cumsum(~continues)])
        # By id: how many characters begin in the token, and whether it starts inside one.
        self.widths: Ids = (begun[ends] - begun[ends - sizes]).astype(np.int32)
        self.inside: npt.NDArray[np.bool_] = continues[ends - sizes] & (sizes > 0)
        self.is_control: npt.NDArray[np.bool_] = sizes == 0
        try:
            self.check(_BASIC, self._reference(_BASIC))
        except LossyText as error:
            raise FimError(f"{error} It cannot round-trip plain code; use a byte-level tokenizer.") from None

    def encode(self, text: str) -> Ids:
        """The ids of `text` with no implicit space. No spelling in it becomes a control token."""
        if not text:
            return NO_IDS
        ids = self._reference(text)
        if not self.vocabulary.lossless and not (text.isascii() and self._keeps_ascii(text, ids)):
            self.check(text, ids)
        return ids

    def decode(self, ids: npt.NDArray[np.integer]) -> bytes:
        return b"".join(self._pieces.take(ids).tolist())

    def check(self, text: str, ids: Ids) -> None:
        decoded = self.decode(ids)
        if decoded != text.encode():
            back = decoded.decode(errors="replace")
            at = max(0, len(os.path.commonprefix([text, back])) - 5)
            raise LossyText(
                f"Tokenizer {self.vocabulary.name} would alter the text: {text[at : at + 15]!a} comes back "
                f"as {brief(back[at : at + 15])}."
            )

    def _reference(self, text: str) -> Ids:
        return np.asarray(self.vocabulary.encode(text), np.int32)

    def _keeps_ascii(self, text: str, ids: Ids) -> bool:
        return self.vocabulary.keeps_ascii and int(self.widths.take(ids).sum()) == len(text)
