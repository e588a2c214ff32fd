"""Which files belong to a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from fim._base.errors import FimError
from fim._base.text import marked_encoding

STATE_FOLDER = ".fim"  # marks an output folder


class _IgnoreFile(NamedTuple):
    folder: str  # that its patterns are relative to, with a final slash
    patterns: GitIgnoreSpec


class Walk:
    """Gives files in name order. It passes over hidden paths and output folders, and counts what it passes over."""

    def __init__(self, output: str, left_out: Counter[str]) -> None:
        self._output = output
        self.left_out = left_out

    def data_files(self, root: str) -> Iterator[str]:
        """Links are followed."""
        return self._files(root, None, ())

    def source_files(self, root: str) -> Iterator[str]:
        """.gitignore applies, and no link is followed."""
        return self._files(root, _inherited_rules(root), ())

    def _files(self, folder: str, rules: list[_IgnoreFile] | None, above: tuple[str, ...]) -> Iterator[str]:
        """`rules` is None outside a source tree. `above` holds the real paths of the folders that led here."""
        if rules is not None:
            rules = rules + _rules_in(folder, ".gitignore")
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise FimError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from None
        for entry in entries:
            reason = _reason_to_leave_out(entry, rules)
            if reason:
                self.left_out[reason] += 1
            elif entry.is_dir():
                real = os.path.realpath(entry.path)
                if real == self._output or real in above:
                    continue
                if os.path.isdir(os.path.join(real, STATE_FOLDER)):
                    self.left_out["output_folders"] += 1
                else:
                    yield from self._files(entry.path, rules, (*above, os.path.realpath(folder)))
            elif entry.is_file() or entry.is_symlink():  # a broken link is reported later
                yield entry.path


def _reason_to_leave_out(entry: os.DirEntry[str], rules: list[_IgnoreFile] | None) -> str | None:
    if entry.name.startswith("."):
        return "hidden"
    if rules is None:
        return None
    if _is_ignored(entry.path + "/" if entry.is_dir() else entry.path, rules):
        return "ignored"
    if entry.is_symlink():
        return "links"
    return None


def _rules_in(folder: str | Path, name: str) -> list[_IgnoreFile]:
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
    return [_IgnoreFile(os.path.join(folder, ""), GitIgnoreSpec(patterns))]


def enclosing_repository(folder: str) -> str | None:
    """The git work tree that a folder is part of. One that ignores the folder merely surrounds it."""
    top = _work_tree(folder)
    if top is None or _is_ignored(folder + "/", _rules_above(folder, top)):
        return None
    return str(top)


def _inherited_rules(root: str) -> list[_IgnoreFile]:
    """The rules of the enclosing git work tree, unless they ignore the very folder that was asked for."""
    top = _work_tree(root)
    if top is None:
        return []
    rules = _rules_above(root, top)
    return [] if top != Path(root) and _is_ignored(root + "/", rules) else rules


def _work_tree(folder: str) -> Path | None:
    return next((top for top in (Path(folder), *Path(folder).parents) if os.path.exists(top / ".git")), None)


def _rules_above(folder: str, top: Path) -> list[_IgnoreFile]:
    rules = _rules_in(top, ".git/info/exclude")
    for parent in reversed(Path(folder).parents):
        if parent.is_relative_to(top):
            rules += _rules_in(parent, ".gitignore")
    return rules


def _is_ignored(path: str, rules: list[_IgnoreFile]) -> bool:
    """The deepest file that has a matching pattern decides."""
    for rule in reversed(rules):
        verdict = rule.patterns.check_file(path[len(rule.folder) :]).include
        if verdict is not None:
            return verdict
    return False
