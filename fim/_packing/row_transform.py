"""Transforming a row that someone else packed, without changing its length. This is `Encoder.context`."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError
from fim._core.blocks import Block
from fim._core.draws import Key, draw, fingerprint
from fim._core.presets import SENTINELS
from fim._packing.examples import ExampleBuilder, Lead, TokenizedBlock
from fim._packing.packer import spread
from fim._syntax.languages import language_of_path
from fim._tokenizers.tokenizer import LossyText, Tokenizer
from fim._tokenizers.vocabulary import NO_IDS, Ids, join


class _Fragment(NamedTuple):
    """The text between two control tokens."""

    ids: Ids
    opener: int | None  # the control token before it; None at the row's start
    closer: Ids  # the one after it; empty at the row's end
    repository: Ids  # the line that names its repository, where the row shows one


class _Characters(NamedTuple):
    """A fragment's whole characters, and the positions of the tokens that hold them."""

    text: str
    start: int
    stop: int


def transform_row(builder: ExampleBuilder, row: npt.ArrayLike, key: Key, spreads: bool) -> npt.NDArray[Any]:
    """Returns the row with its chosen fragments transformed, in as many token ids.

    With `spreads`, a chosen fragment that runs to the sequence boundary becomes examples of drawn lengths.
    """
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
        reaches_boundary = stop == len(ids)
        part = _examples(builder, fragment, room, key, len(ids) if spreads and reaches_boundary else None)
        if part is None:
            part = _plain(builder.tokenizer, fragment, room)
        parts.append(part)
        free -= len(part)
        start = stop + 1
    parts += [builder.token("pad")] * free
    return np.frombuffer(b"".join(parts), np.intc).astype(_result_type(given, builder.tokenizer.size))


def _refuse_sentinels(builder: ExampleBuilder, ids: Ids, controls: list[int]) -> None:
    sentinels = {builder.special.get(role) for role in SENTINELS.values()}
    for position in controls:
        if ids[position] in sentinels:
            raise FimError(
                f"row[{position}] is the sentinel {ids[position]}, so the row was transformed already. Give plain "
                "rows, or train on this data without a second transform."
            )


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


def _examples(builder: ExampleBuilder, fragment: _Fragment, room: int, key: Key, longest: int | None) -> "Ids | None":
    """Returns the transformed fragment and its closer within `room`, or None where it stays plain.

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


def _plain(tokenizer: Tokenizer, fragment: _Fragment, room: int) -> Ids:
    """Returns as much of the fragment as fits, untransformed. No character is cut before a control token."""
    ids, closer = fragment.ids, fragment.closer
    kept = room - len(closer)
    if len(closer):
        while 0 < kept < len(ids) and tokenizer.starts_inside[ids[kept]]:
            kept -= 1
    return join([ids[:kept], closer])


def _closing_role(builder: ExampleBuilder, fragment: _Fragment) -> str | None:
    """Returns the role of the token that closes the fragment, or None if the fragment is metadata.

    Metadata is a repository's name, and text that runs into any control token but EOS or the file separator.
    """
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
    """Decodes the ids, leaving out a character that either end cuts. Returns None if the rest is not UTF-8."""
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
) -> TokenizedBlock | None:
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
    return TokenizedBlock(block, ids, builder.tokenizer, is_spaced)


def _repository(builder: ExampleBuilder, fragment: _Fragment) -> str | None:
    """Returns the value of `Block.repository`: None unless the fragment opens a file, and empty if no name is shown."""
    if fragment.opener is None or fragment.opener != builder.special.get("file"):
        return None
    return builder.tokenizer.decode(fragment.repository).decode(errors="replace").removesuffix("\n")


def _opens_with_metadata(builder: ExampleBuilder, fragment: _Fragment) -> bool:
    """Returns whether the first line is not code, as after a file separator or StarCoder's <filename>."""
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
