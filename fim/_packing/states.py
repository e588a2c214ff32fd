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
from fim._core.preset import Preset
from fim._core.sections import Section, are_in_order
from fim._core.transform import transform_identity
from fim._packing.examples import ExampleBuilder
from fim._packing.rules import Packing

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
    owed: Count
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
    return packing.as_begun(saved) if isinstance(saved, Mapping) else packing


def checked_state(state: object, shape: type, identity: Mapping[str, Any]) -> dict[str, Any]:
    """A saved state in today's version. One that was saved with other settings is refused."""
    if not isinstance(state, Mapping) or "format_version" not in state:
        raise FimError(f"The state is {brief(state)}, which has no format version. Give the result of state_dict().")
    upgraded = STATE.upgrade(state, "The state")
    cause = misfit(upgraded, shape)
    if cause:
        raise damaged_state(cause)
    saved = upgraded["identity"]
    if saved.get("special_ids") is None:
        saved = saved | {"special_ids": identity["special_ids"]}
    difference = first_difference(saved, identity)
    if difference:
        raise FimError(
            f"The state was saved with {difference.name} {setting_in_words(difference.saved)}, and this loader has "
            f"{setting_in_words(difference.now)}. Resume with the same settings."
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
    if block.sections and (block.pinned or not are_in_order(block.sections, len(block.text))):
        raise damaged_state("it holds files that do not fit their text")
    if block.pinned > len(block.text) or block.text != without_surrogates(block.text):
        raise damaged_state("it holds a text that no loader saves")
    return block
