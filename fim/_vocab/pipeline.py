"""Reading and editing the parsed content of a tokenizer.json."""

import re
from collections.abc import Iterator
from typing import Any

from fim._base.text import SPACE_MARK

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
