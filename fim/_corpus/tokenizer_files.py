"""The tokenizer's copy in the output folder, from which workers and later commands load it."""

from pathlib import Path

from fim._base.files import checksum, publishing, write_json
from fim._corpus.settings import Settings
from fim._tokens.encoder import Encoder

FILES = ("tokenizer.json", "tokenizer_config.json")

_loaded: dict[tuple[Path, str], Encoder] = {}


def save_tokenizer(encoder: Encoder, folder: Path, scratch: Path) -> None:
    """tiktoken's own encodings go by name, unless they were extended."""
    vocabulary, preset = encoder._vocabulary, encoder.transform.preset
    if all((folder / name).exists() for name in FILES) or (vocabulary.library == "tiktoken" and not encoder._extended):
        return
    spellings = {number: token for token, number in vocabulary.named.items()}
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": preset.end,
        "pad_token": spellings.get(encoder.special_ids["pad"], preset.end),
        **({"bos_token": preset.bos} if preset.bos else {}),
        "clean_up_tokenization_spaces": False,
    }
    write_json(folder / "tokenizer_config.json", config, scratch)
    with publishing(folder / "tokenizer.json", scratch) as file:
        file.write(vocabulary.to_json().encode())


def saved_checksums(folder: Path) -> dict[str, str]:
    return {name: checksum(folder / name) for name in FILES if (folder / name).exists()}


def remember(encoder: Encoder, folder: Path, run: str) -> None:
    _loaded.clear()
    _loaded[folder, run] = encoder


def encoder_for(settings: Settings, folder: Path, run: str) -> Encoder | None:
    """The run's encoder, loaded once in each process. None for text output."""
    if not settings.tokenizer:
        return None
    if not (encoder := _loaded.get((folder, run))):
        is_saved = (folder / "tokenizer.json").exists() and settings.tokenizer != "bytes"
        source = folder if is_saved else settings.tokenizer
        remember(encoder := Encoder(settings.transform, source, add_sentinels=settings.add_sentinels), folder, run)
    return encoder
