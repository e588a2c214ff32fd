"""Telling a file's format, by its name or its content."""

import io
import os
import re
from typing import NamedTuple

from fim._base.compression import COMPRESSED, compression
from fim._base.errors import FimError
from fim._base.records import RECORD_LIMIT
from fim._base.streams import is_lfs_pointer, is_url, open_raw, open_utf8
from fim._inputs.formats import INPUT_FORMATS
from fim._syntax.languages import language_of_path

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar", ".xlsx", ".xls", ".orc", ".avro", ".tfrecord")
_OTHER_PACKED = (".lz4", ".br", ".lzma", ".snappy", ".db", ".sqlite", ".sqlite3", ".duckdb", ".h5", ".pkl")
_TABLE = re.compile(r".*\.[ctp]sv(\.(\d+|gz|zstd?|bz2|xz))*", re.IGNORECASE | re.DOTALL)
_PART = re.compile(r"part-(\w-)?\d{5}[-\w]*(\.txt)?")  # as Spark and Hadoop name what they write
_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
_OPENS_A_RECORD = re.compile(rb'\s*(?P<array>\[\s*)?\{\s*"')
_HAS_TEXT = re.compile(rb'[{,]\s*"(text|content|code)"\s*:')
_PROBE = 2**16


def kind_by_name(path: str) -> str | None:
    """The data format that a file's name announces."""
    name = path.lower()
    for kind, input_format in INPUT_FORMATS.items():
        if name.endswith(input_format.suffixes):
            return kind
    return None


def kind_of(path: str, is_data: bool) -> str:
    """A file's format, by its name or else its content. With `is_data`, it is never taken for source code."""
    without_query = path.partition("?")[0] if is_url(path) else path
    kind = kind_by_name(without_query)
    if kind:
        return kind
    unreadable = (*_ARCHIVES, *_OTHER_PACKED) if is_data else _ARCHIVES
    if is_table(without_query) or without_query.lower().endswith(unreadable):
        raise FimError(f"{path} is not JSONL, Parquet or Arrow. Convert or unpack it, or add --read-as source.")
    if language_of_path(path) and not is_data:
        return "source"
    head = _head(path)
    kind = _kind_by_magic(head)
    if kind:
        return kind
    if is_data or is_part(path) or compression(head) or path.lower().endswith(COMPRESSED):
        return "jsonl"
    if is_lfs_pointer(head):
        return "source"
    with open_utf8(path) as stream:
        return "jsonl" if _OPENS_A_RECORD.match(stream.read(256)) else "source"


def is_table(path: str) -> bool:
    """Whether it is named as delimited text, which no format reads."""
    return bool(_TABLE.fullmatch(path))


def is_part(path: str) -> bool:
    return bool(_PART.fullmatch(os.path.basename(path)))


def is_packed(path: str) -> bool:
    return path.lower().endswith((*COMPRESSED, *_ARCHIVES, *_OTHER_PACKED))


def is_pointer(path: str) -> bool:
    """Whether Git LFS left it in place of the real file."""
    try:
        return is_lfs_pointer(_head(path))
    except FimError:  # whoever reads this one reports it
        return False


def holds_records(path: str) -> bool:
    """Returns whether the content is Parquet, Arrow or JSON records."""
    shape = _shape(path)
    return shape.has_text_field or shape.has_several_records


def holds_documents(path: str) -> bool:
    """Returns whether the content is Parquet, Arrow, or several JSON records with a text field."""
    shape = _shape(path)
    return shape.has_text_field and shape.has_several_records


class _Shape(NamedTuple):
    has_text_field: bool = False
    has_several_records: bool = False


def _shape(path: str) -> _Shape:
    if language_of_path(path) or path.lower().endswith(".ipynb"):
        return _Shape()
    try:
        if _kind_by_magic(_head(path)):
            return _Shape(has_text_field=True, has_several_records=True)
        with open_utf8(path) as stream:
            head = stream.peek(_PROBE)[:_PROBE]
            opening = _OPENS_A_RECORD.match(head)
            if opening is None:
                return _Shape()
            stream.read(opening.end())
            return _Shape(bool(_HAS_TEXT.search(head)), bool(opening["array"]) or _goes_on_as_lines(path, stream))
    except FimError:  # a source tree may hold any file; whoever reads this one reports it
        return _Shape()


def _goes_on_as_lines(path: str, stream: io.BufferedReader) -> bool:
    """From within a first object. One alone, as in settings.json or a.js.map, is no record unless nothing names it."""
    if not stream.readline(RECORD_LIMIT).rstrip().endswith(b"}"):
        return False
    return bool(_OPENS_A_RECORD.match(stream.read(256))) or not _EXTENSION.search(os.path.basename(path))


def _head(path: str) -> bytes:
    with open_raw(path) as raw:
        return raw.read(1024)


def _kind_by_magic(head: bytes) -> str | None:
    for kind, input_format in INPUT_FORMATS.items():
        if input_format.magic and head.startswith(input_format.magic):
            return kind
    return None
