"""Random draws as a pure function of seed, key and content.

There is no generator and so no state: workers, order and restarts cannot change a draw. Each purpose
reads its own word of the hash, so a new rate does not move the cuts.
"""

import hashlib
import numbers
import struct
from typing import NamedTuple, TypeAlias

from fim._base.errors import FimError, short_repr

Key: TypeAlias = "int | str | bytes | tuple[Key, ...] | None"

_WORDS = struct.Struct("<8Q")


class Draws(NamedTuple):
    """Independent 64-bit words, one per purpose."""

    apply: int
    order: int
    first: int
    second: int
    kind: int
    shape: int
    node: int
    metadata: int


def fingerprint(seed: int, key: Key, content: str | bytes) -> bytes:
    """Returns the hash that every draw for this content derives from."""
    digest = hashlib.sha256(b"%d:%b:" % (seed, _serialise(key)))
    digest.update(content.encode("utf-8", "surrogatepass") if isinstance(content, str) else content)
    return digest.digest()


def draw(source: bytes, offset: int = 0) -> Draws:
    """Returns the draws for the fragment that starts `offset` characters into the fingerprinted content."""
    digest = hashlib.blake2b(b"%b%d" % (source, offset)).digest()
    return Draws._make(_WORDS.unpack(digest))


def happens(word: int, probability: float) -> bool:
    return word < probability * 2.0**64


def below(word: int, count: int) -> int:
    """Maps a random word to a uniform integer in 0..count-1."""
    return word * count >> 64


def _serialise(key: object) -> bytes:
    if key is None:
        return b"n"
    if isinstance(key, int | numbers.Integral):
        return b"i%d" % int(key)
    if isinstance(key, str):
        return b"s" + _serialise(key.encode("utf-8", "surrogatepass"))
    if isinstance(key, bytes):
        return b"b%d:%b" % (len(key), key)
    if isinstance(key, tuple | list):
        return b"(%b)" % b",".join(map(_serialise, key))
    raise FimError(f"key is {short_repr(key)}; give an integer, a string, bytes or a tuple of those.")
