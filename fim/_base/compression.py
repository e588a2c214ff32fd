"""Compressed files: every stream is read, and damage anywhere raises one of `DAMAGE`."""

import bz2
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSED = (".gz", ".zst", ".zstd", ".bz2", ".xz")
DAMAGE = (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, zstd.ZstdError)

_MAGIC = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "bz2": rb"BZh[1-9](1AY|\x17rE)",  # a first block, or the end of an empty stream
    "xz": rb"\xfd7zXZ",
}
_BLOCK = 2**20
_INPUT_BLOCK = 2**16
_PADDING = {"bz2": 1, "xz": 4}  # zeros may follow a stream, in multiples of this


def compression(head: bytes) -> str | None:
    for name, magic in _MAGIC.items():
        if re.match(magic, head):
            return name
    return None


def decompressed(raw: io.BufferedReader, kind: str) -> Iterator[bytes]:
    """The content in blocks of bounded size. `raw` need not be seekable."""
    if kind in ("bz2", "xz"):
        return _streams(raw, kind)
    file: io.BufferedIOBase
    if kind == "gzip":
        file = gzip.GzipFile(fileobj=raw)
    else:
        window = zstd.DecompressionParameter.window_log_max
        _, largest = window.bounds()  # `zstd --long=31` passes the default
        file = zstd.ZstdFile(raw, options={window: largest})
    return iter(lambda: file.read(_BLOCK), b"")


def _streams(raw: io.BufferedReader, kind: str) -> Iterator[bytes]:
    """`bz2.open` and `lzma.open` take a later stream that is damaged or padded for the end of the file."""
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
                block = stream.decompress(data, _BLOCK)
            except OSError as error:  # how bz2 reports damage
                raise EOFError(str(error)) from None
            yield block
            data = b""
        data = stream.unused_data
