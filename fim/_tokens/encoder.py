"""The FIM transform on token ids."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._core.documents import blocks_of
from fim._core.draws import Key
from fim._core.errors import FimError, brief
from fim._core.transform import Transform
from fim._tokens.examples import ExampleBuilder
from fim._tokens.load import DEFAULT_TOKENIZER, load_vocabulary
from fim._tokens.sentinels import bind
from fim._tokens.tokenizer import Tokenizer

# Raised whenever the same settings would give other ids, so that old runs and states are not continued.
ALGORITHM = 1


class Encoder:
    """Applies a `Transform` and encodes the result. Sentinels are inserted as ids, never as text.

    `tokenizer` is a tiktoken encoding, a Hub model, a tokenizer.json or its folder, "bytes", or a tiktoken
    or Hugging Face object, which is not modified. Without one it is GPT-2's with the sentinels appended.

    >>> Encoder(Transform(rate=0), "bytes").document("hi").tolist()
    [104, 105, 259]
    """

    def __init__(self, transform: Transform, tokenizer: Any = None, *, add_sentinels: bool = False) -> None:
        if not isinstance(transform, Transform):
            raise FimError(f"transform is {brief(transform)}; give a fim.Transform.")
        vocabulary = load_vocabulary(DEFAULT_TOKENIZER if tokenizer is None else tokenizer)
        self._add_sentinels = add_sentinels or tokenizer is None or vocabulary.library == "bytes"
        size = vocabulary.size
        special = bind(vocabulary, transform.preset, self._add_sentinels)
        self._extended = vocabulary.size > size
        self._vocabulary = vocabulary
        self._builder = ExampleBuilder(transform, Tokenizer(vocabulary), special)

    @property
    def transform(self) -> Transform:
        return self._builder.transform

    @property
    def special_ids(self) -> Mapping[str, int]:
        """Ids by role: prefix, suffix, middle, end and pad, and the others that the preset has."""
        return MappingProxyType(self._builder.special)

    @property
    def vocab_size(self) -> int:
        """How many rows a model's embedding needs, appended sentinels included."""
        return len(self._builder.tokenizer.widths)

    def document(self, text: str | Mapping[str, Any], key: Key = None) -> npt.NDArray[np.int64]:
        """One document's ids, with BOS where the preset has one, and the end token."""
        builder = self._builder
        parts = [builder.whole(block)[0] for block in blocks_of(self.transform, text, key)]
        return np.concatenate(parts or [builder.token("bos"), builder.token("end")], dtype=np.int64)

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.transform, self._vocabulary.source, self._add_sentinels)

    def __repr__(self) -> str:
        return f"Encoder({self.transform.preset.name!r}, tokenizer={self._vocabulary.name!r})"

    def _identity(self) -> dict[str, Any]:
        """Everything that decides the ids, as plain JSON values."""
        settings = dataclasses.asdict(self.transform)
        preset = {k: v for k, v in settings["preset"].items() if k not in ("name", "unconfirmed")}
        digest = hashlib.sha256(json.dumps(preset, sort_keys=True).encode()).hexdigest()
        return settings | {
            "preset": f"{self.transform.preset.name} {digest[:12]}",
            "tokenizer": self._vocabulary.digest()[:16],
            "special_ids": dict(self.special_ids),
            "algorithm": ALGORITHM,
        }


def _rebuild(transform: Transform, tokenizer: Any, add_sentinels: bool) -> Encoder:
    return Encoder(transform, tokenizer, add_sentinels=add_sentinels)
