"""The FIM transform on token ids."""

import functools
import warnings
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError, short_repr
from fim._base.text import without_surrogates
from fim._base.validation import check_string, choose
from fim._core.blocks import Block
from fim._core.documents import DocumentLike
from fim._core.draws import Key, draw, fingerprint
from fim._core.presets import SENTINELS
from fim._core.repositories import File, Files, files_from
from fim._core.transform import Transform
from fim._packing.examples import ExampleBuilder, Lead, Tokenized
from fim._packing.packer import spread
from fim._syntax.languages import language_of_path
from fim._tokenizers.tokenizer import LossyText, Tokenizer
from fim._tokenizers.vocabulary import NO_IDS, Ids, join

# --- Transforming a row that someone else packed, without changing its length.


class _Fragment(NamedTuple):
    """The text between two control tokens."""

    ids: Ids
    opener: int | None  # the control token before it; None at the row's start
    closer: Ids  # the one after it; empty at the row's end
    repository: Ids  # the line that names its repository, where the row shows one


class _Characters(NamedTuple):
    """A fragment's whole characters, and the positions of the tokens that spell them."""

    text: str
    start: int
    stop: int


def transform_row(builder: ExampleBuilder, row: npt.ArrayLike, key: Key, spreads: bool) -> npt.NDArray[Any]:
    """With `spreads`, a chosen fragment that runs to the row's edge becomes examples of drawn lengths."""
    given = builder.tokenizer.checked("row", row)
    ids = given.astype(np.intc).data
    controls = builder.tokenizer.controls(ids)
    size = _size_without_padding(builder, ids, controls)
    controls = [position for position in controls if position < size]
    _refuse_sentinels(builder, ids, controls)

    unpadded = ids[:size]
    parts = []
    free = len(ids)  # padding is free room
    start = 0
    repository = NO_IDS
    for index, stop in enumerate([*controls, size]):
        opener = ids[start - 1] if start else None
        if opener is not None and opener == builder.special.get("repo"):
            repository = unpadded[start:stop]
        elif opener == builder.special["end"]:
            repository = NO_IDS
        fragment = _Fragment(unpadded[start:stop], opener, unpadded[stop : stop + 1], repository)
        later_controls = max(0, len(controls) - index - 1)  # these keep their places
        room = free - later_controls
        runs_to_edge = stop == len(ids)
        part = _examples(builder, fragment, room, key, len(ids) if spreads and runs_to_edge else None)
        if part is None:
            part = _plain(builder.tokenizer, fragment, room)
        parts.append(part)
        free -= len(part)
        start = stop + 1
    parts += [builder.token("pad")] * free
    return np.frombuffer(b"".join(parts), np.intc).astype(_result_type(given, builder.tokenizer.size))


def _size_without_padding(builder: ExampleBuilder, ids: Ids, controls: list[int]) -> int:
    pad = builder.special["pad"]
    size = len(ids)
    for position in reversed(controls):
        if position != size - 1 or ids[position] != pad:
            break
        size = position
    if size < len(ids) and pad == builder.special["end"]:
        size += 1  # the first of them closes the last document
    return size


def _plain(tokenizer: Tokenizer, fragment: _Fragment, room: int) -> Ids:
    """As much of the fragment as fits. No character is cut before a control token."""
    ids, closer = fragment.ids, fragment.closer
    kept = room - len(closer)
    if len(closer):
        while 0 < kept < len(ids) and tokenizer.starts_inside[ids[kept]]:
            kept -= 1
    return join([ids[:kept], closer])


def _examples(builder: ExampleBuilder, fragment: _Fragment, room: int, key: Key, longest: int | None) -> "Ids | None":
    """The fragment and its closer within `room`, or None where it stays plain.

    It becomes one example, or with `longest`, examples of lengths drawn up to that.
    """
    closes = _closing_role(builder, fragment)
    if not closes or not len(fragment.ids):
        return None
    # Drawn from the ids, so that a fragment which stays plain is never decoded.
    seed = fingerprint(builder.transform.seed, key, fragment.ids.tobytes())
    draws = draw(seed)
    if not builder.splitter.wants_example(draws):
        return None
    characters = _whole_characters(builder.tokenizer, fragment.ids)
    if characters is None:
        return None
    source = _tokenized(builder, fragment, characters, closes, seed)
    if source is None:
        return None
    earlier = fragment.ids[: characters.start]  # these finish a character that the previous row began
    room -= len(earlier)
    try:
        if longest:
            examples = spread(builder, source, 0, room, longest, Lead(), draws)
        else:
            only = builder.fit(source, 0, room, draws, Lead(), closes_early=closes)
            examples = [only] if only else []
    except LossyText:
        return None
    if not examples:
        return None
    return join([earlier, *(fitted.example.ids for fitted in examples)])


def _closing_role(builder: ExampleBuilder, fragment: _Fragment) -> str | None:
    """None for metadata: a repository's name, and text that runs into any other control token."""
    special = builder.special
    if fragment.opener is not None and fragment.opener == special.get("repo"):
        return None
    if not len(fragment.closer):
        return "end"
    for role in ("end", "file"):
        if fragment.closer[0] == special.get(role):
            return role
    return None


def _whole_characters(tokenizer: Tokenizer, ids: Ids) -> _Characters | None:
    """None where the ids are not UTF-8, apart from a character that either end cuts."""
    start, stop = 0, len(ids)
    while start < stop and tokenizer.starts_inside[ids[start]]:
        start += 1
    while True:
        try:
            return _Characters(tokenizer.decode(ids[start:stop]).decode(), start, stop)
        except UnicodeDecodeError as error:
            if error.reason != "unexpected end of data":
                return None
            stop -= 1


def _tokenized(
    builder: ExampleBuilder, fragment: _Fragment, characters: _Characters, closes: str, seed: bytes
) -> Tokenized | None:
    """The characters as a block, or None where no middle may take any of them."""
    text = characters.text
    is_spaced = bool(builder.space) and fragment.opener is not None and text.startswith(" ")
    if is_spaced:
        text = text.removeprefix(" ")
    pinned = text.find("\n") + 1 if _opens_with_metadata(builder, fragment) else 0
    if len(text) <= pinned:
        return None
    language = language_of_path(text[: pinned - 1]) if pinned else None
    repository = _repository(builder, fragment)
    block = Block(text, seed, opens=(), closes=closes, pinned=pinned, language=language, repository=repository)
    ids = join([fragment.ids[characters.start : characters.stop], builder.token(closes)])
    return Tokenized(block, ids, builder.tokenizer, is_spaced)


def _repository(builder: ExampleBuilder, fragment: _Fragment) -> str | None:
    """As a block has it: None unless the fragment opens a file, and empty where the row does not show the name."""
    if fragment.opener is None or fragment.opener != builder.special.get("file"):
        return None
    return builder.tokenizer.decode(fragment.repository).decode(errors="replace").removesuffix("\n")


def _opens_with_metadata(builder: ExampleBuilder, fragment: _Fragment) -> bool:
    """After a file separator, or a token such as StarCoder's <filename>, the first line is not code."""
    if fragment.opener is None:
        return False
    before_code = ["end", "bos", "pad"]
    if not builder.transform.preset.path:
        before_code.append("file")
    return fragment.opener not in [builder.special.get(role) for role in before_code]


def _result_type(given: npt.NDArray[Any], vocabulary_size: int) -> npt.DTypeLike:
    """The row's own integer type, unless a sentinel would not fit in it."""
    value_bits = 8 * given.itemsize - 1 if given.dtype.kind == "i" else 8 * given.itemsize
    if given.size and vocabulary_size <= 2**value_bits:
        return given.dtype
    return np.int64


def _refuse_sentinels(builder: ExampleBuilder, ids: Ids, controls: list[int]) -> None:
    sentinels = {builder.special.get(role) for role in SENTINELS.values()}
    for position in controls:
        if ids[position] in sentinels:
            raise FimError(
                f"row[{position}] is the sentinel {ids[position]}, so the row was transformed already. Give plain "
                "rows, or train on this data without a second transform."
            )


# --- The FIM transform on token ids.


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
        if self._builder.vocabulary.caution:
            warnings.warn(self._builder.vocabulary.caution, stacklevel=2)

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
        """One document's ids, with BOS where the preset has one, and the end token.

        Args:
            text: A string, a record with a text, content or code field, or a `Repository`.
            key: Another key, such as the epoch, gives other cuts.
        """
        builder = self._builder
        parts = [builder.whole(builder.normalised(block)).ids for block in builder.blocks(text, key)]
        if not parts:
            parts = [builder.token("bos"), builder.token("end")]
        return np.array(join(parts), np.int64)

    def context(self, row: npt.ArrayLike, key: Key = None, *, overflow: str = "spread") -> npt.NDArray[Any]:
        """Transforms the fragments of a row that is already packed, and returns as many ids.

        Room for the sentinels comes from the source-order tail of the row, never from a middle. Every
        end token and file separator is kept. Syntax spans need the transform's `language`.

        Args:
            row: Plain ids from this tokenizer, as a list or a 1-D array.
            key: Another key, such as the epoch and the row's index, gives other cuts.
            overflow: What a chosen fragment becomes if it runs to the row's edge: "spread" makes examples of drawn
                lengths, and "carry" one example.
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
        """The text that these ids spell, with no space added or cleaned away.

        Control tokens spell nothing, and bytes that are not UTF-8 become U+FFFD.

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


def _encodable(files: Files) -> tuple[File, ...]:
    return tuple(File(without_surrogates(file.path), without_surrogates(file.text)) for file in files_from(files))


def builder_of(encoder: Encoder) -> ExampleBuilder:
    """The machinery behind an encoder, for the loaders that users give one to."""
    return encoder._builder  # noqa: SLF001
