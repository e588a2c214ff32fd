"""Hugging Face tokenizers: byte-level and SentencePiece-style."""

import functools
import hashlib
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import msgspec
import tokenizers

from fim._base.errors import FimError
from fim._core.preset import SPACE_MARK
from fim._tokens.ids import Ids, ids_of
from fim._tokens.vocabulary import BYTE_TO_CHAR, CHAR_TO_BYTE, Vocabulary, added_token

_FALLBACK = re.compile(r"<0x([0-9A-F]{2})>")
_UNSPELL = dict.fromkeys(range(256), 0xFFFD) | CHAR_TO_BYTE


class TokenizerJson(NamedTuple):
    """The content of a tokenizer.json, with the pad token from the configuration beside it."""

    text: str
    pad: str | None


class HfVocabulary(Vocabulary):
    library = "tokenizers"

    def __init__(self, content: TokenizerJson, name: str) -> None:
        self.name = name
        self.source = self._content = content
        try:
            self._spec: dict[str, Any] = msgspec.json.decode(content.text)
            vocab = self._spec["model"]["vocab"]
            self._model = vocab if isinstance(vocab, dict) else {row[0]: i for i, row in enumerate(vocab)}
            self.named = {token["content"]: token["id"] for token in self._spec.get("added_tokens") or []}
        except (msgspec.DecodeError, KeyError, TypeError, RecursionError) as error:
            raise self._unreadable(error) from None
        self._stated = len(self.named)
        self.pad = content.pad or (self._spec.get("padding") or {}).get("pad_token")
        steps = [*_steps(self._spec.get("normalizer")), *_steps(self._spec.get("pre_tokenizer"))]
        self._byte_level = any(step["type"] == "ByteLevel" for step in steps)

    @property
    def size(self) -> int:
        return max(max(self._model.values()), *self.named.values(), 0) + 1

    def digest(self) -> str:
        return hashlib.sha256(self._content.text.encode()).hexdigest()

    def find(self, token: str) -> int | None:
        return self.named.get(token, self._model.get(token))

    def to_json(self) -> str:
        if len(self.named) == self._stated:
            return self._content.text
        return msgspec.json.encode(self._with_additions(msgspec.json.decode(self._content.text))).decode()

    def reserve(self, tokens: Collection[str]) -> None:
        """Edit our copy of the pipeline so that it encodes ordinary text and nothing else."""
        spec = self._with_additions(self._spec)
        spec.update(truncation=None, padding=None, post_processor=None)
        for token in spec["added_tokens"]:
            token["special"] = token["special"] or token["content"] in tokens
        controls = {token["content"] for token in spec["added_tokens"] if token["special"]} | set(tokens)
        self._blank = {self.find(token) for token in controls}
        self._drop_implicit_space()
        self._make_unreachable(controls & self._model.keys())
        forms = [step["type"] for step in _steps(spec["normalizer"])]
        plain = self._is_plain_bpe()
        self.keeps_ascii = plain and set(forms) <= {"NFC", "NFD", "NFKC", "NFKD"}
        self.lossless = plain and not forms and all(chr(c) in self._model for c in BYTE_TO_CHAR.values())
        self._json = msgspec.json.encode(spec).decode()
        try:
            self._reference = tokenizers.Tokenizer.from_str(self._json)
        except Exception as error:  # the library raises plain Exception
            raise self._unreadable(error) from None
        self._reference.encode_special_tokens = True
        spec["model"].pop("merges", None)  # many small objects, which only the two engines need
        for token in spec["added_tokens"]:
            if self._reference.token_to_id(token["content"]) != token["id"]:
                raise FimError(
                    f"Tokenizer {self.name} lists {token['content']!r} as id {token['id']}, but loads it "
                    "under another. Load and save it again with transformers."
                )

    def pieces(self) -> list[bytes]:
        pieces = [b""] * self.size
        for token, number in self.named.items():
            pieces[number] = token.encode() if self._byte_level else self._piece(token)
        for token, number in self._model.items():
            pieces[number] = self._piece(token) or pieces[number]
        for blank in self._blank - {None}:
            pieces[blank] = b""  # type: ignore[index]
        return pieces

    def encode(self, text: str) -> Ids:
        if self._space_mark and SPACE_MARK in text:
            # The library would read a literal U+2581 as a space. Its bytes keep it.
            parts = [self.encode(part) for part in text.split(SPACE_MARK)]
            return ids_of(number for part in parts for number in (*self._space_mark, *part))[3:]
        return ids_of(self._reference.encode(text, add_special_tokens=False).ids)

    def fast_engine(self) -> Any:
        import fastokens

        if not self._byte_level:
            raise ValueError("only byte-level BPE is supported")
        return fastokens.Tokenizer.from_json_str(self._json)

    @functools.cached_property
    def _space_mark(self) -> list[int]:
        ids = [self._model.get(f"<0x{byte:02X}>") for byte in SPACE_MARK.encode()]
        return [] if self._byte_level or None in ids else ids  # type: ignore[return-value]

    def _piece(self, token: str) -> bytes:
        if self._byte_level:
            try:
                return token.translate(_UNSPELL).encode("latin-1")
            except UnicodeEncodeError:
                return b""
        if match := _FALLBACK.fullmatch(token):
            return bytes.fromhex(match[1])
        return token.replace(SPACE_MARK, " ").encode()

    def _with_additions(self, spec: dict[str, Any]) -> dict[str, Any]:
        additions = [added_token(*pair) for pair in list(self.named.items())[self._stated :]]
        spec["added_tokens"] = [*(spec.get("added_tokens") or []), *additions]
        return spec

    def _drop_implicit_space(self) -> None:
        normalizers = list(_steps(self._spec.get("normalizer")))
        kept = [s for s in normalizers if not (s["type"] == "Prepend" and s["prepend"] in (SPACE_MARK, " "))]
        self.implicit_space = len(kept) < len(normalizers)
        self._spec["normalizer"] = {"type": "Sequence", "normalizers": kept} if kept else None
        for step in _steps(self._spec.get("pre_tokenizer")):
            if step["type"] == "ByteLevel":
                self.implicit_space |= step.get("add_prefix_space", False)
                step["add_prefix_space"] = False
            elif step["type"] == "Metaspace":
                self.implicit_space |= step.pop("add_prefix_space", True) and (step.get("prepend_scheme") != "never")
                step["prepend_scheme"] = "never"

    def _make_unreachable(self, tokens: set[str]) -> None:
        """A control token may also be an ordinary entry of the model, which its spelling would reach."""
        model = self._spec["model"]
        if "merges" in model:
            model["dropout"] = None
            pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
            model["merges"] = [pair for pair in pairs if pair[0] + pair[1] not in tokens]
        elif isinstance(model["vocab"], list):
            hidden = {token: f"\U0010fffe{self._model[token]}\U0010ffff" for token in tokens}
            model["vocab"] = [[hidden.get(token, token), score] for token, score in model["vocab"]]
            for token in self._spec["added_tokens"]:
                token["content"] = hidden.get(token["content"], token["content"])

    def _is_plain_bpe(self) -> bool:
        model = self._spec["model"]
        ordinary = [token for token in self._spec["added_tokens"] if not token["special"]]
        return (
            self._byte_level
            and "merges" in model
            and not (model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"))
            and all(
                step["type"] in ("ByteLevel", "Digits")
                or (step["type"] in ("Split", "Punctuation") and step.get("behavior") != "Removed")
                for step in _steps(self._spec.get("pre_tokenizer"))
            )
            and not any(t["lstrip"] or t["rstrip"] or t["content"] in self._model for t in ordinary)
        )

    def _unreadable(self, error: Exception) -> FimError:
        return FimError(
            f"{self.name} is not a usable tokenizer.json ({type(error).__name__}: {str(error)[:200]}). "
            "Save one with transformers' save_pretrained."
        )


def _steps(stage: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    if stage and stage["type"] == "Sequence":
        for step in stage.get("normalizers") or stage.get("pretokenizers") or []:
            yield from _steps(step)
    elif stage:
        yield stage
