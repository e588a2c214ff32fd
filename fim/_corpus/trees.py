"""Source trees: which files belong to one, and the text in each."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from fim._base.errors import FimError
from fim._base.text import marked_encoding

STATE_FOLDER = ".fim"

# Python's and Emacs's coding comments, and XML's declaration.
_DECLARED = re.compile(rb"^[ \t\f]*(?:#|//|/\*|<\?xml|--|;|%).*?coding[:=][ \t]*[\"']?([-\w.]+)")

Rules = list[tuple[str, GitIgnoreSpec]]  # each with the folder that it is relative to


def walk(root: str, output: str, left_out: Counter[str], *, as_source: bool) -> Iterator[str]:
    """The files under `root`, in name order. A source tree honours .gitignore and follows no links."""
    return _walk(root, output, left_out, _inherited_rules(root) if as_source else None, ())


def _walk(
    folder: str, output: str, left_out: Counter[str], rules: Rules | None, above: tuple[str, ...]
) -> Iterator[str]:
    if rules is not None:
        rules = rules + _rules_in(folder, ".gitignore")
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise FimError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from None
    for entry in entries:
        if entry.name.startswith("."):
            left_out["hidden"] += 1
        elif rules is not None and _ignored(entry.path + "/" * entry.is_dir(), rules):
            left_out["ignored"] += 1
        elif rules is not None and entry.is_symlink():
            left_out["links"] += 1
        elif entry.is_file() or (entry.is_symlink() and not entry.is_dir()):  # a broken link is reported later
            yield entry.path
        elif entry.is_dir():
            real = os.path.realpath(entry.path)
            if real == output or real in above:
                continue
            if os.path.isdir(os.path.join(real, STATE_FOLDER)):
                left_out["output_folders"] += 1
            else:
                yield from _walk(entry.path, output, left_out, rules, (*above, os.path.realpath(folder)))


def _rules_in(folder: str, name: str) -> Rules:
    path = Path(folder, name)
    if not path.is_file():
        return []
    data = path.read_bytes()
    patterns: list[Any] = []
    for line in data.decode(marked_encoding(data) or "utf-8", "replace").splitlines():
        try:
            patterns += GitIgnoreSpec.from_lines([line]).patterns
        except (ValueError, re.error):  # git passes over a malformed pattern too
            continue
    return [(os.path.join(folder, ""), GitIgnoreSpec(patterns))]


def _inherited_rules(root: str) -> Rules:
    """The rules of the enclosing git work tree, unless they ignore the very folder that was asked for."""
    folders = [Path(root), *Path(root).parents]
    top = next((i for i, folder in enumerate(folders) if os.path.exists(folder / ".git")), None)
    if top is None:
        return []
    rules = _rules_in(str(folders[top]), ".git/info/exclude")
    rules += [rule for folder in reversed(folders[1 : top + 1]) for rule in _rules_in(str(folder), ".gitignore")]
    return [] if top and _ignored(root + "/", rules) else rules


def _ignored(path: str, rules: Rules) -> bool:
    for folder, spec in reversed(rules):
        if (verdict := spec.check_file(path[len(folder) :]).include) is not None:
            return verdict
    return False


def is_binary(head: bytes) -> bool:
    return b"\0" in head[:8192] and marked_encoding(head) not in ("utf-16", "utf-32")


def decode_source(data: bytes) -> str:
    """The text by its byte order mark, else as UTF-8, else as it declares. Line ends stay as they are.

    UTF-8 comes first because declarations go stale, and other encodings are seldom valid UTF-8 by chance.
    """
    if encoding := marked_encoding(data):
        return data.decode(encoding)
    matches = filter(None, map(_DECLARED.match, data[:1024].splitlines()[:2]))
    declared = next((match[1].decode() for match in matches), "utf-8")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        if not _extends_ascii(declared):
            raise
        return data.decode(declared)
    # ISO 2022 writes everything in ASCII's bytes.
    return data.decode(declared) if "2022" in declared and text.isascii() and _extends_ascii(declared) else text


def _extends_ascii(encoding: str) -> bool:
    """A declaration that we could read as ASCII cannot truly be UTF-16, EBCDIC or an escape codec."""
    try:
        return "escape" not in encoding and b"coding: a+b-".decode(encoding) == "coding: a+b-"
    except (LookupError, UnicodeError):
        return False
