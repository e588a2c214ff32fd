"""The FIM transform on token ids."""

import functools
import warnings
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError, short_repr
from fim._base.text import without_surrogates
from fim._base.validation import check_string, choose
from fim._core.documents import DocumentLike
from fim._core.draws import Key
from fim._core.repositories import File, Files, files_from
from fim._core.transform import Transform
from fim._packing.examples import ExampleBuilder
from fim._packing.row_transform import transform_row
from fim._tokenizers.vocabulary import join


class Encoder:
    """Applies a `Transform` and encodes the result. Sentinels are inserted as ids, never as text.

    Where the tokenizer puts text in a Unicode normal form, as Qwen's does, that is done first.

    Args:
        transform: The settings of the transform. If it names no preset, it gets the one that fits the tokenizer.
        tokenizer: The name of a tiktoken encoding or a Hub model, a tokenizer.json or its folder, "bytes", or a
            tiktoken or Hugging Face object, which is not modified. Without one it is the preset's own, from the
            Hub. For "openai" that is GPT-2's with the sentinels appended.
        add_sentinels: Append the preset's tokens that the vocabulary lacks, in place of refusing it.

    >>> Encoder(Transform(rate=0), "bytes").document("hi").tolist()
    [104, 105, 259]
    """

    def __init__(self, transform: Transform, tokenizer: Any = None, *, add_sentinels: bool = False) -> None:
        if not isinstance(transform, Transform):
            raise FimError(f"transform is {short_repr(transform)}; give a fim.Transform.")
        self._builder = ExampleBuilder(transform, tokenizer, add_sentinels)
        if self._builder.vocabulary.warning:
            warnings.warn(self._builder.vocabulary.warning, stacklevel=2)

    @property
    def transform(self) -> Transform:
        """The transform that it applies, with the preset in force."""
        return self._builder.transform

    @property
    def special_ids(self) -> Mapping[str, int]:
        """Ids by role: prefix, suffix, middle, end and pad, and the preset's others. Header markers go by name."""
        return MappingProxyType(self._builder.special)

    @property
    def stop_ids(self) -> tuple[int, ...]:
        """The ids of the preset's `stop_tokens` that the vocabulary has. Each one ends a middle."""
        found = map(self._builder.vocabulary.find, self._builder.splitter.formatter.controls)
        return tuple(number for number in found if number is not None)

    @property
    def vocab_size(self) -> int:
        """How many rows a model's embedding needs, appended sentinels included."""
        return self._builder.tokenizer.size

    def document(self, text: DocumentLike, key: Key = None) -> npt.NDArray[np.int64]:
        """Returns one document's token ids, with BOS where the preset has one, and EOS.

        Args:
            text: A string, a record with a text, content or code field, or a `Repository`.
            key: Another key, such as the epoch, gives other cuts.
        """
        builder = self._builder
        parts = [builder.encode_block(builder.normalised(block)).ids for block in builder.blocks(text, key)]
        if not parts:
            parts = [builder.token("bos"), builder.token("end")]
        return np.array(join(parts), np.int64)

    def context(self, row: npt.ArrayLike, key: Key = None, *, overflow: str = "spread") -> npt.NDArray[Any]:
        """Transforms the fragments of a row that is already packed, and returns as many ids.

        Room for the sentinels comes from the source-order tail of the row, never from a middle. Every
        EOS token and file separator is kept. Syntax spans need the transform's `language`.

        Args:
            row: Plain ids from this tokenizer, as a list or a 1-D array.
            key: Another key, such as the epoch and the row's index, gives other cuts.
            overflow: What a chosen fragment becomes if it runs to the sequence boundary: "spread" makes examples of
                drawn lengths, and "carry" one example.
        """
        spreads = choose("overflow", overflow, ("spread", "carry")) == "spread"
        self._builder.splitter.require_language()
        return transform_row(self._builder, row, key, spreads)

    def prompt(
        self,
        prefix: str,
        suffix: str,
        order: str | None = None,
        *,
        path: str | None = None,
        repo: str | None = None,
        files: Files = (),
    ) -> npt.NDArray[np.int64]:
        """The ids after which a model writes the middle, with BOS where the preset has one.

        With `path`, `repo` or `files`, it is a repository-level prompt, laid out as by `Preset.prompt`.

        Args:
            prefix: The text before the cursor.
            suffix: The text after it.
            order: "psm" or "spm". Without it, the preset's `prompt_order`.
            path: This file's path.
            repo: The repository's name.
            files: Other files to show first, as (path, text) pairs or a mapping.
        """
        prefix = without_surrogates(check_string("prefix", prefix))
        suffix = without_surrogates(check_string("suffix", suffix))
        order = self._builder.splitter.formatter.order(order)
        if path is not None:
            path = without_surrogates(check_string("path", path))
        if repo is not None:
            repo = without_surrogates(check_string("repo", repo))
        context = () if isinstance(files, tuple) and not files else _encodable(files)
        return np.array(self._builder.prompt(prefix, suffix, order, path, repo, context), np.int64)

    def decode(self, ids: npt.ArrayLike) -> str:
        """Returns the text of these token ids, with no space added or cleaned away.

        Control tokens give no text, and bytes that are not UTF-8 become U+FFFD.

        Args:
            ids: Ids from this tokenizer, such as a model's middle, as a list or a 1-D array.
        """
        tokenizer = self._builder.tokenizer
        return tokenizer.decode(tokenizer.checked("ids", ids).astype(np.intc).data).decode(errors="replace")

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = functools.partial(Encoder, add_sentinels=self._builder.adds_sentinels)
        return rebuild, (self.transform, self._builder.vocabulary.source)

    def __repr__(self) -> str:
        return f"Encoder({self.transform.preset.name!r}, tokenizer={self._builder.vocabulary.name!r})"


def builder_of(encoder: Encoder) -> ExampleBuilder:
    """Returns an encoder's builder, for the loaders that users give an encoder to."""
    return encoder._builder  # noqa: SLF001


def _encodable(files: Files) -> tuple[File, ...]:
    return tuple(File(without_surrogates(file.path), without_surrogates(file.text)) for file in files_from(files))
