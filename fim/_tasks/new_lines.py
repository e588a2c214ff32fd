"""Which lines were added after a commit. docs/benchmarks.md states the rule.

A diff would take a moved or copied line for a new one, so each line is looked for in every file of that commit.
"""

import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from ahocorasick_rs import BytesAhoCorasick, Implementation
from rapidfuzz.distance import Levenshtein

from fim._base.errors import FimError
from fim._base.git import Git, GitTree
from fim._base.streams import is_lfs_pointer
from fim._base.terminal import start_stage
from fim._base.text import lone_cr_to_lf
from fim._readers.formats import BINARY_PROBE, MOST_BYTES, decode, is_binary

_ONE_QUOTE = bytes.maketrans(b"'", b'"')
_SPACE = b" \t\r\f\v"
_LONGEST_STOCK_LINE = 12  # characters, whitespace aside; such as `}`, `else:` and `return None`
_SEARCH_BYTES = 2**14  # of a text, at a time
_LONGEST_DIFF = 50_000  # lines on the shorter side; a diff's time grows with the product of its sides

Hashes = npt.NDArray[np.int64]


class NewLines(NamedTuple):
    """The numbers of a file's new lines, from 0."""

    unseen: set[int]  # the commit has their like nowhere
    joining: set[int]  # blank and stock lines that were added between those


class _Section(NamedTuple):
    start: int  # the number of its first line
    lines: list[bytes]


class Baseline:
    """The files of one commit, and the lines of `others`, which has a commit for each of more repositories."""

    def __init__(self, folder: str, revision: str, others: Mapping[str, str]) -> None:
        self._git = Git(folder)
        top = self._git.top()
        self.commit = self._git.ancestor(revision)
        self._prefix = self._git.prefix()
        self.own_files = self._git.own_files()
        if not self.own_files:
            raise FimError(
                f"The repository at {top} has no files in {folder}, or ignores them all, so --since cannot tell "
                "which lines are new. Give another folder, or leave out --since."
            )
        self.filtered_files = self._git.filtered(self.own_files)
        self._tree = self._git.tree(self.commit)
        commits = {top: self.commit} | dict(others)
        self._lines = np.concatenate([_hashes_of_commit(*each) for each in commits.items()])
        self._lines.sort()

    def may_have_new_lines(self, text: str) -> bool:
        """Returns whether the commit lacks any of its lines. This is quick, and runs no command."""
        return bool(self._not_in_any_file(_bare_lines(text)))

    def new_lines(self, path: str, text: str) -> NewLines | None:
        """Returns the new lines of the folder's file, or None where the commit has no text there to compare with."""
        lines = _bare_lines(text)
        unseen = self._not_in_any_file(lines)
        object_id = self._tree.files.get(self._prefix + path)
        if object_id is None:
            own_lines = sum(number in unseen or not _is_stock(line) for number, line in enumerate(lines))
            is_a_new_file = 2 * len(unseen) > own_lines  # and no old one under another name
            return NewLines(unseen, _joining(lines, unseen, set(range(len(lines))) if is_a_new_file else set()))
        (data,) = self._git.contents([object_id], MOST_BYTES)
        earlier_text = _as_text(data)
        if earlier_text is None:
            return None
        earlier = _bare_lines(earlier_text)
        # A formatter breaks and joins lines, and puts a comma at the end of some.
        bare = {number: lines[number].removesuffix(b",") for number in unseen}
        absent = _absent_from(b"".join(earlier), set(bare.values()))
        unseen = {number for number in unseen if bare[number] in absent}
        return NewLines(unseen, _joining(lines, unseen, _inserted(earlier, lines)))

    def _not_in_any_file(self, lines: list[bytes]) -> set[int]:
        hashes = _hashes(lines)
        nearest = self._lines.take(self._lines.searchsorted(hashes), mode="clip")
        return {number for number in np.flatnonzero(nearest != hashes).tolist() if lines[number]}


@functools.lru_cache(maxsize=256)  # each of several repositories needs those of all the others
def _hashes_of_commit(top: str, commit: str) -> Hashes:
    return np.concatenate([np.zeros(1, np.int64), *_hashes_in(top, Git(top).tree(commit))])  # so it is never empty


def _hashes_in(top: str, tree: GitTree) -> Iterator[Hashes]:
    """Yields the hashes of each file's lines. A submodule's files count, where they are at hand."""
    object_ids = dict.fromkeys(tree.files.values())
    advance = start_stage("earlier files", len(object_ids))
    for data in Git(top).contents(object_ids, MOST_BYTES):
        yield _hashes(list(set(_bare_lines(_as_text(data) or ""))))
        advance()
    for path, commit in tree.submodules.items():
        submodule = Git(os.path.join(top, path))
        if os.path.exists(os.path.join(submodule.folder, ".git")) and submodule.commit(commit):
            yield from _hashes_in(submodule.folder, submodule.tree(commit))


def _as_text(data: bytes) -> str | None:
    head = data[:BINARY_PROBE]
    if is_binary(head) or is_lfs_pointer(head):
        return None
    return decode(data)


def _bare_lines(text: str) -> list[bytes]:
    """Returns the lines without whitespace, and with one kind of quote, numbered as `Lines` numbers them."""
    data = lone_cr_to_lf(text).replace("\ufeff", "").encode(errors="surrogatepass")
    return data.translate(_ONE_QUOTE, _SPACE).split(b"\n")


def _hashes(lines: list[bytes]) -> Hashes:
    """Returns Python's own hashes, which hold only within this process."""
    return np.fromiter(map(hash, lines), np.int64, len(lines))


def _is_stock(line: bytes) -> bool:
    return len(line) <= _LONGEST_STOCK_LINE


def _absent_from(text: bytes, lines: set[bytes]) -> set[bytes]:
    """Returns the lines that are no substring of the text, in one pass over it."""
    absent = lines - {b""}
    longest = max(map(len, absent), default=0)
    matcher = None
    for start in range(0, len(text), _SEARCH_BYTES):
        if matcher is None:
            patterns = list(absent)
            matcher = BytesAhoCorasick(patterns, implementation=Implementation.ContiguousNFA)
        matches = matcher.find_matches_as_indexes(text[start : start + _SEARCH_BYTES + longest], overlapping=True)
        absent.difference_update(patterns[index] for index, _start, _stop in matches)
        if len(matches) > _SEARCH_BYTES:  # lines such as `0,0,0` match everywhere, so go on without those found
            matcher = None
    return absent


def _inserted(earlier: list[bytes], lines: list[bytes]) -> set[int]:
    """Returns the lines that were put between two that were adjacent. A long file is compared section by section."""
    if min(len(earlier), len(lines)) <= _LONGEST_DIFF:
        return _inserted_by_diff(earlier, lines)
    shared = _occurring_once(earlier) & _occurring_once(lines)
    earlier_sections = _sections(earlier, shared)
    inserted: set[int] = set()
    for ends, section in _sections(lines, shared).items():
        before = earlier_sections.get(ends)
        if before and min(len(before.lines), len(section.lines)) <= _LONGEST_DIFF:
            inserted.update(section.start + number for number in _inserted_by_diff(before.lines, section.lines))
    return inserted


def _occurring_once(lines: list[bytes]) -> set[bytes]:
    return {line for line, count in Counter(lines).items() if count == 1}


def _sections(lines: list[bytes], dividers: set[bytes]) -> dict[tuple[bytes | None, bytes | None], _Section]:
    """Returns the lines between dividers, by the divider above and the one below. None is an end of the file."""
    sections: dict[tuple[bytes | None, bytes | None], _Section] = {}
    above, start = None, 0
    for number, line in enumerate(lines):
        if line in dividers:
            sections[above, line] = _Section(start, lines[start:number])
            above, start = line, number + 1
    sections[above, None] = _Section(start, lines[start:])
    return sections


def _inserted_by_diff(earlier: list[bytes], lines: list[bytes]) -> set[int]:
    """Returns the inserted lines, but none that replaced others, since a diff may be read in two ways there."""
    inserted: set[int] = set()
    earlier_stop = stop = 0  # of the last lines that both have
    for same in Levenshtein.opcodes(earlier, lines).as_matching_blocks():
        if same.a == earlier_stop:
            inserted.update(range(stop, same.b))
        earlier_stop, stop = same.a + same.size, same.b + same.size
    return inserted


def _joining(lines: list[bytes], unseen: set[int], inserted: set[int]) -> set[int]:
    """Returns the stock lines added between new ones. Any commit has an `else`, yet a new block needs one too."""
    joining: set[int] = set()
    for above, below in itertools.pairwise([*sorted(unseen), len(lines)]):
        between = range(above + 1, below)
        if all(number in inserted and _is_stock(lines[number]) for number in between):
            joining.update(between)
    return joining
