"""Loader states: their stored format, their migrations, and the settings that they must agree with."""

import hashlib
import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fim._base.errors import FimError, short_repr
from fim._base.stored import Count, StoredFormat, describe_setting, first_difference, type_error_in
from fim._base.text import without_surrogates
from fim._core.blocks import Block, Section, sections_are_valid
from fim._core.draws import Key, fingerprint
from fim._core.presets import Preset
from fim._core.transform import transform_identity
from fim._packing.examples import ExampleBuilder
from fim._packing.packer import Packing

# How a state of version 1 may name each preset that has been corrected since, and how it is named now.
_CORRECTED_PRESETS = {
    "starcoder 84d51c9b2dac": "starcoder 5936eb240d73",
    "granite 84d51c9b2dac": "granite 5936eb240d73",
    "deepseek 35e8fbc13aef": "deepseek bb16c236811f",
    "codegemma 538eb49712cb": "codegemma 8e04a1615f4c",
    "olmo 3db444fde549": "olmo 16281a43a498",
}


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
    """The state of a `Packer`, or of one chunk. The first fields after `identity` are `SourceCursor.location`."""

    identity: dict[str, Any]
    position: Count
    last_seen: str
    source: Any
    leftover: list[_StoredBlock]  # taken from the source, and not yet wholly in rows
    placed: Count  # ids of the first leftover block; with best-fit, rows given from the window
    owed: Count  # `StreamPacker.deferred`
    window: str = ""  # with best-fit, a checksum of the window's rows


class ShardState(Struct):
    """The state of one worker of a `PackedDataset`."""

    identity: dict[str, Any]
    epoch: Count
    stretch: Count  # the chunk in progress
    stretch_size: Annotated[int, Meta(ge=1)] | None  # documents per chunk; None for a source that is no sequence
    packer: StreamState


def _to_version_2(state: dict[str, Any]) -> dict[str, Any]:
    """Migrates a state, keeping its place in the data. From there on, rows follow today's rules."""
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


def loader_identity(builder: ExampleBuilder, packing: Packing, key: Key) -> dict[str, Any]:
    """Returns everything that decides the rows, as plain JSON values."""
    return {
        **transform_identity(builder.transform),
        "preset": _preset_identity(builder.transform.preset),
        "tokenizer": builder.vocabulary.digest[:16],
        "special_ids": dict(builder.special),
        "grammars": dict(builder.splitter.versions),
        **packing.identity(),
        "key": fingerprint(0, key, "").hex()[:16],
    }


def checked_state(state: object, shape: type, identity: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a saved state in today's version, or refuses one that is damaged or has other settings."""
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


def packing_to_continue(packing: Packing, state: Any) -> Packing:
    """Returns the packing with the overflow rule that the state was saved under, for a user who named none."""
    saved = state.get("identity") if isinstance(state, Mapping) else None
    return packing.with_saved_overflow(saved) if isinstance(saved, Mapping) else packing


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


def _preset_identity(preset: Preset) -> str:
    definition = preset.to_dict()
    del definition["name"], definition["unconfirmed"]
    digest = hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()
    return f"{preset.name} {digest[:12]}"
