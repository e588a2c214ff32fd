"""A place in a Python source of documents, which can be saved and found again."""

import copy
import hashlib
import itertools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fim._base.errors import FimError, short_repr
from fim._base.stored import Count, StoredFormat, describe_setting, first_difference, type_error_in
from fim._base.text import without_surrogates
from fim._core.blocks import Block, Section, sections_are_valid
from fim._core.draws import Key, fingerprint
from fim._core.presets import Preset
from fim._core.repositories import Repository
from fim._core.transform import transform_identity
from fim._packing.encoder import Encoder, builder_of
from fim._packing.examples import ExampleBuilder
from fim._packing.packer import Packing

# --- A place in a Python source of documents, which can be saved and found again.


def builder_for(texts: object, encoder: object) -> ExampleBuilder:
    """Checks a loader's first two arguments."""
    # Iterating any of these would pack characters, keys or a data frame's column names.
    is_one_thing = isinstance(texts, str | bytes | Mapping | os.PathLike | Repository) or hasattr(texts, "iloc")
    if is_one_thing or not isinstance(encoder, Encoder):
        raise FimError(
            f"The source is a {type(texts).__name__} and the encoder a {type(encoder).__name__}; give an iterable "
            "of documents, such as frame['text'].tolist(), and a fim.Encoder."
        )
    return builder_of(encoder)


def blocks_of_item(builder: ExampleBuilder, item: object, index: int, key: Key) -> list[Block]:
    try:
        return builder.blocks(item, key)
    except FimError as error:
        raise FimError(f"Item {index} of the source: {error}") from None


class SourceCursor:
    """With `first_index`, items are numbered from it and each has a key of its own, so equal ones get other cuts."""

    def __init__(self, texts: Iterable[Any], key: Key, first_index: int | None) -> None:
        self._texts: Any = texts
        self._key = key
        self._first_index = first_index
        self._keeps_state = _has_exact_state(texts)  # otherwise it is read again, and skipped ahead
        self._state_at_first: Any = None  # such a source's state before we first moved it
        self.can_go_back = self._keeps_state or not isinstance(texts, Iterator)
        self.start_over()

    def start_over(self) -> None:
        self.go_to({"position": 0, "last_seen": "", "source": None})

    def go_to(self, place: Mapping[str, Any]) -> None:
        self._position: int = place["position"]  # items taken from the source
        self._last_seen: str = place["last_seen"]  # a short hash of the last of them
        self._source_state: Any = copy.deepcopy(place["source"])  # until the source is opened
        self._is_open = False

    def rewind_source(self) -> None:
        """Puts a source that keeps its own state back where we found it, for another cursor."""
        if self._state_at_first:
            self._texts.load_state_dict(copy.deepcopy(self._state_at_first))

    def place(self) -> dict[str, Any]:
        """As plain JSON values."""
        source_state = self._source_state
        if self._keeps_state and self._is_open:
            source_state = self._texts.state_dict()
        return {"position": self._position, "last_seen": self._last_seen, "source": copy.deepcopy(source_state)}

    def open(self, builder: ExampleBuilder) -> Iterator[list[Block]]:
        """Each document's blocks, from just after the items already taken."""
        if self._keeps_state:
            state = self._source_state or copy.deepcopy(self._state_at_first)
            if not self._state_at_first:
                self._state_at_first = copy.deepcopy(self._texts.state_dict())
            if state:
                self._texts.load_state_dict(state)
        items: Iterator[Any] = iter(self._texts)
        if self._position and not self._keeps_state:
            self._skip_taken(builder, items)
        return self._documents(builder, items)

    def _skip_taken(self, builder: ExampleBuilder, items: Iterator[Any]) -> None:
        index = self._position - 1
        last_taken = list(itertools.islice(items, index, index + 1))
        if not last_taken or _glance(self._blocks_of(builder, last_taken[0], index)) != self._last_seen:
            raise FimError(
                f"Document {self._position} of the source is not the one that the state was saved at. "
                "Resume with the same documents in the same order."
            )

    def _documents(self, builder: ExampleBuilder, items: Iterator[Any]) -> Iterator[list[Block]]:
        self._is_open = True  # only now, since a source's own state may be stale until it is read from
        for item in items:
            blocks = self._blocks_of(builder, item, self._position)
            self._position += 1
            self._last_seen = _glance(blocks)
            yield blocks

    def _blocks_of(self, builder: ExampleBuilder, item: object, index: int) -> list[Block]:
        key = self._key if self._first_index is None else (self._key, self._first_index + index)
        return blocks_of_item(builder, item, index, key)


def _has_exact_state(texts: object) -> bool:
    """A shuffled `datasets` stream leaves its buffer out of its state, so it is replayed instead."""
    has_state = hasattr(texts, "state_dict") and hasattr(texts, "load_state_dict")
    return has_state and not _has_shuffle_buffer(getattr(texts, "_ex_iterable", None))


def _has_shuffle_buffer(step: object) -> bool:
    """Whether this step of a `datasets` stream, or one that it reads from, shuffles in a buffer."""
    if step is None:
        return False
    earlier = [getattr(step, "ex_iterable", None), *getattr(step, "ex_iterables", ())]
    return "BufferShuffled" in type(step).__name__ or any(map(_has_shuffle_buffer, earlier))


def _glance(blocks: list[Block]) -> str:
    return blocks[-1].seed[:8].hex() if blocks else ""


# --- Loader states: what they must agree with, and their stored version.

# How a state of version 1 may name each preset that has been corrected since, and how it is named now.
_CORRECTED_PRESETS = {
    "starcoder 84d51c9b2dac": "starcoder 5936eb240d73",
    "granite 84d51c9b2dac": "granite 5936eb240d73",
    "deepseek 35e8fbc13aef": "deepseek bb16c236811f",
    "codegemma 538eb49712cb": "codegemma 8e04a1615f4c",
    "olmo 3db444fde549": "olmo 16281a43a498",
}


def _to_version_2(state: dict[str, Any]) -> dict[str, Any]:
    """Keeps the state's place in the data. From there on, rows follow today's rules."""
    if not isinstance(state.get("identity"), dict):
        return state  # `checked_state` refuses it
    identity = dict(state["identity"])
    state = state | {"identity": identity}
    if "documents_in_a_stretch" in identity:
        state["stretch_size"] = identity.pop("documents_in_a_stretch")
    if str(identity.get("preset")) in _CORRECTED_PRESETS:
        identity["preset"] = _CORRECTED_PRESETS[identity["preset"]]
        identity["special_ids"] = None  # the corrected preset may have more
    has_other_cuts = identity.pop("algorithm", None) == 1 and "syntax" in str(identity.get("span"))
    if has_other_cuts and identity.get("level") == "document" and "placed" in state:
        state["placed"] = 0  # it counts the ids of an example that is now cut elsewhere
    return state


STATE = StoredFormat([_to_version_2])


class _StoredBlock(Struct, forbid_unknown_fields=True):
    text: str
    seed: Annotated[str, Meta(pattern=r"\A([0-9a-f]{2})*\Z")]
    opens: list[Literal["bos", "repo"]]
    closes: Literal["end", "file"]
    pinned: Count
    fixed: bool
    language: str | None
    has_header: bool = False
    repository: str | None = None
    sections: tuple[tuple[Count, Count, str | None], ...] = ()


class StreamState(Struct):
    identity: dict[str, Any]
    position: Count
    last_seen: str
    source: Any
    leftover: list[_StoredBlock]
    placed: Count
    deferred: Count
    window: str = ""


class ShareState(Struct):
    identity: dict[str, Any]
    epoch: Count
    stretch: Count
    stretch_size: Annotated[int, Meta(ge=1)] | None  # in documents; None for a source that is no sequence
    packer: StreamState


def loader_identity(builder: ExampleBuilder, packing: Packing, key: Key) -> dict[str, Any]:
    """Everything that decides the rows, as plain JSON values."""
    return {
        **transform_identity(builder.transform),
        "preset": _preset_identity(builder.transform.preset),
        "tokenizer": builder.vocabulary.digest[:16],
        "special_ids": dict(builder.special),
        "grammars": dict(builder.splitter.versions),
        **packing.identity(),
        "key": fingerprint(0, key, "").hex()[:16],
    }


def _preset_identity(preset: Preset) -> str:
    definition = preset.to_dict()
    del definition["name"], definition["unconfirmed"]
    digest = hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()
    return f"{preset.name} {digest[:12]}"


def packing_to_continue(packing: Packing, state: Any) -> Packing:
    """For a loader whose user named no overflow rule: it takes the one that the state was saved under."""
    saved = state.get("identity") if isinstance(state, Mapping) else None
    return packing.with_saved_overflow(saved) if isinstance(saved, Mapping) else packing


def checked_state(state: object, shape: type, identity: Mapping[str, Any]) -> dict[str, Any]:
    """A saved state in today's version. One that was saved with other settings is refused."""
    if not isinstance(state, Mapping) or "format_version" not in state:
        raise FimError(
            f"The state is {short_repr(state)}, which has no format version. Give the result of state_dict()."
        )
    upgraded = STATE.upgrade(state, "The state")
    cause = type_error_in(upgraded, shape)
    if cause:
        raise damaged_state(cause)
    saved = upgraded["identity"]
    if saved.get("special_ids") is None:
        saved = saved | {"special_ids": identity["special_ids"]}
    difference = first_difference(saved, identity)
    if difference:
        raise FimError(
            f"The state was saved with {difference.name} {describe_setting(difference.saved)}, and this loader has "
            f"{describe_setting(difference.now)}. Resume with the same settings."
        )
    return upgraded


def damaged_state(cause: str) -> FimError:
    return FimError(f"The state is damaged, or from another kind of loader ({cause}). Give what state_dict() gave.")


def block_to_json(block: Block) -> dict[str, Any]:
    sections = [list(section) for section in block.sections]
    return block._asdict() | {"seed": block.seed.hex(), "opens": list(block.opens), "sections": sections}


def block_from_json(stored: dict[str, Any]) -> Block:
    values: dict[str, Any] = stored | {"seed": bytes.fromhex(stored["seed"]), "opens": tuple(stored["opens"])}
    values["sections"] = tuple(Section(*section) for section in stored.get("sections", ()))
    block = Block(**values)
    if block.sections and (block.pinned or not sections_are_valid(block.sections, len(block.text))):
        raise damaged_state("it holds files that do not fit their text")
    if block.pinned > len(block.text) or block.text != without_surrogates(block.text):
        raise damaged_state("it holds a text that no loader saves")
    return block
