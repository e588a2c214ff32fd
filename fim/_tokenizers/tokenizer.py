"""Encoding ordinary text to token ids and back, with nothing lost."""

import os
import warnings
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError, short_repr
from fim._base.text import SPACE_MARK
from fim._tokenizers.vocabulary import NO_IDS, Ids, Vocabulary

WARM_UP = 2**16  # characters that the reference serves before the fast engine is worth loading
CHECK_EVERY = 2**22  # characters between two comparisons with the reference
_CHECK_SIZE = 2**10

ENGINE_MISMATCH = "fastokens gave other ids on a sample of the text"

_PROBES = (
    "def f(x):\n    return x  +  1234567 # it's I'LL we'Ve\n\n\n\tpass \n",
    "a\r\n\r\n  b \r c\x0b\x0c\x1c\x00\x7f   ",
    "é e\u0301 漢字かな한글 🙂👩‍👩‍👧 ١٢٣ Ⅷ² ſ'ſ K \u00a0\u2003\u2028\u0085\ufeff\ufffd x",
    " " * 300 + "x" + "=" * 300 + "\n" * 40 + "9" * 40 + "aB" * 40,
    "x = {'a':[1,2.5e-3]}/**/\n</b>\n/ \n",
    " ",
    "\n ",
)

_PLAIN_CODE = "class Shape:\n\tdef Area(self, W=10):\n        return  W * 3.5  # it's OK \n\n"


class LossyText(FimError):
    """The tokenizer would alter this text."""


class Tokenizer:
    """A vocabulary, with the tables that map token positions to character positions."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.engine = Engine(vocabulary)
        pieces = vocabulary.pieces()
        self.size = len(pieces)

        # Every token's bytes, one token after another. The last byte is for empty tokens at the end to point at.
        self._bytes = np.frombuffer(b"".join(pieces) + b"\0", np.uint8)
        sizes = np.fromiter(map(len, pieces), np.int64, len(pieces))
        ends = np.cumsum(sizes)
        starts = ends - sizes
        self._sizes_and_ends = np.stack([sizes, ends], axis=1).astype(np.int32)
        self._is_control: npt.NDArray[np.bool_] = sizes == 0

        continues_a_character = self._bytes >> 6 == 0b10
        characters_before = np.concatenate([[0], np.cumsum(~continues_a_character)])
        widths = characters_before[ends] - characters_before[starts]
        # By id: how many characters begin in the token. The smallest type, so that it stays in cache.
        self.widths: npt.NDArray[np.integer] = widths.astype(np.min_scalar_type(widths.max()))
        # By id: whether the token starts inside a character. Bytes, since they index faster than an array.
        self.starts_inside: bytes = (continues_a_character[starts] & ~self._is_control).tobytes()

        try:
            self._require_round_trip(_PLAIN_CODE, vocabulary.encode(_PLAIN_CODE))
        except LossyText as error:
            raise FimError(f"{error} It cannot round-trip plain code; use a byte-level tokenizer.") from None

    def encode(self, text: str) -> Ids:
        """Returns the token ids of `text` with no implicit space. No text in it becomes a control token."""
        if not text:
            return NO_IDS
        ids = self.engine.encode(text)
        if not self.vocabulary.lossless and not self._kept_ascii(text, ids):
            self._require_round_trip(text, ids)
        return ids

    def check_text(self, text: str) -> None:
        """Raises LossyText for a text that would be altered, at no cost where that cannot be."""
        is_safe = self.vocabulary.lossless or (self.vocabulary.keeps_ascii and text.isascii())
        if not is_safe:
            self.encode(self.vocabulary.normalise(text))

    def offsets(self, ids: Ids, spaced: bool) -> Ids:
        """How many characters begin before each token. With `spaced`, the first character is not counted."""
        offsets = np.empty(len(ids), np.intc)
        offsets[0] = -1 if spaced else 0
        offsets[1:] = self.widths.take(np.asarray(ids[:-1]))
        np.add.accumulate(offsets, dtype=np.intc, out=offsets)
        if spaced:
            offsets = offsets.clip(0)
        return offsets.data

    def tokens_within(self, ids: Ids, characters: int) -> int:
        """Returns how many tokens, from the start, begin no character beyond the first `characters`."""
        begun = self.widths.take(np.asarray(ids)).cumsum()
        return int(begun.searchsorted(characters, "right"))

    def tokens_ending(self, ids: Ids, characters: int) -> int:
        """Returns how many tokens, from the end, hold the last `characters`, of which there is at least one."""
        begun = self.widths.take(np.asarray(ids)[::-1]).cumsum()
        return int(begun.searchsorted(characters)) + 1

    def controls(self, ids: Ids) -> list[int]:
        """The positions of the tokens that are not text."""
        (positions,) = self._is_control.take(np.asarray(ids)).nonzero()
        return list(positions.tolist())

    def checked(self, name: str, given: npt.ArrayLike) -> npt.NDArray[Any]:
        """Returns a user's argument as an array, or refuses it if it is not a row of this vocabulary's ids."""
        ids = np.asarray(given)
        if ids.ndim != 1 or (ids.dtype.kind not in "iu" and ids.size):
            raise FimError(f"{name} is {short_repr(given)}; give one row of token ids, as a list or a 1-D array.")
        if ids.size and ids.astype(np.uint64).max() >= self.size:  # a negative id wraps around
            position = np.flatnonzero((ids < 0) | (ids >= self.size))[0]
            raise FimError(
                f"{name}[{position}] is {ids[position]}, outside the vocabulary of {self.size} ids. "
                "Use the tokenizer that made it."
            )
        return ids

    def decode(self, ids: Ids) -> bytes:
        sizes, ends = self._sizes_and_ends.take(np.asarray(ids), axis=0).T
        # Each token's bytes lie a fixed distance from their place in the result.
        distances = ends - sizes.cumsum()
        places = distances.repeat(sizes)
        places += np.arange(len(places))
        text: bytes = self._bytes.take(places).tobytes()
        return text

    def _require_round_trip(self, text: str, ids: Ids) -> None:
        decoded = self.decode(ids)
        if decoded == text.encode():
            return
        back = decoded.decode(errors="backslashreplace")
        start = max(0, len(os.path.commonprefix([text, back])) - 5)  # noqa: RUF071  (texts, not paths)
        raise LossyText(
            f"Tokenizer {self.vocabulary.name} would alter the text: {text[start : start + 15]!a} comes back "
            f"as {short_repr(back[start : start + 15])}."
        )

    def _kept_ascii(self, text: str, ids: Ids) -> bool:
        """Checks the round trip by length alone, which is enough where text can at worst lose characters."""
        if not (self.vocabulary.keeps_ascii and text.isascii()):
            return False
        return int(self.widths.take(np.asarray(ids)).sum()) == len(text)


class Engine:
    """Encodes text with fastokens for as long as that agrees with the reference, and otherwise with the reference."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.fast_calls = 0
        self.refusal: str | None = None  # why the reference is in use for good
        self.differed = False  # the fast engine failed a check after it had served text
        self._fast: Any = None
        self._until_check = WARM_UP

    def encode(self, text: str) -> Ids:
        self._until_check -= len(text)
        if self._until_check < 0:
            self._check(text)
        if self._fast is None or (self.vocabulary.marks_spaces and SPACE_MARK in text):
            return self.vocabulary.encode(text)
        try:
            ids = self._encode_fast(text)
        except ValueError:  # it gives up on some extreme text, such as a very long word
            return self.vocabulary.encode(text)
        self.fast_calls += 1
        return ids

    def refuse(self, reason: str) -> None:
        self._fast = None
        self.refusal = f"{self.vocabulary.library} encodes this text, which is slower: {reason}."

    def _check(self, text: str) -> None:
        self._until_check = CHECK_EVERY
        if self._fast is None and not self.refusal:
            self._start()
        start = max(0, len(text) - _CHECK_SIZE) // 2
        sample = text[start : start + _CHECK_SIZE]
        if self._fast is not None and not self._agrees(sample):
            self.differed = self.fast_calls > 0
            self.refuse(ENGINE_MISMATCH)
            if self.differed:
                warnings.warn(f"{self.refusal} Earlier ids may differ from the reference's.", stacklevel=2)

    def _start(self) -> None:
        os.environ.setdefault("FASTOKENS_BPE_THREADS", "1")  # parallelism comes from worker processes
        try:
            self._fast = self.vocabulary.fast_engine()
        except ImportError:
            self.refuse("fastokens is not installed")
        except (ValueError, RuntimeError) as error:
            self.refuse(f"fastokens does not support the tokenizer ({str(error)[:120]})")
        named = list(self.vocabulary.named)
        with_token_texts = "".join(f"a{token} b {token}\n" for token in named[:40] + named[-40:])
        if self._fast is not None and not all(map(self._agrees, [*_PROBES, with_token_texts])):
            self.refuse("fastokens gave other ids on the start-up check")

    def _agrees(self, text: str) -> bool:
        if self.vocabulary.marks_spaces:  # the fast engine gets no text with a literal mark
            text = text.replace(SPACE_MARK, " ")
        try:
            return self._encode_fast(text) == self.vocabulary.encode(text)
        except ValueError:
            return False

    def _encode_fast(self, text: str) -> Ids:
        ids, _ = self._fast.encode_batch_flat([text], add_special_tokens=False, split_special_tokens=True)
        return memoryview(ids).cast("i")
