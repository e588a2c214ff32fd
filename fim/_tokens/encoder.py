"""The FIM transform on token ids."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError, MissingTokens, brief
from fim._core.documents import Block, Document
from fim._core.draws import Key
from fim._core.repository import Repository
from fim._core.transform import Transform
from fim._tokens.context import transform_row
from fim._tokens.examples import ExampleBuilder
from fim._tokens.ids import join
from fim._tokens.load import DEFAULT_TOKENIZER, load_vocabulary
from fim._tokens.sentinels import bind, explain_missing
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

    def document(self, text: Document, key: Key = None) -> npt.NDArray[np.int64]:
        """One document's ids, with BOS where the preset has one, and the end token."""
        builder = self._builder
        parts = [builder.whole(block)[0] for block in self._blocks(text, key)]
        return np.array(join(parts or [builder.token("bos"), builder.token("end")]), np.int64)

    def context(self, row: npt.ArrayLike, key: Key = None) -> npt.NDArray[Any]:
        """Transforms the fragments of a row that is already packed, and returns as many ids.

        Room for the sentinels comes from the source-order tail of the row, never from a middle. Every
        end token and file separator is kept.
        """
        return transform_row(self._builder, row, key)

    def prompt(self, prefix: str, suffix: str, order: str | None = None) -> npt.NDArray[np.int64]:
        """The ids after which a model writes the middle, with BOS where the preset has one."""
        return np.array(self._builder.prompt(prefix, suffix, self.transform.preset._order(order)), np.int64)

    def decode(self, ids: npt.ArrayLike) -> str:
        """The text of these ids. Control tokens have none."""
        return self._builder.tokenizer.decode(np.asarray(ids, np.intc).data).decode(errors="replace")

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.transform, self._vocabulary.source, self._add_sentinels)

    def __repr__(self) -> str:
        return f"Encoder({self.transform.preset.name!r}, tokenizer={self._vocabulary.name!r})"

    def _blocks(self, document: object, key: Key) -> list[Block]:
        if isinstance(document, Repository):
            self._require_files()
        return self.transform._blocks(document, key)

    @property
    def stop_ids(self) -> tuple[int, ...]:
        """Every token of the preset that the vocabulary has. Each one ends a middle."""
        found = map(self._vocabulary.find, self.transform.preset._controls)
        return tuple(number for number in found if number is not None)

    def _require_files(self) -> None:
        preset = self.transform.preset
        preset._require_files()
        missing = [getattr(preset, r) for r in ("repo", "file") if getattr(preset, r) and r not in self.special_ids]
        if missing:
            raise MissingTokens(explain_missing(self._vocabulary, preset, missing))

    @functools.cached_property
    def _identity(self) -> dict[str, Any]:
        """Everything that decides the ids, as plain JSON values."""
        settings = dataclasses.asdict(self.transform)
        preset = {k: v for k, v in settings["preset"].items() if k not in ("name", "unconfirmed")}
        digest = hashlib.sha256(json.dumps(preset, sort_keys=True).encode()).hexdigest()
        return settings | {
            "preset": f"{self.transform.preset.name} {digest[:12]}",
            "tokenizer": self._vocabulary.digest()[:16],
            "special_ids": dict(self.special_ids),
            "grammars": self.transform._grammars(),
            "algorithm": ALGORITHM,
        }


def _rebuild(transform: Transform, tokenizer: Any, add_sentinels: bool) -> Encoder:
    return Encoder(transform, tokenizer, add_sentinels=add_sentinels)
