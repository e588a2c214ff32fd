"""What we need from a tokenizer library, and the byte-level pieces that the libraries share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import numpy as np

from fim._tokens.ids import Ids

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_SHIFTED = [byte for byte in range(256) if byte not in _PRINTABLE]
# Byte-level vocabularies spell each byte as one printable character.
BYTE_TO_CHAR = {byte: byte for byte in _PRINTABLE} | {byte: 256 + n for n, byte in enumerate(_SHIFTED)}
CHAR_TO_BYTE = {char: byte for byte, char in BYTE_TO_CHAR.items()}


class Vocabulary(ABC):
    """A reference tokenizer: the definition of the ids."""

    name: str
    library: str
    source: Any  # loads this vocabulary again, and pickles
    named: dict[str, int]  # special and added tokens
    pad: str | None = None
    implicit_space = False  # whether the library puts a space before a text; `encode` never does
    lossless = True  # False where some text may not survive encoding, so each one must be checked
    keeps_ascii = False  # True where ASCII text can at worst lose characters, so a count is check enough

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def digest(self) -> str:
        """A hash of everything that decides the ids."""

    @abstractmethod
    def pieces(self) -> list[bytes]:
        """The text of each id; empty for control tokens."""

    @abstractmethod
    def encode(self, text: str) -> Ids:
        """The ids of ordinary text."""

    @abstractmethod
    def to_json(self) -> str:
        """The vocabulary as a Hugging Face tokenizer.json."""

    def find(self, token: str) -> int | None:
        return self.named.get(token)

    def add(self, tokens: Collection[str]) -> None:
        for token in tokens:
            self.named[token] = self.size

    def reserve(self, tokens: Collection[str]) -> None:  # noqa: B027
        """Make sure that no text encodes to these tokens. Called once, before any text."""

    def fast_engine(self) -> Any:
        """A fastokens tokenizer that should give the same ids, or None if none is needed."""
        return None


class ByteVocabulary(Vocabulary):
    """One id a byte, then the preset's tokens."""

    name = library = source = "bytes"

    def __init__(self) -> None:
        self.named = {}

    @property
    def size(self) -> int:
        return 256 + len(self.named)

    def digest(self) -> str:
        return "bytes"

    def pieces(self) -> list[bytes]:
        return [bytes([byte]) for byte in range(256)] + [b""] * len(self.named)

    def encode(self, text: str) -> Ids:
        return np.frombuffer(text.encode(), np.uint8).astype(np.intc).data

    def to_json(self) -> str:
        return byte_level_json(self.pieces(), [], self.named, {**byte_level_step(), "use_regex": False})


def byte_level_step() -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": True}


def added_token(content: str, number: int) -> dict[str, Any]:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": number, "content": content, **flags, "special": True}


def byte_level_json(
    pieces: list[bytes], merges: list[tuple[bytes, bytes]], named: dict[str, int], splitter: dict[str, Any]
) -> str:
    """A tokenizer.json for byte-level BPE. Unused ids get a placeholder, so that later ones keep theirs."""

    def spell(piece: bytes) -> str:
        return piece.decode("latin-1").translate(BYTE_TO_CHAR)

    names = {number: token for token, number in named.items()}
    vocab = {spell(piece) or names.get(i, f"<|unused {i}|>"): i for i, piece in enumerate(pieces)}
    model = {"type": "BPE", "vocab": vocab, "merges": [[spell(a), spell(b)] for a, b in merges]}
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
