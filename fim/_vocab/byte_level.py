"""Byte-level BPE as a Hugging Face tokenizer.json spells it."""

import json
from typing import Any

# Each byte is spelled as one printable character: itself, or one from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_SHIFTED = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTE_TO_CHAR = {byte: byte for byte in _PRINTABLE} | {byte: 256 + index for index, byte in enumerate(_SHIFTED)}
CHAR_TO_BYTE = {char: byte for byte, char in BYTE_TO_CHAR.items()}


def byte_level_step(*, splits_words: bool = True) -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": splits_words}


def added_token(content: str, number: int) -> dict[str, Any]:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": number, "content": content, **flags, "special": True}


def byte_level_json(
    pieces: list[bytes], merges: list[tuple[bytes, bytes]], named: dict[str, int], splitter: dict[str, Any]
) -> str:
    """A tokenizer.json. Unused ids get a placeholder, so that later ones keep theirs."""
    names = {number: token for token, number in named.items()}
    vocab = {}
    for number, piece in enumerate(pieces):
        spelling = _spell(piece) or names.get(number, f"<|unused {number}|>")
        vocab[spelling] = number
    model = {"type": "BPE", "vocab": vocab, "merges": [[_spell(left), _spell(right)] for left, right in merges]}
    return json.dumps(
        {
            "version": "1.0",
            "added_tokens": [added_token(token, number) for number, token in sorted(names.items())],
            "normalizer": None,
            "pre_tokenizer": splitter,
            "post_processor": None,
            "decoder": byte_level_step(),
            "model": model,
        }
    )


def _spell(piece: bytes) -> str:
    return piece.decode("latin-1").translate(BYTE_TO_CHAR)
