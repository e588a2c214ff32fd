"""Opening files by what they hold, whatever they are called."""

import codecs
import contextlib
import io
import os
import re
from collections.abc import Iterator
from typing import IO, Any

from fim._base.compression import COMPRESSED, DAMAGE, compression, decompressed
from fim._base.errors import FimError
from fim._base.text import marked_encoding
from fim._base.urls import RemoteFile, without_file_scheme
from fim._base.urls import is_url as is_url

BLOCK = 2**20
LFS_REMEDY = "Fetch the file with `git lfs pull`."

_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n(ext-.*\n)*oid sha256:")
_OPENS_JSON = re.compile(rb"\s*([\[{]|\Z)")


def open_raw(path: str | os.PathLike[str]) -> io.BufferedReader:
    """The bytes of a local file or an fsspec URL."""
    try:
        name = without_file_scheme(os.fspath(path))
        if not is_url(name):
            return io.BufferedReader(io.FileIO(name), BLOCK // 4)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FimError(f"Cannot read {path}: {reason}. Check the path and its permissions.") from None
    return io.BufferedReader(RemoteFile(name), BLOCK)


def is_lfs_pointer(head: bytes) -> bool:
    return bool(_LFS_POINTER.match(head))


def refuse_lfs_pointer(path: str | os.PathLike[str], head: bytes) -> None:
    if is_lfs_pointer(head):
        raise FimError(f"{path} is a Git LFS pointer, not the data. {LFS_REMEDY}")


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


def is_plain_utf8(path: str, head: bytes) -> bool:
    """Whether `open_utf8` gives the file's own bytes, but for a byte order mark."""
    return not (compression(head) or wide_encoding(head) or is_lfs_pointer(head) or _has_lost_its_header(path, head))


@contextlib.contextmanager
def open_utf8(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader]:
    """The file's text as UTF-8 bytes: decompressed, recoded, and without a byte order mark."""
    with open_raw(path) as raw:
        try:
            stream = raw
            head = raw.peek(BLOCK)
            refuse_lfs_pointer(path, head)
            kind = compression(head)
            if kind:
                stream = _buffered(decompressed(raw, kind))
            elif _has_lost_its_header(os.fspath(path), head):
                raise EOFError("it is named as compressed, and opens with neither such a header nor JSON")
            encoding = wide_encoding(stream.peek(4))
            if encoding:
                stream = _buffered(_recoded(stream, encoding))
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            yield stream
        except (*DAMAGE, UnicodeError) as error:
            raise FimError(f"{path} is cut off or damaged ({error}). Copy or download it again.") from None


def _has_lost_its_header(path: str, head: bytes) -> bool:
    """For a file that is not compressed. A browser may have unpacked it and kept its name."""
    is_text = marked_encoding(head) or wide_encoding(head) or _OPENS_JSON.match(head)
    return path.lower().endswith(COMPRESSED) and not is_text


class _Chunks(io.RawIOBase):
    """A readable stream over an iterator of byte strings. Only the last read is short, so `peek` sees far enough."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer):
            if not self._rest:
                self._rest = memoryview(next(self._chunks, b""))
            count = min(len(buffer) - filled, len(self._rest))
            if not count:
                break
            buffer[filled : filled + count] = self._rest[:count]
            self._rest = self._rest[count:]
            filled += count
        return filled


def _buffered(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_Chunks(chunks), BLOCK)


def _recoded(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    blocks = iter(lambda: stream.read(BLOCK), b"")
    return (text.encode() for text in codecs.iterdecode(blocks, encoding))
