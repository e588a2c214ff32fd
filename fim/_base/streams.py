"""Opens local files and fsspec URLs, as raw bytes or as decompressed UTF-8.

Compression is told from the content, whatever the file is called. Every stream of a compressed file is read, and damage
anywhere is an error.
"""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import sys
import urllib.parse
import zlib
from collections.abc import Iterator
from typing import IO, Any

from fim._base.errors import FimError
from fim._base.text import marked_encoding

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

BLOCK = 2**20
LFS_REMEDY = "Fetch the file with `git lfs pull`."
COMPRESSED = (".gz", ".zst", ".zstd", ".bz2", ".xz")
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError)  # what a damaged stream raises

_COMPRESSION_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY|\x17rE)",  # a first block, or the end of an empty stream
    "xz": rb"\xfd7zXZ",
}
_INPUT_BLOCK = 2**16
_PADDING = {"bz2": 1, "xz": 4}  # zeros may follow a stream, in multiples of this


_FILE_URL = re.compile(r"file:(?://(?P<host>[^/]*))?(?P<path>/.*)", re.IGNORECASE | re.DOTALL)
_HUB_DATASET = re.compile(r"hf://datasets/(?P<name>[^/@]+/[^/@]+)")

_LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\r?\n(ext-.*\n)*oid sha256:")
_OPENS_JSON = re.compile(rb"\s*([\[{]|\Z)")


def open_raw(path: str | os.PathLike[str]) -> io.BufferedReader:
    """Opens a local file or an fsspec URL for reading its bytes."""
    try:
        name = without_file_scheme(os.fspath(path))
        if not is_url(name):
            return io.BufferedReader(io.FileIO(name), BLOCK // 4)
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise FimError(f"Cannot read {path}: {reason}. Check the path and its permissions.") from None
    return io.BufferedReader(_RemoteFile(name), BLOCK)


@contextlib.contextmanager
def open_utf8(path: str | os.PathLike[str]) -> Iterator[io.BufferedReader]:
    """Opens a file's text as UTF-8 bytes: decompressed, recoded, and without a byte order mark."""
    with open_raw(path) as raw:
        try:
            stream = raw
            head = raw.peek(BLOCK)
            refuse_lfs_pointer(path, head)
            kind = compression(head)
            if kind:
                stream = _buffered(_decompressed(raw, kind))
            elif _has_lost_its_header(os.fspath(path), head):
                raise EOFError("it is named as compressed, and opens with neither such a header nor JSON")
            encoding = _wide_encoding(stream.peek(4))
            if encoding:
                stream = _buffered(_recoded(stream, encoding))
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            yield stream
        except (*DAMAGE, UnicodeError) as error:
            raise FimError(f"{path} is cut off or damaged ({error}). Copy or download it again.") from None


def is_plain_utf8(path: str, head: bytes) -> bool:
    """Returns whether `open_utf8` gives the file's own bytes, but for a byte order mark."""
    return not (compression(head) or _wide_encoding(head) or is_lfs_pointer(head) or _has_lost_its_header(path, head))


def is_lfs_pointer(head: bytes) -> bool:
    return bool(_LFS_POINTER.match(head))


def refuse_lfs_pointer(path: str | os.PathLike[str], head: bytes) -> None:
    if is_lfs_pointer(head):
        raise FimError(f"{path} is a Git LFS pointer, not the data. {LFS_REMEDY}")


def compression(head: bytes) -> str | None:
    """Returns the compression format that a file's first bytes announce, if any."""
    for name, magic in _COMPRESSION_MAGIC.items():
        if re.match(magic, head):
            return name
    return None


def _has_lost_its_header(path: str, head: bytes) -> bool:
    """Returns whether a file with no compression header is named as compressed and is no text either.

    Text is allowed under such a name, since a browser may have unpacked the file.
    """
    is_text = marked_encoding(head) or _wide_encoding(head) or _OPENS_JSON.match(head)
    return path.lower().endswith(COMPRESSED) and not is_text


def _decompressed(raw: io.BufferedReader, kind: str) -> Iterator[bytes]:
    """Yields the content in blocks of bounded size. `raw` need not be seekable."""
    if kind in ("bz2", "xz"):
        return _bz2_or_xz_blocks(raw, kind)
    file: io.BufferedIOBase
    if kind == "gzip":
        file = gzip.GzipFile(fileobj=raw)
    else:
        window = zstd.DecompressionParameter.window_log_max
        _, largest = window.bounds()  # `zstd --long=31` passes the default
        file = zstd.ZstdFile(raw, options={window: largest})
    return iter(lambda: file.read(BLOCK), b"")


def _bz2_or_xz_blocks(raw: io.BufferedReader, kind: str) -> Iterator[bytes]:
    """Yields the content of every stream in a bz2 or xz file.

    `bz2.open` and `lzma.open`, and so xopen, take a later stream that is damaged or padded for the end of the file.
    """
    data = b""
    while data := data + raw.read(max(_INPUT_BLOCK - len(data), 0)):
        zeros = len(data) - len(data.lstrip(b"\0"))
        if zeros >= _PADDING[kind]:
            data = data[zeros - zeros % _PADDING[kind] :]
            continue
        stream = bz2.BZ2Decompressor() if kind == "bz2" else lzma.LZMADecompressor(lzma.FORMAT_XZ)
        while not stream.eof:
            if stream.needs_input and not data:
                data = raw.read(_INPUT_BLOCK)
                if not data:
                    raise EOFError(f"the last {kind} stream has no end")
            try:
                block = stream.decompress(data, BLOCK)
            except OSError as error:  # how bz2 reports damage
                raise EOFError(str(error)) from None
            yield block
            data = b""
        data = stream.unused_data


def _wide_encoding(head: bytes) -> str | None:
    """Returns the UTF-16 or UTF-32 codec, if a byte order mark or the zeros in JSON's first characters show one."""
    marked = marked_encoding(head)
    if marked:
        return None if marked == "utf-8-sig" else marked
    if re.match(rb"[^\0]\0[^\0]\0", head):
        return "utf-16-le"
    if re.match(rb"\0[^\0]\0[^\0]", head):
        return "utf-16-be"
    return None


def _recoded(stream: IO[bytes], encoding: str) -> Iterator[bytes]:
    blocks = iter(lambda: stream.read(BLOCK), b"")
    return (text.encode() for text in codecs.iterdecode(blocks, encoding))


def _buffered(chunks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_ChunkReader(chunks), BLOCK)


class _ChunkReader(io.RawIOBase):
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


def is_url(path: str) -> bool:
    return "://" in path


def without_file_scheme(name: str) -> str:
    """Returns the local path that a file URL stands for, and any other name as it is."""
    as_typed = name.removeprefix("file://")
    url = _FILE_URL.fullmatch(name)
    if url is None or (url["host"] or "").lower() not in ("", "localhost"):
        return as_typed
    path = os.fsdecode(urllib.parse.unquote_to_bytes(os.fsencode(url["path"])))
    if os.path.exists(as_typed) and not os.path.exists(path):  # a path with `file://` put before it, unescaped
        return as_typed
    return path


@contextlib.contextmanager
def fetching(url: str) -> Iterator[None]:
    """Turns what a file system's client raises into a FimError that blames the transfer, not the file."""
    try:
        yield
    except FimError:
        raise
    except Exception as error:  # each file system raises its own client's errors
        cause = f"{type(error).__name__}: {str(error)[:300]}. Check the URL, your access and the network."
        raise FimError(f"Cannot read {url}. {access_remedy(url, error) or cause}") from None


def access_remedy(url: str, error: BaseException) -> str | None:
    """Returns the remedy if `error`, or one that caused it, is the Hub's refusal of a gated or private dataset."""
    dataset = _HUB_DATASET.match(url)
    cause: BaseException | None = error
    while dataset and cause:
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status in (401, 403):
            return (
                f"The Hub answers {status}, so {dataset['name']} is gated, private or misspelt. Accept its terms on "
                "its page there, then log in with `hf auth login` or set HF_TOKEN."
            )
        cause = cause.__cause__
    return None


class _RemoteFile(io.RawIOBase):
    """The bytes behind an fsspec URL."""

    def __init__(self, url: str) -> None:
        import fsspec

        self._url = url
        self._file: Any = None
        with fetching(url):
            system, path = fsspec.core.url_to_fs(url)
            self._file = system.open(path, "rb")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return bool(self._file.seekable())

    def tell(self) -> int:
        return int(self._file.tell())

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with fetching(self._url):
            self._file.seek(offset, whence)
        return self.tell()

    def readinto(self, buffer: Any) -> int:
        with fetching(self._url):
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()
