"""Reading, editing and writing the content of a Hugging Face tokenizer.json, which is a `Spec` once parsed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fim._base.text import SPACE_MARK

Spec = dict[str, Any]

BYTE_ENTRY = re.compile(r"<0x([0-9A-F]{2})>")  # what byte fallback gives for a byte
SPACES_TO_MARKS: Spec = {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK}

_UNICODE_FORMS = ("NFC", "NFD", "NFKC", "NFKD")

# Byte-level BPE writes each byte as one printable character: itself, or one from U+0100 on.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_SHIFTED = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTE_TO_CHAR = {byte: byte for byte in _PRINTABLE} | {byte: 256 + index for index, byte in enumerate(_SHIFTED)}
CHAR_TO_BYTE = {char: byte for byte, char in BYTE_TO_CHAR.items()}


def byte_entry(byte: int) -> str:
    return f"<0x{byte:02X}>"


def is_byte_level(spec: Spec) -> bool:
    return any(step["type"] == "ByteLevel" for step in [*_steps(spec, "normalizer"), *_steps(spec, "pre_tokenizer")])


def is_plain_bpe(spec: Spec) -> bool:
    """Whether it is byte-level BPE in which nothing after the normalizer adds or removes text."""
    model = spec["model"]
    if not is_byte_level(spec) or "merges" not in model:
        return False
    if model.get("continuing_subword_prefix") or model.get("end_of_word_suffix"):
        return False
    if not all(map(_only_splits, _steps(spec, "pre_tokenizer"))):
        return False
    ordinary = [token for token in spec["added_tokens"] if not token["special"]]
    return not any(token["lstrip"] or token["rstrip"] or token["content"] in model["vocab"] for token in ordinary)


def can_be_chunked(spec: Spec) -> bool:
    """Returns whether a text may be encoded in chunks, split where no token spans the boundary.

    That holds if no step looks further than a character's neighbours, or at a text's ends. The implicit space must be
    gone already.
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
    if any(step != SPACES_TO_MARKS for step in _steps(spec, "normalizer")):
        return False
    return all(map(_looks_only_at_neighbours, _steps(spec, "pre_tokenizer")))


def drop_implicit_space(spec: Spec) -> bool:
    """Stops the pipeline from putting a space before a text, and returns whether it used to."""
    had_space = False
    kept = []
    for step in _steps(spec, "normalizer"):
        if step["type"] == "Prepend" and step["prepend"] in (SPACE_MARK, " "):
            had_space = True
        else:
            kept.append(step)
    spec["normalizer"] = {"type": "Sequence", "normalizers": kept} if kept else None
    for step in _steps(spec, "pre_tokenizer"):
        if step["type"] == "ByteLevel":
            if step.get("add_prefix_space", False):
                had_space = True
            step["add_prefix_space"] = False
        elif step["type"] == "Metaspace":
            adds_space = step.pop("add_prefix_space", True)  # the older name of `prepend_scheme`
            if adds_space and step.get("prepend_scheme") != "never":
                had_space = True
            step["prepend_scheme"] = "never"
    return had_space


def take_unicode_forms(spec: Spec) -> list[str]:
    """Removes the Unicode normal forms that the pipeline begins with, and returns their names."""
    kept = _steps(spec, "normalizer")
    forms = []
    while kept and kept[0]["type"] in _UNICODE_FORMS:
        forms.append(kept.pop(0)["type"])
    spec["normalizer"] = {"type": "Sequence", "normalizers": kept} if kept else None
    return forms


def mark_spaces_in_normalizer(spec: Spec) -> None:
    """Replaces Metaspace, which fastokens lacks, by a normalizer. Raises ValueError if that would change the ids."""
    for token in spec["added_tokens"]:
        if not token["special"] and " " in token["content"].replace(SPACE_MARK, " "):
            raise ValueError(f"its added token {token['content']!a} has a space")
    kept = []
    for step in _steps(spec, "pre_tokenizer"):
        if step["type"] != "Metaspace":
            kept.append(step)
        elif kept or step.get("split", True):
            raise ValueError("it splits text before it merges")
        else:
            spec["normalizer"] = SPACES_TO_MARKS
    spec["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": kept} if kept else None


def make_unreachable(spec: Spec, tokens: dict[str, int]) -> None:
    """Stops ordinary text from encoding to these control tokens, which are also entries of the model."""
    model = spec["model"]
    if "merges" in model:  # BPE reaches a token only by merging its two halves
        model["dropout"] = None
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        model["merges"] = _compact([pair for pair in pairs if "".join(pair) not in tokens])
    elif isinstance(model["vocab"], list):  # Unigram reaches any entry, so these get names that no text has
        hidden = {token: f"\U0010fffe{number}\U0010ffff" for token, number in tokens.items()}
        model["vocab"] = [[hidden.get(token, token), score] for token, score in model["vocab"]]
        for token in spec["added_tokens"]:
            token["content"] = hidden.get(token["content"], token["content"])


def byte_level_json(
    pieces: list[bytes], merges: list[tuple[bytes, bytes]], named: dict[str, int], splitter: dict[str, Any]
) -> str:
    """Returns the tokenizer.json of a byte-level BPE. Unused ids get a placeholder, so that later ones keep theirs."""
    names = {number: token for token, number in named.items()}
    vocab = {}
    for number, piece in enumerate(pieces):
        entry = _printable(piece) or names.get(number, f"<|unused {number}|>")
        vocab[entry] = number
    model = {"type": "BPE", "vocab": vocab, "merges": [[_printable(left), _printable(right)] for left, right in merges]}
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


def byte_level_step(*, splits_words: bool = True) -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": splits_words}


def added_token(content: str, number: int) -> dict[str, Any]:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": number, "content": content, **flags, "special": True}


def _steps(spec: Spec, stage: str) -> list[Spec]:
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


def _compact(merges: list[list[str]]) -> list[str] | list[list[str]]:
    """Returns the merges as lines, which the libraries read in a third less memory, unless they would misread one."""
    lines = [" ".join(pair) for pair in merges]
    if any(line.count(" ") != 1 or line.startswith("#version") for line in lines):
        return merges
    return lines


def _only_splits(step: Spec) -> bool:
    if step["type"] in ("Split", "Punctuation"):
        return step.get("behavior") != "Removed"
    return step["type"] in ("ByteLevel", "Digits")


def _looks_only_at_neighbours(step: Spec) -> bool:
    if step["type"] == "Metaspace":
        return bool(step["replacement"] == SPACE_MARK)
    if step["type"] == "Split":
        return bool(step["pattern"] == {"String": " "})
    return bool(step["type"] == "Digits")


def _printable(piece: bytes) -> str:
    return piece.decode("latin-1").translate(BYTE_TO_CHAR)
