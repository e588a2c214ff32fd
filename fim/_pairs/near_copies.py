"""Telling near-copies apart by MinHash, for the held-out split and for cross-file context."""

from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from rensa import RMinHash

from fim._pairs.licences import notices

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


def are_near_copies(one: Signature, other: Signature) -> bool:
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
    for start, stop in sorted(notices(text)):
        parts.append(text[done:start])
        done = max(done, stop)
    return "".join([*parts, text[done:]])
