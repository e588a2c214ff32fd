"""Matching a preset's tokens to a vocabulary's ids."""

import re
import unicodedata

from fim._base.errors import MissingTokens
from fim._core.families import PRESETS
from fim._core.preset import Preset
from fim._tokens.vocabulary import Vocabulary

ROLES = ("prefix", "middle", "suffix", "end", "middle_end", "bos", "repo", "file")


def bind(vocabulary: Vocabulary, preset: Preset, add: bool) -> dict[str, int]:
    """The id of each of the preset's tokens by role, after appending the missing ones if `add`."""
    tokens = {role: getattr(preset, role) for role in ROLES if getattr(preset, role)}
    missing = [token for token in dict.fromkeys(tokens.values()) if vocabulary.find(token) is None]
    if add:
        vocabulary.add(missing)
    elif required := [token for token in missing if token in preset._required]:
        raise MissingTokens(explain_missing(vocabulary, preset, required))
    ids = {role: number for role, token in tokens.items() if (number := vocabulary.find(token)) is not None}
    pads = [vocabulary.named[token] for token in (vocabulary.pad, preset.pad) if token in vocabulary.named]
    ids["pad"] = pads[0] if pads else ids["end"]

    # Another family's sentinel is no more a part of a document than this one's.
    others = {token for family in PRESETS.values() for token in family._controls} | {vocabulary.pad or preset.end}
    vocabulary.reserve({*tokens.values(), *({*preset._controls, *others} & vocabulary.named.keys())})
    return ids


def explain_missing(vocabulary: Vocabulary, preset: Preset, missing: list[str]) -> str:
    lines = [
        f"Tokenizer {vocabulary.name} has no single token for {', '.join(missing)}, which preset {preset.name!r} needs."
    ]
    lines += [
        f"It has the look-alike {other!a} where the preset has {token!a}."
        for token in missing
        for other in vocabulary.named
        if _skeleton(other) == _skeleton(token)
    ]
    fits = [name for name, p in PRESETS.items() if all(vocabulary.find(t) is not None for t in p._required)]
    lines.append(f"Presets that fit it: {', '.join(fits)}." if fits else "No built-in preset fits it.")
    return " ".join(lines)


def _skeleton(token: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", token)).lower()
