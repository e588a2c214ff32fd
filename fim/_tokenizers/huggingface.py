"""Hugging Face tokenizers: byte-level and SentencePiece-style."""

import functools
import hashlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import tokenizers

from fim._base.errors import FimError
from fim._base.text import SPACE_MARK
from fim._tokenizers.tokenizer_json import (
    BYTE_ENTRY,
    BYTE_TO_CHAR,
    CHAR_TO_BYTE,
    Spec,
    added_token,
    byte_entry,
    can_be_chunked,
    drop_implicit_space,
    is_byte_level,
    is_plain_bpe,
    make_unreachable,
    mark_spaces_in_normalizer,
    take_unicode_forms,
)
from fim._tokenizers.vocabulary import Ids, Vocabulary, ids_of, join

_CHUNK_SIZE = 2**10  # characters, after which a chunk ends at the next safe boundary

# A character that stands for no byte becomes one that Latin-1 cannot hold.
_FROM_PRINTABLE = dict.fromkeys(range(256), 0xFFFD) | CHAR_TO_BYTE


class TokenizerJson(NamedTuple):
    """The content of a tokenizer.json, with the pad token from the configuration beside it."""

    text: str
    pad: str | None


class HfVocabulary(Vocabulary):
    library = "tokenizers"

    def __init__(self, content: TokenizerJson, name: str) -> None:
        self.name = name
        self.source = content
        self._text = content.text
        try:
            self._spec: Spec = msgspec.json.decode(content.text)
            self._entries = _model_entries(self._spec)
            self.named = {token["content"]: token["id"] for token in self._spec.get("added_tokens") or []}
        except (msgspec.DecodeError, KeyError, TypeError, RecursionError) as error:
            raise self._unreadable(error) from None
        padding = self._spec.get("padding") or {}
        self.pad = content.pad or padding.get("pad_token")
        self._is_byte_level = is_byte_level(self._spec)
        self.marks_spaces = not self._is_byte_level

    @property
    def size(self) -> int:
        return max(max(self._entries.values()), *self.named.values(), 0) + 1

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self._text.encode()).hexdigest()

    def find(self, token: str) -> int | None:
        return self.named.get(token, self._entries.get(token))

    def to_json(self) -> str:
        if not self.appended:
            return self._text
        spec = msgspec.json.decode(self._text)
        self._list_appended_tokens(spec)
        return msgspec.json.encode(spec).decode()

    def reserve(self, tokens: Collection[str]) -> None:
        """Edits our copy of the pipeline so that it encodes ordinary text and nothing else."""
        spec = self._spec
        self._list_appended_tokens(spec)
        spec.update(truncation=None, padding=None, post_processor=None)
        controls = set(tokens)
        for token in spec["added_tokens"]:
            if token["special"] or token["content"] in tokens:
                token["special"] = True
                controls.add(token["content"])
        self._control_ids = {self.find(token) for token in controls}
        self.implicit_space = drop_implicit_space(spec)
        self.normal_forms = tuple(take_unicode_forms(spec))
        self._normalizers = [getattr(tokenizers.normalizers, form)() for form in self.normal_forms]
        make_unreachable(spec, {token: self._entries[token] for token in controls & self._entries.keys()})

        self._load_reference(spec)  # which refuses a file that lacks a field
        self._can_be_chunked = can_be_chunked(spec)
        self._is_plain_sentencepiece = self._can_be_chunked and self._falls_back_to_bytes()
        is_plain_byte_level = is_plain_bpe(spec) and not spec["normalizer"]
        self.keeps_ascii = is_plain_byte_level or self._is_plain_sentencepiece
        self.lossless = is_plain_byte_level and all(chr(char) in self._entries for char in BYTE_TO_CHAR.values())
        spec["model"].pop("merges", None)  # many small objects, which only the two engines need

    def pieces(self) -> list[bytes]:
        pieces = [b""] * self.size
        for token, number in self.named.items():
            pieces[number] = token.encode() if self._is_byte_level else self._piece(token)
        for token, number in self._entries.items():
            pieces[number] = self._piece(token) or pieces[number]
        for control in self._control_ids:
            if control is not None:
                pieces[control] = b""
        return pieces

    def encode(self, text: str) -> Ids:
        if self._can_be_chunked and len(text) > _CHUNK_SIZE:
            return join([self._encode_whole(chunk) for chunk in self._chunker.chunks(text)])
        return self._encode_whole(text)

    def _encode_whole(self, text: str) -> Ids:
        if not self._space_mark_bytes or SPACE_MARK not in text:
            return ids_of(self._reference.encode(text, add_special_tokens=False).ids)
        # The library would read a literal U+2581 as a space. Its bytes keep it.
        first, *others = text.split(SPACE_MARK)
        numbers = list(self._encode_whole(first))
        for part in others:
            numbers += self._space_mark_bytes
            numbers += self._encode_whole(part)
        return ids_of(numbers)

    def normalise(self, text: str) -> str:
        """Normalises by the library's own tables, which differ from Python's on a few characters."""
        if not self._normalizers or text.isascii():
            return text
        # No form reaches across an ASCII line end, and the library is slow, so it gets only the lines that need it.
        lines = text.split("\n")
        for normalizer in self._normalizers:
            lines = [line if line.isascii() else normalizer.normalize_str(line) for line in lines]
        return "\n".join(lines)

    def fast_engine(self) -> Any:
        import fastokens

        if self._is_byte_level:
            return fastokens.Tokenizer.from_json_str(self._edited_text)
        if not self._is_plain_sentencepiece:
            raise ValueError("it is neither byte-level BPE nor plain SentencePiece BPE with byte fallback")
        spec = msgspec.json.decode(self._edited_text)
        mark_spaces_in_normalizer(spec)
        return fastokens.Tokenizer.from_json_str(msgspec.json.encode(spec).decode())

    @functools.cached_property
    def _chunker(self) -> "_Chunker":
        return _Chunker([*self._entries, *self.named])

    @functools.cached_property
    def _space_mark_bytes(self) -> list[int]:
        """The token ids of U+2581's bytes, where the vocabulary has them and needs them."""
        tokens = [byte_entry(byte) for byte in SPACE_MARK.encode()]
        if self._is_byte_level or not all(token in self._entries for token in tokens):
            return []
        return [self._entries[token] for token in tokens]

    def _falls_back_to_bytes(self) -> bool:
        """Returns whether every ASCII character has an entry of its own or a byte fallback."""
        if not self._spec["model"].get("byte_fallback"):
            return False
        return all(chr(byte) in self._entries or byte_entry(byte) in self._entries for byte in range(128))

    def _piece(self, token: str) -> bytes:
        if self._is_byte_level:
            try:
                return token.translate(_FROM_PRINTABLE).encode("latin-1")
            except UnicodeEncodeError:
                return b""
        fallback = BYTE_ENTRY.fullmatch(token)
        if fallback:
            return bytes.fromhex(fallback.group(1))
        return token.replace(SPACE_MARK, " ").encode()

    def _list_appended_tokens(self, spec: Spec) -> None:
        stated = spec.get("added_tokens") or []
        spec["added_tokens"] = stated + [added_token(token, self.named[token]) for token in self.appended]

    def _load_reference(self, spec: Spec) -> None:
        self._edited_text = msgspec.json.encode(spec).decode()
        try:
            self._reference = tokenizers.Tokenizer.from_str(self._edited_text)
        except Exception as error:  # the library raises plain Exception
            raise self._unreadable(error) from None
        self._reference.encode_special_tokens = True
        for token in spec["added_tokens"]:
            if self._reference.token_to_id(token["content"]) != token["id"]:
                raise FimError(
                    f"Tokenizer {self.name} lists {token['content']!r} as id {token['id']}, but loads it "
                    "under another. Load and save it again with transformers."
                )

    def _unreadable(self, error: Exception) -> FimError:
        return FimError(
            f"{self.name} is not a usable tokenizer.json ({type(error).__name__}: {str(error)[:200]}). "
            "Save one with transformers' save_pretrained."
        )


class _Chunker:
    """Splits a long text where that does not change a SentencePiece-style tokenizer's ids.

    Such a tokenizer merges a whole text as one word, which takes over a hundred bytes per character. But a merge only
    ever makes an entry of the vocabulary. So if no entry has two characters side by side, nothing merges between
    them, and each side merges as it would alone.
    """

    def __init__(self, tokens: Iterable[str]) -> None:
        """`tokens` are the model's entries and the added tokens."""
        self._joined: set[str] = set()  # each two characters that some token has side by side
        for token in tokens:
            text = token.replace(SPACE_MARK, " ")
            self._joined.update(text[start : start + 2] for start in range(len(text) - 1))

    def chunks(self, text: str) -> Iterator[str]:
        start = 0
        while start < len(text):
            stop = start + _CHUNK_SIZE
            while stop < len(text) and text[stop - 1 : stop + 1].replace(SPACE_MARK, " ") in self._joined:
                stop += 1
            yield text[start:stop]
            start = stop


def _model_entries(spec: Spec) -> dict[str, int]:
    """The model's own tokens and their ids. Unigram lists them in order, each with its score."""
    vocab = spec["model"]["vocab"]
    if isinstance(vocab, dict):
        return vocab
    return {token: number for number, (token, *_) in enumerate(vocab)}
