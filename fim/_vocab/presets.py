"""The rule from a tokenizer to its preset, and from a preset to its tokenizer."""

from fim._base.errors import FimError
from fim._core.families import PRESETS, TOKENIZERS
from fim._core.formatter import Formatter
from fim._core.preset import Preset
from fim._vocab.load import load_vocabulary as load_vocabulary
from fim._vocab.vocabulary import Vocabulary

DEFAULT_PRESET = PRESETS["openai"]


def tokenizer_for(preset: Preset) -> str:
    """Returns the Hub model whose tokenizer a preset takes where none is named."""
    if preset.name not in TOKENIZERS:
        raise FimError(
            f"Preset {preset.name!r} has no tokenizer of its own, and another model's token ids would be wrong. "
            "Give the model's with --tokenizer (tokenizer= in Python)."
        )
    return TOKENIZERS[preset.name]


def needs_added_sentinels(preset: Preset) -> bool:
    """Returns whether the preset's own tokenizer lacks its sentinels, as GPT-2's does."""
    return preset.name == DEFAULT_PRESET.name


def fitting_presets(vocabulary: Vocabulary) -> list[Preset]:
    """Returns the built-in presets whose sentinels and EOS token the vocabulary has."""
    return [preset for preset in PRESETS.values() if set(Formatter(preset).required) <= _found(vocabulary, preset)]


def preset_for(vocabulary: Vocabulary) -> Preset | None:
    """Returns the preset of the vocabulary's own family, or None if no preset fits it.

    Families share sentinels: Qwen's vocabulary has those of openai, qwen and olmo. Their other tokens tell them
    apart. Where they do not, this refuses.
    """
    fitting = fitting_presets(vocabulary)
    if not fitting:
        return None
    candidates = [preset for preset in fitting if TOKENIZERS.get(preset.name) == vocabulary.name]
    if not candidates:
        candidates = _with_most_tokens(vocabulary, fitting)
    if len(candidates) != 1:
        raise FimError(
            f"Tokenizer {vocabulary.name} fits several presets: {', '.join(preset.name for preset in fitting)}. "
            "Give the model's own with --preset (preset= in Python)."
        )
    return candidates[0]


def _with_most_tokens(vocabulary: Vocabulary, fitting: list[Preset]) -> list[Preset]:
    """Returns the presets that account for all that the vocabulary has of any candidate's tokens.

    Among several, one that lacks none of its tokens wins.
    """
    candidates = [preset for preset in fitting if _repository_tokens(preset) <= _found(vocabulary, preset)] or fitting
    found = {token for preset in candidates for token in _found(vocabulary, preset)}
    best = [preset for preset in candidates if found <= set(preset.stop_tokens)]
    return [preset for preset in best if found == set(preset.stop_tokens)] or best


def _found(vocabulary: Vocabulary, preset: Preset) -> set[str]:
    return {token for token in preset.stop_tokens if vocabulary.find(token) is not None}


def _repository_tokens(preset: Preset) -> set[str]:
    tokens = [preset.repo] if preset.file_may_be_text else [preset.repo, preset.file]
    return {token for token in tokens if token}
