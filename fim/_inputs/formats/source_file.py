"""A file of source code, which is one document with the fields text, path and repo."""

import os
from collections.abc import Collection, Iterator

from fim._base.errors import FimError
from fim._base.records import BadRecord, Record
from fim._base.streams import LFS_REMEDY, is_lfs_pointer, open_raw
from fim._base.text import marked_encoding, without_surrogates
from fim._core.documents import DOCUMENT_LIMIT, DOCUMENT_TOO_LONG
from fim._inputs.formats.base import InputFormat, LeftOut, Numbered
from fim._inputs.sources import Piece, Source

BINARY_PROBE = 8192  # a NUL within this many bytes marks a binary file, much as git judges it
MOST_BYTES = 4 * (DOCUMENT_LIMIT + 1)  # that a document within the limit takes, with a byte order mark
# Among all that chardet knows, half of the short files with one Western accent are taken for a DOS or a Mac encoding.
_ENCODINGS = (
    *("utf-16", "utf-32", "iso-8859-2", "koi8-r", "shift_jis", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"),
)


class SourceFile(InputFormat):
    has_fields = False

    def read(self, piece: Piece, wanted: Collection[str]) -> Iterator[Numbered]:
        yield 1, _read(piece.source)

    def path_within(self, source: Source) -> str:
        return _path_within(source)

    def position(self, piece: Piece, number: int) -> Record:
        return {}

    def describe(self, piece: Piece, number: int) -> str:
        return piece.source.path


def _read(source: Source) -> Record | BadRecord | LeftOut:
    try:
        with open_raw(source.path) as raw:
            head = raw.peek(BINARY_PROBE)[:BINARY_PROBE]
            if is_binary(head):
                return LeftOut("binary_files")
            if is_lfs_pointer(head):
                return LeftOut("binary_files", f"it is a Git LFS pointer. {LFS_REMEDY}")
            if source.size > MOST_BYTES:
                return BadRecord(DOCUMENT_TOO_LONG)
            text = decode(raw.read())
    except FimError as error:
        return BadRecord(str(error))
    if text is None:
        return LeftOut("binary_files")
    return {"text": text, "path": _path_within(source), "repo": without_surrogates(os.path.basename(source.root))}


def _path_within(source: Source) -> str:
    return without_surrogates(source.path[len(source.root) :].replace(os.sep, "/").lstrip("/"))


def is_binary(head: bytes) -> bool:
    return b"\0" in head and marked_encoding(head) not in ("utf-16", "utf-32")


def decode(data: bytes) -> str | None:
    """Returns the text, or None for bytes that are text in no encoding. Line ends stay as they are."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        import chardet  # here, since it is slow to load and seldom needed

        found = chardet.detect(data, max_bytes=len(data), include_encodings=_ENCODINGS, no_match_encoding=None)
    return data.decode(found["encoding"]) if found["encoding"] else None
