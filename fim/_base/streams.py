"""Opening files by what they hold, whatever they are called."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from fim._base.errors import FimError
from fim._base.text import marked_encoding

BLOCK = 2**20

_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9]1AY",
    "xz": rb"\xfd7zXZ",
}


def is_url(path: str) -> bool:
    return "://" in path


def open_raw(path: str | os.PathLike[str]) -> io.BufferedReader:
    """The bytes of a local file or an fsspec URL."""
    name = os.fspath(path)
    try:
        if not is_url(name):
            return io.BufferedReader(io.FileIO(name), BLOCK // 4)
        import fsspec

        system, inner = fsspec.core.url_to_fs(name)
        return io.BufferedReader(system.open(inner, "rb"), BLOCK)
    except (OSError, ImportError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FimError(f"Cannot read {name}: {reason}. Check the path and its permissions.") from None


def compression(head: bytes) -> str | None:
    for name, magic in _COMPRESSIONS.items():
        if re.match(magic, head):
            return name
    return None


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, by its mark or by the zero bytes around JSON's first character."""
    marked = marked_encoding(head)
    if marked:
        return None if marked == "utf-8-sig" else marked
    if re.match(rb"[^\0]\0[^\0]\0", head):
        return "utf-16-le"
    if re.match(rb"\0[^\0]\0[^\0]", head):
        return "utf-16-be"
    return None


@contextlib.contextmanager
def open_utf8(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader]:
    """The file's text as UTF-8 bytes: decompressed, recoded, and without a byte order mark."""
    with open_raw(path) as raw:
        try:
            stream = raw
            kind = compression(stream.peek(10))
            if kind:
                stream = _buffered(_decompressed(raw, kind))
            encoding = wide_encoding(stream.peek(4))
            if encoding:
                stream = _buffered(_recoded(stream, encoding))
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            yield stream
        except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, UnicodeDecodeError) as error:
            raise FimError(f"{path} is cut off or damaged ({error}). Copy or download it again.") from None


class _Chunks(io.RawIOBase):
    """A readable stream over an iterator of byte strings."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._rest:
            self._rest = memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count] = self._rest[:count]
        self._rest = self._rest[count:]
        return count


def _buffered(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Chunks(chunks), BLOCK)


def _decompressed(raw: IO[bytes], kind: str) -> Iterator[bytes]:
    if kind == "zstd":
        return _zstd_frames(raw)
    opener: Any = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}[kind]
    file = opener(raw)
    return iter(lambda: file.read(BLOCK), b"")


def _zstd_frames(raw: IO[bytes]) -> Iterator[bytes]:
    # zstandard's stream reader takes a cut-off frame for the end of the file, so follow the frames here.
    # Small reads bound the memory that one call can inflate to.
    import zstandard

    decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
    frame = None
    try:
        while data := raw.read(2048):
            while data:
                if frame is None:
                    frame = decompressor.decompressobj()
                yield frame.decompress(data)
                if not frame.eof:
                    break
                data = frame.unused_data
                frame = None
    except zstandard.ZstdError as error:
        raise EOFError(str(error)) from None
    if frame:
        raise EOFError("the last zstd frame has no end")


def _recoded(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    blocks = iter(lambda: stream.read(BLOCK), b"")
    return (text.encode() for text in codecs.iterdecode(blocks, encoding))
