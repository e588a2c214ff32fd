"""Hugging Face tokenizers: byte-level and SentencePiece-style."""

import functools
import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec
import tokenizers

from fim._base.errors import FimError
from fim._base.text import SPACE_MARK
from fim._tokenizers.vocabulary import BYTE_TO_CHAR, CHAR_TO_BYTE, Ids, Vocabulary, added_token, ids_of, join

# --- Reading and editing the parsed content of a tokenizer.json.

Spec = dict[str, Any]

BYTE_ENTRY = re.compile(r"<0x([0-9A-F]{2})>")  # what byte fallback gives for a byte
SPACES_TO_MARKS: Spec = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK}

_UNICODE_FORMS = ("NFC", "NFD", "NFKC", "NFKD")


def byte_entry(byte: int) -> str:
    return f"<0x{byte:02X}>"


def steps(spec: Spec, stage: str) -> list[Spec]:
    """The steps of the "normalizer" or the "pre_tokenizer", in order."""
    return list(_flattened(spec.get(stage)))


def _flattened(step: Spec | None) -> Iterator[Spec]:
    if not step:
        return
    if step["type"] != "Sequence":
        yield step
        return
    for inner in step.get("normalizers") or step.get("pretokenizers") or []:
        yield from _flattened(inner)


def is_byte_level(spec: Spec) -> bool:
    return any(step["type"] == "ByteLevel" for step in [*steps(spec, "normalizer"), *steps(spec, "pre_tokenizer")])


def drop_implicit_space(spec: Spec) -> bool:
    """Stop the pipeline from putting a space before a text. Says whether it did so."""
    had_space = False
    kept = []
    for step in steps(spec, "normalizer"):
        if step["type"] == "Prepend" and step["prepend"] in (SPACE_MARK, " "):
            had_space = True
        else:
            kept.append(step)
    spec["normalizer"] = {"type": "Sequence", "normalizers": kept} if kept else None
    for step in steps(spec, "pre_tokenizer"):
        if step["type"] == "ByteLevel":
            if step.get("add_prefix_space", False):
                had_space = True
            step["add_prefix_space"] = False
        elif step["type"] == "Metaspace":
            adds_space = step.pop("add_prefix_space", True)  # the older spelling of `prepend_scheme`
            if adds_space and step.get("prepend_scheme") != "never":
                had_space = True
            step["prepend_scheme"] = "never"
    return had_space


def take_unicode_forms(spec: Spec) -> list[str]:
    """Remove the Unicode normal forms that the pipeline begins with, and give their names."""
    kept = steps(spec, "normalizer")
    forms = []
    while kept and kept[0]["type"] in _UNICODE_FORMS:
        forms.append(kept.pop(0)["type"])
    spec["normalizer"] = {"type": "Sequence", "normalizers": kept} if kept else None
    return forms


def mark_spaces_in_normalizer(spec: Spec) -> None:
    """Put a normalizer in place of Metaspace, which fastokens lacks. ValueError says why that would change the ids."""
    for token in spec["added_tokens"]:
        if not token["special"] and " " in token["content"].replace(SPACE_MARK, " "):
            raise ValueError(f"its added token {token['content']!a} has a space")
    kept = []
    for step in steps(spec, "pre_tokenizer"):
        if step["type"] != "Metaspace":
            kept.append(step)
        elif kept or step.get("split", True):
            raise ValueError("it splits text before it merges")
        else:
            spec["normalizer"] = SPACES_TO_MARKS
    spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": kept} if kept else None


def make_unreachable(spec: Spec, tokens: dict[str, int]) -> None:
    """A control token may also be an ordinary entry of the model, which its spelling would reach."""
    model = spec["model"]
    if "merges" in model:  # BPE reaches a token only by merging its two halves
        model["dropout"] = None
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        model["merges"] = _compact([pair for pair in pairs if "".join(pair) not in tokens])
    elif isinstance(model["vocab"], list):  # Unigram reaches any entry, so these get spellings that no text has
        hidden = {token: f"\U0010fffe{number}\U0010ffff" for token, number in tokens.items()}
        model["vocab"] = [[hidden.get(token, token), score] for token, score in model["vocab"]]
        for token in spec["added_tokens"]:
            token["content"] = hidden.get(token["content"], token["content"])


def _compact(merges: list[list[str]]) -> list[str] | list[list[str]]:
    """As lines, which the libraries read in a third less memory, unless they would misread one."""
    lines = [" ".join(pair) for pair in merges]
    if any(line.count(" ") != 1 or line.startswith("#version") for line in lines):
        return merges
    return lines


def is_plain_bpe(spec: Spec) -> bool:
    """Whether it is byte-level BPE in which nothing after the normalizer adds or removes text."""
    model = spec["model"]
    if not is_byte_level(spec) or "merges" not in model:
        return False
    if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        return False
    if not all(map(_only_splits, steps(spec, "pre_tokenizer"))):
        return False
    ordinary = [token for token in spec["added_tokens"] if not token["special"]]
    return not any(token["lstrip"] or token["rstrip"] or token["content"] in model["vocab"] for token in ordinary)


def _only_splits(step: Spec) -> bool:
    if step["type"] in ("Split", "Punctuation"):
        return step.get("behavior") != "Removed"
    return step["type"] in ("ByteLevel", "Digits")


# --- Where a SentencePiece-style tokenizer's text can be parted without changing its ids.
# ---
# --- Such a tokenizer merges a whole text as one word, which takes over a hundred bytes a character. But a merge only
# --- ever
# --- makes an entry of the vocabulary. So if no entry has two characters side by side, nothing merges between them, and
# --- each side merges as it would alone. That place is a *seam*.

PART_SIZE = 2**10  # characters, after which a part ends at the next seam


class Seams:
    def __init__(self, tokens: Iterable[str]) -> None:
        """`tokens` are the model's entries and the added tokens."""
        self._joined: set[str] = set()  # each two characters that some token has side by side
        for token in tokens:
            text = token.replace(SPACE_MARK, " ")
            self._joined.update(text[start : start + 2] for start in range(len(text) - 1))

    def parts(self, text: str) -> Iterator[str]:
        start = 0
        while start < len(text):
            stop = start + PART_SIZE
            while stop < len(text) and text[stop - 1 : stop + 1].replace(SPACE_MARK, " ") in self._joined:
                stop += 1
            yield text[start:stop]
            start = stop


def has_seams(spec: Spec) -> bool:
    """Whether the argument above holds: no step looks further than a character's neighbours, or at a text's ends.

    The implicit space must be gone already.
    """
    model = spec["model"]
    if "merges" not in model or is_byte_level(spec):
        return False
    if any(model.get(option) for option in ("ignore_merges", "continuing_subword_prefix", "end_of_word_suffix")):
        return False
    merges_bytes = any("<0x" in entry and not BYTE_ENTRY.fullmatch(entry) for entry in model["vocab"])
    if merges_bytes:
        return False
    ordinary = [token for token in spec["added_tokens"] if not token["special"]]
    if any(token["lstrip"] or token["rstrip"] or token["single_word"] for token in ordinary):
        return False
    if any(step != SPACES_TO_MARKS for step in steps(spec, "normalizer")):
        return False
    return all(map(_looks_only_at_neighbours, steps(spec, "pre_tokenizer")))


def _looks_only_at_neighbours(step: Spec) -> bool:
    if step["type"] == "Metaspace":
        return bool(step["replacement"] == SPACE_MARK)
    if step["type"] == "Split":
        return bool(step["pattern"] == {"String": " "})
    return bool(step["type"] == "Digits")


# --- Hugging Face tokenizers: byte-level and SentencePiece-style.

# A character that spells no byte becomes one that Latin-1 cannot hold.
_UNSPELL = dict.fromkeys(range(256), 0xFFFD) | CHAR_TO_BYTE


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
        """Edit our copy of the pipeline so that it encodes ordinary text and nothing else."""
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
        self._has_seams = has_seams(spec)
        self._is_plain_sentencepiece = self._has_seams and self._falls_back_to_bytes()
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
        if self._has_seams and len(text) > PART_SIZE:
            return join([self._encode_whole(part) for part in self._seams.parts(text)])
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
        """By the library's own tables, which differ from Python's on a few characters."""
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
    def _seams(self) -> Seams:
        return Seams([*self._entries, *self.named])

    @functools.cached_property
    def _space_mark_bytes(self) -> list[int]:
        """The ids that spell U+2581 byte by byte, where the vocabulary has them and needs them."""
        tokens = [byte_entry(byte) for byte in SPACE_MARK.encode()]
        if self._is_byte_level or not all(token in self._entries for token in tokens):
            return []
        return [self._entries[token] for token in tokens]

    def _falls_back_to_bytes(self) -> bool:
        """Whether it does so for every ASCII character that has no entry of its own."""
        if not self._spec["model"].get("byte_fallback"):
            return False
        return all(chr(byte) in self._entries or byte_entry(byte) in self._entries for byte in range(128))

    def _piece(self, token: str) -> bytes:
        if self._is_byte_level:
            try:
                return token.translate(_UNSPELL).encode("latin-1")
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


def _model_entries(spec: Spec) -> dict[str, int]:
    """The model's own tokens and their ids. Unigram lists them in order, each with its score."""
    vocab = spec["model"]["vocab"]
    if isinstance(vocab, dict):
        return vocab
    return {token: number for number, (token, *_) in enumerate(vocab)}
