"""Loader states: what they must agree with, and their stored version."""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fim._base.errors import FimError, brief
from fim._base.shapes import Count, misfit
from fim._base.stored import StoredFormat, first_difference, setting_in_words
from fim._base.text import without_surrogates
from fim._core.blocks import Block
from fim._core.draws import Key, fingerprint
from fim._core.editions import editions
from fim._core.preset import Preset
from fim._core.sections import Section, are_in_order
from fim._core.transform import transform_identity
from fim._packing.examples import ExampleBuilder
from fim._packing.rules import Packing

STATE = StoredFormat()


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
    owed: Count
    window: str = ""


class ShareState(Struct):
    identity: dict[str, Any]
    epoch: Count
    stretch: Count
    packer: StreamState


def loader_identity(builder: ExampleBuilder, packing: Packing, key: Key) -> dict[str, Any]:
    """Everything that decides the rows, as plain JSON values."""
    return {
        **transform_identity(builder.transform),
        "preset": _preset_identity(builder.transform.preset),
        "tokenizer": builder.vocabulary.digest[:16],
        "special_ids": dict(builder.special),
        "grammars": dict(builder.splitter.versions),
        "algorithm": builder.transform.algorithm,
        **packing.identity(),
        "key": fingerprint(0, key, "").hex()[:16],
    }


def _preset_identity(preset: Preset) -> str:
    definition = preset.to_dict()
    del definition["name"], definition["unconfirmed"]
    digest = hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()
    return f"{preset.name} {digest[:12]}"


def builder_to_continue(builder: ExampleBuilder, state: Any) -> ExampleBuilder:
    """The same builder, unless the state was saved before a correction. Its pass then ends by the earlier rules."""
    saved = state.get("identity") if isinstance(state, Mapping) else None
    if not isinstance(saved, Mapping):
        return builder  # `checked_state` refuses it
    for edition in editions(builder.transform):
        is_the_saved_one = saved.get("algorithm") == edition.algorithm and saved.get("preset") == _preset_identity(
            edition.preset
        )
        if is_the_saved_one and edition != builder.transform:
            return ExampleBuilder(edition, builder.vocabulary.source, builder.adds_sentinels)
    return builder


def packing_to_continue(packing: Packing, state: Any) -> Packing:
    """For a loader whose user named no overflow rule: it takes the one that the state was saved under."""
    saved = state.get("identity") if isinstance(state, Mapping) else None
    return packing.as_begun(saved) if isinstance(saved, Mapping) else packing


def checked_state(state: object, shape: type, identity: Mapping[str, Any]) -> dict[str, Any]:
    """A saved state in today's version. One that was saved with other settings is refused."""
    if not isinstance(state, Mapping) or "format_version" not in state:
        raise FimError(f"The state is {brief(state)}, which has no format version. Give the result of state_dict().")
    upgraded = STATE.upgrade(state, "The state")
    cause = misfit(upgraded, shape)
    if cause:
        raise damaged_state(cause)
    difference = first_difference(upgraded["identity"], identity)
    if difference:
        raise FimError(
            f"The state was saved with {difference.name} {setting_in_words(difference.saved)}, and this loader has "
            f"{setting_in_words(difference.now)}. Resume with the same settings."
        )
    return upgraded


def damaged_state(cause: str) -> FimError:
    return FimError(f"The state is damaged, or from another kind of loader ({cause}). Give what state_dict() gave.")


def block_to_json(block: Block) -> dict[str, Any]:
    stored = block._asdict() | {"seed": block.seed.hex(), "opens": list(block.opens)}
    if block.sections:
        stored["sections"] = [list(section) for section in block.sections]
    else:
        del stored["sections"]  # so that an earlier release can load the state
    return stored


def block_from_json(stored: dict[str, Any]) -> Block:
    values: dict[str, Any] = stored | {"seed": bytes.fromhex(stored["seed"]), "opens": tuple(stored["opens"])}
    values["sections"] = tuple(Section(*section) for section in stored.get("sections", ()))
    block = Block(**values)
    if block.sections and (block.pinned or not are_in_order(block.sections, len(block.text))):
        raise damaged_state("it holds files that do not fit their text")
    if block.pinned > len(block.text) or block.text != without_surrogates(block.text):
        raise damaged_state("it holds a text that no loader saves")
    return block
