"""tiktoken encodings as a `Vocabulary`."""

import base64
import functools
import hashlib
import itertools
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import regex
import tiktoken

from fim._base.errors import FimError
from fim._base.files import cached_text
from fim._base.validation import normalize_name
from fim._tokenizers.tokenizer_json import byte_level_json, byte_level_step
from fim._tokenizers.vocabulary import Ids, Vocabulary, ids_of
from fim._version import __version__

# tiktoken writes its patterns with possessive quantifiers. Other libraries misread those, or match them
# several times slower than the older patterns, which give the same ids on these vocabularies.
_GPT2_FAMILY = ("gpt2", "r50k_base", "p50k_base", "p50k_edit")
_CL100K = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# tiktoken's matcher overflows its stack, and panics, at a million whitespace characters in a row.
_LONG_RUN = 200_000
_LONG_WHITESPACE = re.compile(rf"(?<!\s)\s{{{_LONG_RUN}}}")


def is_encoding_name(name: str) -> bool:
    return normalize_name(name) in map(normalize_name, tiktoken.list_encoding_names())


class TiktokenVocabulary(Vocabulary):
    library = "tiktoken"

    def __init__(self, encoding: tiktoken.Encoding, source: Any) -> None:
        self.name = encoding.name
        self.source = source
        self.named = {token: encoding.encode_single_token(token) for token in encoding.special_tokens_set}
        self._encoding = encoding
        self._ranks = encoding._mergeable_ranks
        is_stock = encoding is tiktoken.registry.ENCODINGS.get(encoding.name)
        self._has_gpt2_pattern = is_stock and encoding.name in _GPT2_FAMILY
        self._pattern = _CL100K if is_stock and encoding.name == "cl100k_base" else encoding._pat_str
        self.lossless = is_stock  # someone's own pattern may pass over text

    @classmethod
    def by_name(cls, name: str) -> "TiktokenVocabulary":
        try:
            return cls(tiktoken.get_encoding(name), name)
        except (OSError, ValueError) as error:
            raise FimError(
                f"Cannot download the tiktoken encoding {name!r} ({type(error).__name__}). Check the "
                "network, point TIKTOKEN_CACHE_DIR at a filled cache, or use a local tokenizer.json "
                "or the built-in tokenizer 'bytes'."
            ) from None

    @property
    def size(self) -> int:
        return max([self._encoding.n_vocab, *(number + 1 for number in self.named.values())])

    @functools.cached_property
    def digest(self) -> str:
        text = base64.b64encode(b"\xff\x00".join(self.pieces())) + self._encoding._pat_str.encode()
        return hashlib.sha256(text).hexdigest()

    def pieces(self) -> list[bytes]:
        pieces = [b""] * self.size
        for piece, rank in self._ranks.items():
            pieces[rank] = piece
        return pieces

    def encode(self, text: str) -> Ids:
        if len(text) < _LONG_RUN or not _LONG_WHITESPACE.search(text):
            return ids_of(self._encoding.encode_ordinary(text))
        numbers = []
        for word in regex.finditer(self._encoding._pat_str, text):
            numbers += self._encoding._encode_single_piece(word.group())
        return ids_of(numbers)

    def to_json(self) -> str:
        """Returns it from the cache if it can, since working out the merges takes seconds."""
        inputs = [__version__, self.digest, self._pattern, self._has_gpt2_pattern, sorted(self.named.items())]
        return cached_text("vocabularies", json.dumps(inputs), self._derive_json)

    def _derive_json(self) -> str:
        splitter = byte_level_step()
        if not self._has_gpt2_pattern:
            split = {"type": "Split", "pattern": {"Regex": self._pattern}, "behavior": "Isolated", "invert": False}
            splitter = {"type": "Sequence", "pretokenizers": [split, byte_level_step(splits_words=False)]}
        pieces = self.pieces()
        merges = [self._last_merge(piece) for piece in pieces if len(piece) > 1]
        return byte_level_json(pieces, merges, self.named, splitter)

    def fast_engine(self) -> Any:
        import fastokens

        if self._has_gpt2_pattern:  # its own scanner for this pattern is reached only through a tokenizer.json
            return fastokens.Tokenizer.from_json_str(self.to_json())
        pieces = self.pieces()[: max(self._ranks.values()) + 1]
        lines = [b"%b %d\n" % (base64.b64encode(piece), rank) for rank, piece in enumerate(pieces)]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "ranks.tiktoken")
            path.write_bytes(b"".join(lines))
            return fastokens.Tokenizer.from_tiktoken(str(path), pattern=self._pattern, special_tokens={})

    def _last_merge(self, piece: bytes) -> tuple[bytes, bytes]:
        """The two tokens that BPE joins to make `piece`."""
        parts = [bytes([byte]) for byte in piece]
        no_merge = self._encoding.n_vocab  # above every rank
        while len(parts) > 2:
            ranks = [self._ranks.get(left + right, no_merge) for left, right in itertools.pairwise(parts)]
            best = min(ranks)
            if best == no_merge:
                raise FimError(
                    f"The token {piece!r} of {self.name!r} is not made by merges, so the encoding cannot "
                    "be saved as a tokenizer.json. It serves only with the sentinels that it has."
                )
            place = ranks.index(best)
            parts[place : place + 2] = [parts[place] + parts[place + 1]]
        left, right = parts
        return left, right
