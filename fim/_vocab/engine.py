"""The fast tokenizer engine, trusted only for as long as it agrees with the reference."""

import os
import warnings
from typing import Any

from fim._base.text import SPACE_MARK
from fim._vocab.ids import Ids
from fim._vocab.vocabulary import Vocabulary

WARM_UP = 2**16  # characters that the reference serves before the fast engine is worth loading
CHECK_EVERY = 2**22  # characters between two comparisons with the reference
CHECK_SIZE = 2**10

DIFFERED = "fastokens gave other ids on a sample of the text"

_PROBES = (
    "def f(x):\n    return x  +  1234567 # it's I'LL we'Ve\n\n\n\tpass \n",
    "a\r\n\r\n  b \r c\x0b\x0c\x1c\x00\x7f   ",
    "é e\u0301 漢字かな한글 🙂👩‍👩‍👧 ١٢٣ Ⅷ² ſ'ſ K \u00a0\u2003\u2028\u0085\ufeff\ufffd x",
    " " * 300 + "x" + "=" * 300 + "\n" * 40 + "9" * 40 + "aB" * 40,
    "x = {'a':[1,2.5e-3]}/**/\n</b>\n/ \n",
    " ",
    "\n ",
)


class Engine:
    """Encodes ordinary text to the reference's ids, through fastokens where that gives the same."""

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
        start = max(0, len(text) - CHECK_SIZE) // 2
        sample = text[start : start + CHECK_SIZE]
        if self._fast is not None and not self._agrees(sample):
            self.differed = self.fast_calls > 0
            self.refuse(DIFFERED)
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
        spelled = "".join(f"a{token} b {token}\n" for token in named[:40] + named[-40:])
        if self._fast is not None and not all(map(self._agrees, [*_PROBES, spelled])):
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
