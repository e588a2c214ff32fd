"""Python's own library as a corpus."""

import random
import sysconfig
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers

ADDED_TOKENS = 4  # three sentinels and the end token
BYTE_VOCABULARY = 256 + ADDED_TOKENS
SHORTEST_HELD_OUT = 2000  # characters
SKIPPED = {"site-packages", "test", "tests", "encodings", "pydoc_data"}  # generated tables and odd files


class Corpus(NamedTuple):
    training: list[str]
    validation: list[str]  # for choosing among settings
    test: list[str]  # for confirming the choice


def load(count: int | None) -> Corpus:
    """The first `count` files of a fixed shuffle, or all of them. Each held-out part takes a tenth."""
    root = Path(sysconfig.get_path("stdlib"))
    paths = [path for path in sorted(root.rglob("*.py")) if SKIPPED.isdisjoint(path.relative_to(root).parts)]
    random.Random(0).shuffle(paths)
    texts = list(dict.fromkeys(path.read_text(encoding="utf-8") for path in paths[:count]))
    tenth = len(texts) // 10
    return Corpus(
        training=texts[2 * tenth :],
        validation=[text for text in texts[:tenth] if len(text) >= SHORTEST_HELD_OUT],
        test=[text for text in texts[tenth : 2 * tenth] if len(text) >= SHORTEST_HELD_OUT],
    )


def train_tokenizer(texts: list[str], size: int) -> Any:
    """Byte-level BPE. `size` counts the tokens that the encoder adds."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=size - ADDED_TOKENS,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer
