"""Transforming a row that someone else packed, without changing its length."""

import contextlib
from typing import Any

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError, brief
from fim._core.documents import Block
from fim._core.draws import Key, draw, fingerprint, happens
from fim._syntax.languages import language_of_path
from fim._tokens.examples import ExampleBuilder, Tokenized
from fim._tokens.ids import Ids, join
from fim._tokens.tokenizer import LossyText


def transform_row(builder: ExampleBuilder, row: npt.ArrayLike, key: Key) -> npt.NDArray[Any]:
    given = _checked(builder, row)
    ids = given.astype(np.intc).data
    special = builder.special
    controls = builder.tokenizer.controls(ids)
    size = len(ids)
    # Padding is free room. Where it doubles as the end token, one of it closes the last document.
    while controls and controls[-1] == size - 1 and ids[size - 1] == special["pad"]:
        size = controls.pop()
    if size < len(ids) and special["pad"] == special["end"]:
        controls.append(size)
        size += 1
    _refuse_sentinels(builder, ids, controls)

    parts = []
    used = start = 0
    for index, stop in enumerate([*controls, size]):
        closer = ids[stop : min(stop + 1, size)]
        room = len(ids) - used - max(0, len(controls) - index - 1)  # later separators keep their places
        before = ids[start - 1] if start else None
        part = _fragment(builder, ids[start:stop], closer, before, room, key)
        parts.append(part)
        used, start = used + len(part), stop + 1
    return np.frombuffer(b"".join(parts + [builder.token("pad")] * (len(ids) - used)), np.intc).astype(given.dtype)


def _fragment(builder: ExampleBuilder, ids: Ids, closer: Ids, before: int | None, room: int, key: Key) -> Ids:
    """The ids that stand for one fragment and the separator after it, within `room`."""
    special = builder.special
    closers = {special[role]: role for role in ("file", "end") if role in special}
    closes = closers.get(closer[0]) if len(closer) else "end"
    # A repository's name, and text that runs into any other control token, are metadata.
    is_name = before is not None and before == special.get("repo")
    if closes and not is_name and len(ids):
        # Drawn from the ids, so that a fragment which stays plain is never decoded.
        draws = draw(fingerprint(builder.transform.seed, key, ids.tobytes()))
        if happens(draws.apply, builder.transform.rate) and (found := _source(builder, ids, closes, before)):
            source, lead = found
            with contextlib.suppress(LossyText):
                if example := builder.fit(source, 0, room - lead, draws, False, closes):
                    return join([ids[:lead], example[0]])
    keep = room - len(closer)
    while len(closer) and 0 < keep < len(ids) and builder.tokenizer.inside[ids[keep]]:
        keep -= 1
    return join([ids[:keep], closer])


def _source(builder: ExampleBuilder, ids: Ids, closes: str, before: int | None) -> tuple[Tokenized, int] | None:
    """The fragment's whole characters, and how many tokens before them finish an earlier character."""
    tokenizer, transform = builder.tokenizer, builder.transform
    lead, stop = 0, len(ids)
    while lead < stop and tokenizer.inside[ids[lead]]:
        lead += 1
    while True:
        try:
            text = tokenizer.decode(ids[lead:stop]).decode()
            break
        except UnicodeDecodeError as error:
            if error.reason != "unexpected end of data":
                return None
            stop -= 1
    spaced = bool(builder.space and before is not None and text.startswith(" "))
    text = text[spaced:]
    # After a file separator, or a token such as StarCoder's <filename>, the first line is not code.
    openers = ["end", "bos", "pad", *([] if transform.preset.path else ["file"])]
    pinned = 0 if before is None or before in map(builder.special.get, openers) else text.find("\n") + 1
    if len(text) <= pinned:
        return None
    language = language_of_path(text[: pinned - 1]) if pinned else None
    block = Block(text, b"", (), closes, pinned, False, language)
    return Tokenized(block, join([ids[lead:stop], builder.token(closes)]), tokenizer, spaced), lead


def _checked(builder: ExampleBuilder, row: npt.ArrayLike) -> npt.NDArray[Any]:
    ids = np.asarray(row)
    if ids.ndim != 1 or (ids.dtype.kind not in "iu" and ids.size):
        raise FimError(f"row is {brief(row)}; give one row of token ids, as a list or a 1-D array.")
    size = len(builder.tokenizer.widths)
    if ids.size and ids.astype(np.uint64).max() >= size:  # a negative id wraps round
        at = int(np.flatnonzero((ids < 0) | (ids >= size))[0])
        raise FimError(
            f"row[{at}] is {ids[at]}, outside the vocabulary of {size} ids. Use the tokenizer that packed it."
        )
    return ids if ids.size and size <= 2 ** (8 * ids.itemsize - (ids.dtype.kind == "i")) else ids.astype(np.int64)


def _refuse_sentinels(builder: ExampleBuilder, ids: Ids, controls: list[int]) -> None:
    sentinels = {builder.special.get(role) for role in ("prefix", "suffix", "middle")}
    for at in controls:
        if ids[at] in sentinels:
            raise FimError(
                f"row[{at}] is the sentinel {ids[at]}, so the row was transformed already. Give plain rows, "
                "or train on this data without a second transform."
            )
