"""The one reader of JSON Lines, for corpora, samples, problems and results."""

import codecs
import contextlib
import gzip
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from fim._core.errors import FimError, brief
from fim._io.files import publishing
from fim._io.streams import BLOCK, compression, open_raw, open_utf8, wide_encoding

RECORD_LIMIT = 64 * 2**20
DEPTH_LIMIT = 100

Record = dict[str, Any]

_TOO_LONG = f"the record is over the limit of {RECORD_LIMIT >> 20} MiB. Split it or remove it."
_TOO_DEEP = f"the record is nested over {DEPTH_LIMIT} levels deep. Flatten it or remove it."
_NOT_UTF8 = "the text is not valid UTF-8. Convert the file, for example with iconv."
_decode = msgspec.json.Decoder().decode


class BadRecord(Exception):
    """Why one record cannot be used, and the remedy. Whoever knows the file and line adds them."""


def read_records(path: str | os.PathLike[str]) -> Iterator[tuple[int, Record]]:
    """Each record with its line number. Stops at the first bad one."""
    for line, record in scan(path):
        if isinstance(record, BadRecord):
            raise FimError(f"{path}, line {line}: {record}")
        if record is not None:
            yield line, record


def scan(path: str | os.PathLike[str]) -> Iterator[tuple[int, Record | BadRecord | None]]:
    """Every line of a file, numbered from 1: a record, what is wrong with it, or None if it is blank.

    A file that holds one JSON array gives its elements.
    """
    with open_utf8(path) as stream:
        if _opens_array(stream.peek(BLOCK)):
            yield from _Array(stream, os.fspath(path)).elements()
        else:
            yield from _lines(stream, None)


def can_split(path: str) -> bool:
    """Whether `scan_range` can start in the middle of this file."""
    if path.startswith(("http://", "https://")):  # not every web server serves ranges
        return False
    with open_raw(path) as raw:
        head = raw.peek(BLOCK)
        return raw.seekable() and not (compression(head) or wide_encoding(head) or _opens_array(head))


def scan_range(path: str, start: int, stop: int) -> Iterator[tuple[int, Record | BadRecord | None]]:
    """As `scan`, for the lines that begin in bytes start..stop-1. Lines are numbered from the first."""
    with open_raw(path) as raw:
        if start:
            raw.seek(start - 1)
            _skip_line(raw)
        elif raw.peek(3).startswith(codecs.BOM_UTF8):
            raw.read(3)
        yield from _lines(raw, stop - raw.tell())


def lines_before(path: str, start: int) -> int:
    """How many lines begin before byte `start`."""
    count, left = min(start, 1), start - 1
    with open_raw(path) as raw:
        while left > 0 and (block := raw.read(min(BLOCK, left))):
            count, left = count + block.count(b"\n"), left - len(block)
    return count


def dump_record(record: Record) -> bytes:
    """One line, in ASCII, so that lone surrogates and terminal codes in it stay inert."""
    return json.dumps(record).encode() + b"\n"


def write_records(path: Path, records: Iterable[Record]) -> None:
    """Compressed if the name ends in .gz. The file appears only once it is whole."""
    with publishing(path) as file, contextlib.ExitStack() as stack:
        packed = path.suffix.lower() == ".gz"
        out = stack.enter_context(gzip.GzipFile("", "wb", fileobj=file, mtime=0)) if packed else file
        out.writelines(map(dump_record, records))


def _opens_array(head: bytes) -> bool:
    return head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")


def _skip_line(stream: io.BufferedReader) -> int:
    count = 0
    while block := stream.readline(BLOCK):
        count += len(block)
        if block.endswith(b"\n"):
            break
    return count


def _lines(stream: io.BufferedReader, size: int | None) -> Iterator[tuple[int, Record | BadRecord | None]]:
    number = consumed = 0
    while (size is None or consumed < size) and (line := stream.readline(RECORD_LIMIT + 1)):
        number += 1
        consumed += len(line)
        if len(line) <= RECORD_LIMIT:
            yield number, _parse(line)
            continue
        yield number, BadRecord(_TOO_LONG)
        if not line.endswith(b"\n"):
            consumed += _skip_line(stream)


def _parse(line: bytes) -> Record | BadRecord | None:
    try:
        try:
            return _checked(_decode(line))
        except (msgspec.DecodeError, UnicodeDecodeError):
            # The standard parser also takes lone surrogates and NaN, which Python programs write.
            # A mark can open any line of a file that was joined from several.
            text = line.decode("utf-8-sig")
            return _checked(json.loads(text)) if text.strip() else None
    except RecursionError:
        return BadRecord(_TOO_DEEP)
    except UnicodeDecodeError:
        return BadRecord(_NOT_UTF8)
    except ValueError as error:
        return BadRecord(_explain(line, error))


def _explain(line: bytes, error: ValueError) -> str:
    detail = f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
    if line.strip() == b"{":
        return "a record is spread over several lines. Write one a line, for example with `jq -c`."
    if re.search(rb"}\r\s*{", line):
        return "lines end in a carriage return alone. Save the file with LF or CRLF line ends."
    if line.lstrip().startswith(b"{") and not line.endswith(b"\n") and "Extra data" not in str(detail):
        return f"the last line is cut off ({detail}). Complete it or remove it."
    shown = brief(line[:200].decode(errors="replace").strip(), 50)
    return f"{shown} is not valid JSON ({detail}). Write one JSON object a line."


def _checked(value: object) -> Record | BadRecord:
    if not isinstance(value, dict):
        return BadRecord(f"{brief(value, 50)} is not a JSON object. Write one object a line.")
    level: list[Any] = [value]
    for _ in range(DEPTH_LIMIT):
        level = [
            child
            for item in level
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, dict | list)
        ]
        if not level:
            return value
    return BadRecord(_TOO_DEEP)


class _Array:
    """Streams the elements of a JSON array. Its syntax errors cannot be skipped: there is no next line."""

    def __init__(self, stream: io.BufferedReader, path: str) -> None:
        self._stream = stream
        self._path = path
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._text = ""
        self._at = 0
        self._line = 1

    def elements(self) -> Iterator[tuple[int, Record | BadRecord]]:
        self._take("[")
        if self._peek() == "]":
            self._take("]")
        else:
            while True:
                self._peek()
                yield self._line, _checked(self._value())
                if self._take(",]") == "]":
                    break
        if self._peek():
            raise self._error("there is more after the JSON array. Write one array, or one object a line.")

    def _fill(self) -> bool:
        self._text, self._at = self._text[self._at :], 0
        data = self._stream.read(min(max(BLOCK, len(self._text)), RECORD_LIMIT // 4))
        try:
            self._text += self._decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            self._line += self._text.count("\n") + data.count(b"\n", 0, error.start)
            raise self._error(_NOT_UTF8) from None
        return bool(data)

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _peek(self) -> str:
        while not (match := re.compile(r"[^ \t\r\n]").search(self._text, self._at)):
            self._move(len(self._text))
            if not self._fill():
                return ""
        self._move(match.start())
        return match[0]

    def _take(self, allowed: str) -> str:
        found = self._peek()
        if not found or found not in allowed:
            cause = f"has {found!r} in place of one of {allowed!r}" if found else "is cut off"
            raise self._error(f"the JSON array {cause}. Repair it, or write one object a line.")
        self._at += 1
        return found

    def _value(self) -> object:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._text, self._at)
            except RecursionError:
                raise self._error(_TOO_DEEP) from None
            except ValueError as error:
                reason = getattr(error, "msg", str(error))
                may_go_on = "Unterminated" in reason or getattr(error, "pos", 0) > len(self._text) - 16
                if may_go_on and len(self._text) - self._at > RECORD_LIMIT:
                    raise self._error(_TOO_LONG) from None
                if not (may_go_on and self._fill()):
                    raise self._error(f"the element is cut off or not JSON ({reason}). Repair it.") from None
            else:
                self._move(end)
                return value

    def _error(self, message: str) -> FimError:
        return FimError(f"{self._path}, line {self._line}: {message}")
