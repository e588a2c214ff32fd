"""What we need from a tokenizer library, and the byte vocabulary, which needs none."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import numpy as np

from fim._tokenizers.tokenizer_json import byte_level_json, byte_level_step

# Token ids are int32 memory views: slicing and joining those costs a fraction of NumPy's calls.
Ids: TypeAlias = "memoryview[int]"


def ids_of(numbers: Iterable[int]) -> Ids:
    return memoryview(array("i", numbers))


def join(parts: Iterable[Ids]) -> Ids:
    return memoryview(b"".join(parts)).cast("i")


NO_IDS = join(())


class Vocabulary(ABC):
    """A reference tokenizer: the definition of the ids."""

    name: str
    library: str
    source: Any  # loads this vocabulary again, and pickles
    named: dict[str, int]  # special and added tokens
    appended: tuple[str, ...] = ()  # those among them that we added
    pad: str | None = None
    warning: str | None = None  # for the user who chose it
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
        """Makes sure that no text encodes to these tokens. Called once, before any text."""

    def normalise(self, text: str) -> str:
        """The text in `normal_forms`, as the model saw all its text."""
        return text

    def fast_engine(self) -> Any:
        """A fastokens tokenizer that should give the same ids, or None if none is needed."""
        return None


class ByteVocabulary(Vocabulary):
    """One id per byte, then the preset's tokens."""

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
