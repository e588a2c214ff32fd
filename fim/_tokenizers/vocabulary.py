"""What we need from a tokenizer library, and the vocabulary that needs none."""

import json
from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import numpy as np

# --- Runs of token ids, as int32 memory views: slicing and joining them costs a fraction of NumPy's calls.

Ids: TypeAlias = "memoryview[int]"


def ids_of(numbers: Iterable[int]) -> Ids:
    return memoryview(array("i", numbers))


def join(parts: Iterable[Ids]) -> Ids:
    return memoryview(b"".join(parts)).cast("i")


NO_IDS = join(())


# --- Byte-level BPE as a Hugging Face tokenizer.json spells it.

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


# --- What we need from a tokenizer library, and the vocabulary that needs none.


class Vocabulary(ABC):
    """A reference tokenizer: the definition of the ids."""

    name: str
    library: str
    source: Any  # loads this vocabulary again, and pickles
    named: dict[str, int]  # special and added tokens
    appended: tuple[str, ...] = ()  # those among them that we added
    pad: str | None = None
    caution: str | None = None  # for whoever chose it
    implicit_space = False  # whether the library puts a space before a text; `encode` never does
    marks_spaces = False  # whether the library reads a literal U+2581 as a space; `encode` never does
    normal_forms: tuple[str, ...] = ()  # that the library puts a text in; `encode` never does
    lossless = True  # False where some text may not survive encoding, so each one must be checked
    keeps_ascii = False  # True where ASCII text can at worst lose characters, so a count is check enough

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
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

    def append(self, tokens: Collection[str]) -> None:
        for token in tokens:
            self.named[token] = self.size
        self.appended += tuple(tokens)

    def reserve(self, tokens: Collection[str]) -> None:  # noqa: B027
        """Make sure that no text encodes to these tokens. Called once, before any text."""

    def normalise(self, text: str) -> str:
        """The text in `normal_forms`, as the model saw all its text."""
        return text

    def fast_engine(self) -> Any:
        """A fastokens tokenizer that should give the same ids, or None if none is needed."""
        return None


class ByteVocabulary(Vocabulary):
    """One id a byte, then the preset's tokens."""

    name = "bytes"
    library = "bytes"
    source = "bytes"

    def __init__(self) -> None:
        self.named = {}

    @property
    def size(self) -> int:
        return 256 + len(self.named)

    @property
    def digest(self) -> str:
        return "bytes"

    def pieces(self) -> list[bytes]:
        return [bytes([byte]) for byte in range(256)] + [b""] * len(self.named)

    def encode(self, text: str) -> Ids:
        return np.frombuffer(text.encode(), np.uint8).astype(np.intc).data

    def to_json(self) -> str:
        return byte_level_json(self.pieces(), [], self.named, byte_level_step(splits_words=False))
