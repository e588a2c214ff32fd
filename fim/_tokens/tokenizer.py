"""Ordinary text to ids and back, with nothing lost."""

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError, brief
from fim._tokens.engine import Engine
from fim._tokens.ids import NO_IDS, Ids
from fim._tokens.vocabulary import Vocabulary

_BASIC = "class Shape:\n\tdef Area(self, W=10):\n        return  W * 3.5  # it's OK \n\n"


class LossyText(FimError):
    """The tokenizer would alter this text."""


class Tokenizer:
    """A vocabulary, with the tables that map token positions to character positions."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.engine = Engine(vocabulary)
        pieces = vocabulary.pieces()
        sizes = np.fromiter(map(len, pieces), np.int64, len(pieces))
        ends = np.cumsum(sizes)
        self._text = np.frombuffer(b"".join(pieces) + b"\0", np.uint8)
        self._spans = np.stack([sizes, ends], 1).astype(np.int32)  # of each token in `_text`
        continues = self._text >> 6 == 2
        begun = np.concatenate([[0], np.cumsum(~continues)])
        # By id: how many characters begin in the token, and whether it starts inside one.
        widths = begun[ends] - begun[ends - sizes]
        self.widths: npt.NDArray[np.integer] = widths.astype(np.min_scalar_type(widths.max()))  # to stay in cache
        self.inside: bytes = (continues[ends - sizes] & (sizes > 0)).tobytes()
        self._is_control: npt.NDArray[np.bool_] = sizes == 0
        try:
            self.check(_BASIC, self.engine.reference(_BASIC))
        except LossyText as error:
            raise FimError(f"{error} It cannot round-trip plain code; use a byte-level tokenizer.") from None

    def encode(self, text: str) -> Ids:
        """The ids of `text` with no implicit space. No spelling in it becomes a control token."""
        if not text:
            return NO_IDS
        ids = self.engine.encode(text)
        if not self.vocabulary.lossless and not (text.isascii() and self._keeps_ascii(text, ids)):
            self.check(text, ids)
        return ids

    def vet(self, text: str) -> None:
        """Raise LossyText for a text that would be altered, at no cost where that cannot be."""
        if not self.vocabulary.lossless and not (self.vocabulary.keeps_ascii and text.isascii()):
            self.encode(text)

    def offsets(self, ids: Ids, spaced: bool) -> Ids:
        """How many characters begin before each token. With `spaced`, the first one is not counted."""
        offsets = np.empty(len(ids), np.intc)
        offsets[0] = -spaced
        offsets[1:] = self.widths.take(np.asarray(ids[:-1]))
        np.add.accumulate(offsets, dtype=np.intc, out=offsets)
        return (offsets.clip(0) if spaced else offsets).data

    def controls(self, ids: Ids) -> list[int]:
        """The positions of the tokens that are not text."""
        positions: list[int] = self._is_control.take(np.asarray(ids)).nonzero()[0].tolist()
        return positions

    def decode(self, ids: Ids) -> bytes:
        sizes, ends = self._spans.take(np.asarray(ids), 0).T
        places = (ends - sizes.cumsum()).repeat(sizes)
        places += np.arange(len(places))
        text: bytes = self._text.take(places).tobytes()
        return text

    def check(self, text: str, ids: Ids) -> None:
        decoded = self.decode(ids)
        if decoded != text.encode():
            back = decoded.decode(errors="replace")
            at = max(0, next((i for i, c in enumerate(back) if text[i : i + 1] != c), len(back)) - 5)
            raise LossyText(
                f"Tokenizer {self.vocabulary.name} would alter the text: {text[at : at + 15]!a} comes back "
                f"as {brief(back[at : at + 15])}."
            )

    def _keeps_ascii(self, text: str, ids: Ids) -> bool:
        return self.vocabulary.keeps_ascii and int(self.widths.take(np.asarray(ids)).sum()) == len(text)
