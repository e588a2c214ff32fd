"""Tells what one file is, by its name or its first bytes. A file's *kind* is a key of `formats.INPUT_FORMATS`."""

import io
import os
import re
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.records import RECORD_LIMIT
from fim._base.streams import COMPRESSED, compression, is_lfs_pointer, is_url, open_raw, open_utf8
from fim._readers.formats import INPUT_FORMATS
from fim._syntax.languages import language_of_path

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar", ".xlsx", ".xls", ".orc", ".avro", ".tfrecord")
_OTHER_CONTAINERS = (".lz4", ".br", ".lzma", ".snappy", ".db", ".sqlite", ".sqlite3", ".duckdb", ".h5", ".pkl")
_TABLE = re.compile(r".*\.[ctp]sv(\.(\d+|gz|zstd?|bz2|xz))*", re.IGNORECASE | re.DOTALL)
_SPARK_PART = re.compile(r"part-(\w-)?\d{5}[-\w]*(\.txt)?")  # as Spark and Hadoop name what they write
_METADATA_FILE = re.compile(r"(readme|licen[cs]e)(\.\w+)?|_success|_(common_)?metadata|.*\.crc", re.IGNORECASE)
_DATASET_INFOS = ("dataset_info.json", "dataset_infos.json")
_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
_OPENS_A_RECORD = re.compile(rb'\s*(?P<array>\[\s*)?\{\s*"')
_HAS_TEXT = re.compile(rb'[{,]\s*"(text|content|code)"\s*:')
_SNIFFED_BYTES = 2**16


def kind_of(path: str, is_data: bool) -> str:
    """Returns a file's format, by its name or else its content. With `is_data`, it is never "source"."""
    without_query = path.partition("?")[0] if is_url(path) else path
    kind = kind_by_name(without_query)
    if kind:
        return kind
    unreadable = (*_ARCHIVES, *_OTHER_CONTAINERS) if is_data else _ARCHIVES
    if is_table(without_query) or without_query.lower().endswith(unreadable):
        raise FimError(f"{path} is not JSONL, Parquet or Arrow. Convert or unpack it, or add --read-as source.")
    if language_of_path(path) and not is_data:
        return "source"
    head = read_head(path)
    kind = _kind_by_magic(head)
    if kind:
        return kind
    if is_data or is_spark_part(path) or compression(head) or path.lower().endswith(COMPRESSED):
        return "jsonl"
    if is_lfs_pointer(head):
        return "source"
    with open_utf8(path) as stream:
        return "jsonl" if _OPENS_A_RECORD.match(stream.read(256)) else "source"


def kind_by_name(path: str) -> str | None:
    """Returns the data format that a file's name announces, if any."""
    name = path.lower()
    for kind, input_format in INPUT_FORMATS.items():
        if name.endswith(input_format.suffixes):
            return kind
    return None


def is_named_data(file: str) -> bool:
    return bool(kind_by_name(file)) and not file.lower().endswith(".json")  # source trees have .json files


def is_table(path: str) -> bool:
    """Returns whether a file is named as delimited text, such as CSV, which no input format reads."""
    return bool(_TABLE.fullmatch(path))


def is_spark_part(path: str) -> bool:
    return bool(_SPARK_PART.fullmatch(os.path.basename(path)))


def is_container(path: str) -> bool:
    """Returns whether a file is named as compressed, as an archive or as a database."""
    return path.lower().endswith((*COMPRESSED, *_ARCHIVES, *_OTHER_CONTAINERS))


def is_metadata_file(file: str) -> bool:
    """Returns whether it is a README, a licence or a mark that a tool leaves beside its data."""
    name = os.path.basename(file)
    return name in _DATASET_INFOS if kind_by_name(file) else bool(_METADATA_FILE.fullmatch(name))


def holds_records(path: str) -> bool:
    """Returns whether the content is Parquet, Arrow or JSON records."""
    content = _sniff(path)
    return content.has_text_field or content.has_several_records


def holds_documents(path: str) -> bool:
    """Returns whether the content is Parquet, Arrow, or several JSON records with a text field."""
    content = _sniff(path)
    return content.has_text_field and content.has_several_records


def read_head(path: str) -> bytes:
    with open_raw(path) as raw:
        return raw.read(1024)


class _Content(NamedTuple):
    has_text_field: bool = False
    has_several_records: bool = False


def _sniff(path: str) -> _Content:
    if language_of_path(path) or path.lower().endswith(".ipynb"):
        return _Content()
    try:
        if _kind_by_magic(read_head(path)):
            return _Content(has_text_field=True, has_several_records=True)
        with open_utf8(path) as stream:
            head = stream.peek(_SNIFFED_BYTES)[:_SNIFFED_BYTES]
            opening = _OPENS_A_RECORD.match(head)
            if opening is None:
                return _Content()
            stream.read(opening.end())
            return _Content(bool(_HAS_TEXT.search(head)), bool(opening["array"]) or _continues_as_jsonl(path, stream))
    except FimError:  # a source tree may hold any file; whoever reads this one reports it
        return _Content()


def _continues_as_jsonl(path: str, stream: io.BufferedReader) -> bool:
    """Returns whether the first object ends its line and another follows. `stream` is within that object.

    One object alone, as in settings.json or a.js.map, counts only in a file with no extension.
    """
    if not stream.readline(RECORD_LIMIT).rstrip().endswith(b"}"):
        return False
    return bool(_OPENS_A_RECORD.match(stream.read(256))) or not _EXTENSION.search(os.path.basename(path))


def _kind_by_magic(head: bytes) -> str | None:
    for kind, input_format in INPUT_FORMATS.items():
        if input_format.magic and head.startswith(input_format.magic):
            return kind
    return None
