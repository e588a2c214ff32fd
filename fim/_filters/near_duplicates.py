"""Finds near-duplicates by MinHash, for the held-out split and for cross-file context.

It also finds licence notices. Unrelated files share those, so they count for no similarity, and no example is spent on
one.
"""

import re
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from rensa import RMinHash

from fim._base.text import lone_cr_to_lf

Signature: TypeAlias = bytes  # the hashes, and then the number of shingles. Empty for a text with no words.

_LEAST_SIMILARITY = 0.4  # the Jaccard similarity of two texts' sets of shingles
_LEAST_CONTAINED = 0.7  # or else the share of the smaller one's shingles that the other has
_LEAST_TO_ESTIMATE = 0.15  # the similarity below which that share is mostly noise
_SHINGLE_WORDS = 5
# Two texts have an equal band 92 times in 100 at a similarity of 0.2, and 998 times in 1,000 at 0.3.
_BANDS = 63
_BAND_HASHES = 2
_HASH = np.dtype("<u4")
_CHUNK = 2**18  # bytes whose shingles are in memory at once
# Spaces in place of ASCII punctuation, so that layout and quotes do not count.
_WORDS_ONLY = bytes(byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256))

_SEARCHED = 8192  # characters at the top of a file
_LICENCE_FILE = re.compile(
    r"(?:^|[^a-z])(?:(?:un)?licen[cs]es?|copying|copyright|notices?)(?:[^a-z/][^/]*)?$|(?:^|/)licen[cs]es/"
)
# All in lower case. A notice has one of the first; a line of one is likely to have one of the second.
_SURE_WORDS = re.compile(
    r"copyright|licen[cs]ed (?:under|to)|spdx-|all rights reserved|warrant(?:y|ies)|permission (?:is hereby|to use)"
    r"|redistribut|public licen[cs]e|@license|license file|under the [\w. -]{0,30}licen[cs]e|licen[cs]e:"
)
_LIKELY_WORDS = re.compile(
    r"licen[cs]e|copyright|warrant|permission|distribut|merchantab|liab(?:le|ility)|as is|conditions|free software"
    r"|gpl|damages|disclaim|rights|particular purpose|endorse|negligence|tort|such damage"
)
_PROSE = re.compile(r"[a-z]+,? [a-z]+,? [a-z]+|copyright \W*(?:c\W+)?\d{4}|spdx-|@license")
_MOST_LINES_BETWEEN = 3  # that have none of those words, within one notice
_MARKER = re.compile(r"\s*(?:[^\w\s]|rem |dnl |c )")
_COMMENT = re.compile(
    r"""
    ^[ \t\ufeff]*(?:
        /\*.*?(?:\*/|\Z)
      | <!--.*?(?:-->|\Z)
      | r?\"\"\".*?\"\"\"
      | (?://|\#(?![a-z])|--|;|%)[^\n]*(?:\n[ \t]*(?://|\#(?![a-z])|--|;|%)[^\n]*)*
    )
    """,
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


def signature_of(text: str) -> Signature:
    """Returns the MinHash of a text. Its licence notice is left out, since unrelated files share that."""
    data = _without_notices(text).removeprefix("\ufeff").encode().translate(_WORDS_ONLY)
    minhash = RMinHash(_BANDS * _BAND_HASHES, seed=0)
    count = 0
    for start in range(0, len(data), _CHUNK):
        words = data[start : start + _CHUNK].split()
        if words:
            shingles = _shingles(words)
            minhash.update(shingles)
            count += len(set(shingles))
    return np.array([*minhash.digest(), count], _HASH).tobytes() if count else b""


def are_near_duplicates(one: Signature, other: Signature) -> bool:
    if not one or not other:
        return False
    ours, theirs = np.frombuffer(one, _HASH), np.frombuffer(other, _HASH)
    similarity = np.count_nonzero(ours[:-1] == theirs[:-1]) / (_BANDS * _BAND_HASHES)
    if similarity < _LEAST_TO_ESTIMATE:
        return False
    counts = int(ours[-1]), int(theirs[-1])
    shared = sum(counts) * similarity / (1 + similarity)
    return bool(similarity >= _LEAST_SIMILARITY or shared >= _LEAST_CONTAINED * min(counts))


def bands_of(signature: Signature) -> Iterator[bytes]:
    """Yields the keys for locality-sensitive hashing. Near-copies have at least one in common."""
    size = _BAND_HASHES * _HASH.itemsize
    for number, start in enumerate(range(0, len(signature) - _HASH.itemsize, size)):
        yield bytes([number]) + signature[start : start + size]


def _shingles(words: list[bytes]) -> list[bytes]:
    size = min(_SHINGLE_WORDS, len(words))
    runs = zip(*(words[offset:] for offset in range(size)), strict=False)
    return list(map(b" ".join, runs))


def _without_notices(text: str) -> str:
    parts = []
    done = 0
    for start, stop in sorted(licence_notices(text)):
        parts.append(text[done:start])
        done = max(done, stop)
    return "".join([*parts, text[done:]])


def is_licence_file(path: str, language: str | None) -> bool:
    is_prose = language in (None, "text", "markdown", "html")
    return is_prose and bool(_LICENCE_FILE.search(path.lower()))


def licence_notices(text: str) -> Iterator[tuple[int, int]]:
    """Yields the spans of the licence notices near the top of a text, as comments and as runs of prose."""
    head = "".join(map(_lower_in_place, lone_cr_to_lf(text[:_SEARCHED]).splitlines(keepends=True)))
    if not _SURE_WORDS.search(head):
        return
    for comment in _COMMENT.finditer(head):
        if _SURE_WORDS.search(comment.group()):
            yield comment.span()
    yield from _runs_of_prose(head.splitlines(keepends=True))


def _lower_in_place(line: str) -> str:
    """Returns a line in lower case, unless a letter would grow and so move every later position."""
    lower = line.lower()
    return lower if len(lower) == len(line) else line


def _runs_of_prose(lines: list[str]) -> Iterator[tuple[int, int]]:
    """Yields the spans of lines that read as a licence, with no knowledge of the language's comments."""
    runs: list[list[int]] = []
    for number, line in enumerate(lines):
        if _LIKELY_WORDS.search(line) and (_PROSE.search(line) or "://" in line):
            if not runs or number - runs[-1][-1] > _MOST_LINES_BETWEEN + 1:
                runs.append([])
            runs[-1].append(number)
    for run in runs:
        first, stop = run[0], run[-1] + 1
        if not _SURE_WORDS.search("".join(lines[first:stop])):
            continue
        marker = _MARKER.match(lines[stop - 1])
        while marker and stop < len(lines) and _continues_comment(lines[stop], marker.group()):
            stop += 1
        yield sum(map(len, lines[:first])), sum(map(len, lines[:stop]))


def _continues_comment(line: str, marker: str) -> bool:
    return line.startswith(marker) and not line.startswith(("#include", "#if", "#define", "#pragma", "#import"))
