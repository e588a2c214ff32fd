"""Loader states: what they must agree with, and their stored version."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from fim._base.errors import FimError, brief
from fim._base.stored import StoredFormat, first_difference
from fim._core.blocks import Block
from fim._core.draws import Key, fingerprint
from fim._core.transform import transform_identity
from fim._packing.examples import ExampleBuilder
from fim._packing.filler import Packing

STATE = StoredFormat()


def loader_identity(builder: ExampleBuilder, packing: Packing, key: Key) -> dict[str, Any]:
    """Everything that decides the rows, as plain JSON values."""
    preset = builder.transform.preset
    definition = preset.to_dict()
    del definition["name"], definition["unconfirmed"]
    digest = hashlib.sha256(json.dumps(definition, sort_keys=True).encode()).hexdigest()
    return {
        **transform_identity(builder.transform),
        "preset": f"{preset.name} {digest[:12]}",
        "tokenizer": builder.vocabulary.digest[:16],
        "special_ids": dict(builder.special),
        "grammars": dict(builder.splitter.versions),
        "algorithm": builder.transform.algorithm,
        **packing.identity(),
        "key": fingerprint(0, key, "").hex()[:16],
    }


def checked_state(state: object, identity: Mapping[str, Any]) -> dict[str, Any]:
    """A saved state in today's version. One that was saved with other settings is refused."""
    if not isinstance(state, Mapping) or "format_version" not in state:
        raise FimError(f"The state is {brief(state)}, which has no format version. Give the result of state_dict().")
    upgraded = STATE.upgrade(state, "The state")
    difference = first_difference(upgraded["identity"], identity)
    if difference:
        raise FimError(
            f"The state was saved with {difference.name} {difference.saved!r}, and this loader has "
            f"{difference.now!r}. Resume with the same settings."
        )
    return upgraded


def block_to_json(block: Block) -> dict[str, Any]:
    return block._asdict() | {"seed": block.seed.hex(), "opens": list(block.opens)}


def block_from_json(stored: dict[str, Any]) -> Block:
    values: dict[str, Any] = stored | {"seed": bytes.fromhex(stored["seed"]), "opens": tuple(stored["opens"])}
    return Block(**values)
