"""Matching a preset's tokens to a vocabulary's ids."""

import re
import unicodedata

from fim._base.errors import MissingTokens
from fim._core.families import PRESETS
from fim._core.formatter import Formatter
from fim._core.preset import Preset
from fim._vocab.presets import fitting_presets
from fim._vocab.vocabulary import Vocabulary

# Missing tokens are appended in this order, so it decides their ids.
ROLES = ("prefix", "middle", "suffix", "end", "middle_end", "bos", "repo", "file")


def bind(vocabulary: Vocabulary, preset: Preset, add: bool) -> dict[str, int]:
    """The id of each of the preset's tokens by role, after appending the missing ones if `add`.

    A header's markers go by their spellings.
    """
    tokens = {role: getattr(preset, role) for role in ROLES if getattr(preset, role)}
    missing = [token for token in dict.fromkeys(tokens.values()) if vocabulary.find(token) is None]
    if add:
        vocabulary.append(missing)
    else:
        required = Formatter(preset).required
        require_tokens(vocabulary, preset, [token for token in missing if token in required])

    ids = {}
    for role, token in tokens.items():
        number = vocabulary.find(token)
        if number is not None:
            ids[role] = number
    ids |= {marker: vocabulary.named[marker] for marker in preset.header if marker in vocabulary.named}
    pads = [vocabulary.named[token] for token in (vocabulary.pad, preset.pad) if token in vocabulary.named]
    ids["pad"] = pads[0] if pads else ids["end"]

    # Another family's sentinel is no more a part of a document than this one's.
    controls = {token for family in (preset, *PRESETS.values()) for token in family.stop_tokens}
    controls.add(vocabulary.pad or preset.end)
    vocabulary.reserve(set(tokens.values()) | (controls & vocabulary.named.keys()))
    return ids


def require_tokens(vocabulary: Vocabulary, preset: Preset, tokens: list[str]) -> None:
    missing = [token for token in tokens if vocabulary.find(token) is None]
    if not missing:
        return
    sentences = [
        f"Tokenizer {vocabulary.name} has no single token for {', '.join(missing)}, which preset {preset.name!r} needs."
    ]
    for token in missing:
        for other in vocabulary.named:
            if _skeleton(other) == _skeleton(token):
                sentences.append(f"It has the look-alike {other!a} where the preset has {token!a}.")
    fitting = [family.name for family in fitting_presets(vocabulary)]
    sentences.append(f"Presets that fit it: {', '.join(fitting)}." if fitting else "No built-in preset fits it.")
    raise MissingTokens(" ".join(sentences))


def _skeleton(token: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", token)).lower()
