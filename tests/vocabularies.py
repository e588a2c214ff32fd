"""Tokenizers that the tests train, so that a fresh clone needs no published one."""

import base64
import functools

import pytest
from support import AWKWARD, code_documents
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, trainers

SIZE = 2000


def published(*values):
    """A parameter that repeats a test on a published tokenizer. The quick run leaves this second check out."""
    return pytest.param(*values, marks=pytest.mark.slow)


# Names for `tiktoken_encoding`. The trained ones are defined in plugins/tiktoken_ext/trained.py.
WITHOUT_SENTINELS = ["trained_base", published("p50k_base")]
SMALL = ["trained_edit", published("p50k_edit")]
LARGE = ["trained_large", published("cl100k_base")]

# tiktoken caches a published encoding's ranks under the SHA-1 of their address.
CACHE_NAMES = {
    "p50k_base": "ec7223a39ce59f226a68acc30dc1af2788490e15",
    "p50k_edit": "ec7223a39ce59f226a68acc30dc1af2788490e15",
    "cl100k_base": "9b5ad71b2ce5302211f9c61530b329a4922fc6a4",
}


@functools.cache
def _trained_json():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=SIZE, initial_alphabet=alphabet, max_token_length=16, show_progress=False)
    # From the awkward texts it learns tokens that start or end inside a character.
    tokenizer.train_from_iterator([*code_documents(60), *AWKWARD], trainer)
    return tokenizer.to_str()


def trained_tokenizer():
    """A byte-level BPE of SIZE tokens, none of them special."""
    return Tokenizer.from_str(_trained_json())


def deepseek_style():
    """As in DeepSeek's tokenizer.json, the sentinels are added tokens that are flagged `special: false`."""
    tokenizer = trained_tokenizer()
    tokenizer.add_special_tokens(["<｜begin▁of▁sentence｜>", "<｜end▁of▁sentence｜>"])
    sentinels = "<｜fim▁hole｜>", "<｜fim▁begin｜>", "<｜fim▁end｜>"
    tokenizer.add_tokens([AddedToken(token, special=False, normalized=True) for token in sentinels])
    return tokenizer


def write_ranks(path):
    """Saves the trained vocabulary in tiktoken's format."""
    # A tokenizer.json spells a printable byte as itself, and the others as the characters from 256 up.
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + i): byte for i, byte in enumerate(others)}
    with path.open("wb") as file:
        for token, rank in trained_tokenizer().get_vocab().items():
            file.write(b"%b %d\n" % (base64.b64encode(bytes(byte_of[character] for character in token)), rank))
    return path
