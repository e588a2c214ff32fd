"""A tiktoken plugin, so that `fim` finds by name the encodings that the tests train.

conftest.py puts this folder on the path, and its `tiktoken_encoding` fixture writes the ranks.
"""

import itertools
import os

from tiktoken.load import load_tiktoken_bpe

WORDS = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
WORDS_AND_SHORT_NUMBERS = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
SENTINELS = ["<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"]


def trained_ranks():
    return load_tiktoken_bpe(os.environ["TRAINED_RANKS"])


def encoding(name, pattern, ranks, sentinels):
    special_tokens = {token: len(ranks) + i for i, token in enumerate(["<|endoftext|>", *sentinels])}
    return {"name": name, "pat_str": pattern, "mergeable_ranks": ranks, "special_tokens": special_tokens}


def trained_base():
    """Like p50k_base: no sentinels."""
    return encoding("trained_base", WORDS, trained_ranks(), [])


def trained_edit():
    """Like p50k_edit: the same ranks, with the sentinels."""
    return encoding("trained_edit", WORDS, trained_ranks(), SENTINELS)


def trained_large():
    """Like cl100k_base: too many ids for 16 bits. Every pair of bytes is a token, and ASCII pairs come last."""
    ranks = trained_ranks()
    for pair in itertools.product(reversed(range(256)), repeat=2):
        ranks.setdefault(bytes(pair), len(ranks))
    return encoding("trained_large", WORDS_AND_SHORT_NUMBERS, ranks, SENTINELS)


ENCODING_CONSTRUCTORS = {build.__name__: build for build in (trained_base, trained_edit, trained_large)}
