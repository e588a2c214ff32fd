"""Reads and writes JSON Lines, for corpora, samples, problems and results.

A file that holds one JSON array is read too, and its elements count as its records.
"""

import codecs
import gzip
import io
import json
import math
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from fim._base.errors import FimError, short_repr
from fim._base.files import atomic_write
from fim._base.records import NOT_UTF8, RECORD_LIMIT, TOO_DEEP, TOO_LONG, BadRecord, Record, as_record
from fim._base.streams import BLOCK, is_plain_utf8, open_raw, open_utf8

_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_LONGEST_LITERAL = 16  # a syntax error this near the end of the text read so far may be a cut-off value


# A line's number, from 1, and what it holds: a record, what is wrong with it, or None if it is blank.
_Line = tuple[int, Record | BadRecord | None]

_decode = msgspec.json.Decoder().decode


def read_records(path: str | os.PathLike[str]) -> Iterator[tuple[int, Record]]:
    """Yields each record with its line number. Raises FimError at the first bad one."""
    for line, record in scan(path):
        if isinstance(record, BadRecord):
            raise FimError(f"{path}, line {line}: {record}")
        if record is not None:
            yield line, record


def read_records_or_lists(path: str | os.PathLike[str]) -> Iterator[tuple[int, Record | list[object]]]:
    """Yields what `read_records` does, but lets the elements of a JSON array be lists."""
    with open_utf8(path) as stream:
        items: Iterator[tuple[int, Record | list[object] | BadRecord | None]]
        if _opens_array(stream.peek(BLOCK)):
            elements = _JsonArray(stream, os.fspath(path)).elements()
            items = ((line, value if isinstance(value, list) else as_record(value)) for line, value in elements)
        else:
            items = _lines(stream, math.inf)
        for line, item in items:
            if isinstance(item, BadRecord):
                raise FimError(f"{path}, line {line}: {item}")
            if item is not None:
                yield line, item


def scan(path: str | os.PathLike[str]) -> Iterator[_Line]:
    """Yields every line of a file with its number, bad and blank ones included."""
    with open_utf8(path) as stream:
        if _opens_array(stream.peek(BLOCK)):
            for line, value in _JsonArray(stream, os.fspath(path)).elements():
                yield line, as_record(value)
        else:
            yield from _lines(stream, math.inf)


def can_split(path: str) -> bool:
    """Returns whether `scan_range` can start in the middle of this file."""
    if path.startswith(("http://", "https://")):  # not every web server serves ranges
        return False
    with open_raw(path) as raw:
        head = raw.peek(BLOCK)
        return raw.seekable() and is_plain_utf8(path, head) and not _opens_array(head)


def scan_range(path: str, start: int, stop: int) -> Iterator[_Line]:
    """Yields the lines that begin in bytes start..stop-1, as `scan` does. The first of them is number 1."""
    with open_raw(path) as raw:
        if start:
            raw.seek(start - 1)
            _skip_line(raw)
        elif raw.peek(3).startswith(codecs.BOM_UTF8):
            raw.read(3)
        yield from _lines(raw, stop - raw.tell())


def lines_before(path: str, start: int) -> int:
    """Returns how many lines begin before byte `start`."""
    if not start:
        return 0
    count = 1
    bytes_left = start - 1
    with open_raw(path) as raw:
        while block := raw.read(min(BLOCK, bytes_left)):
            count += block.count(b"\n")
            bytes_left -= len(block)
    return count


def dump_record(record: Record) -> bytes:
    """Returns a record as one line of ASCII, so that lone surrogates and terminal codes are escaped."""
    return json.dumps(record).encode() + b"\n"


def write_records(path: Path, records: Iterable[Record]) -> None:
    """Writes JSON Lines atomically, with gzip if the name ends in .gz."""
    lines = map(dump_record, records)
    with atomic_write(path) as file:
        if path.suffix.lower() == ".gz":
            with gzip.GzipFile("", "wb", fileobj=file, mtime=0) as compressed:
                compressed.writelines(lines)
        else:
            file.writelines(lines)


def _lines(stream: io.BufferedReader, size: float) -> Iterator[_Line]:
    """Yields the lines that begin within the next `size` bytes."""
    number = 0
    consumed = 0
    while consumed < size:
        line = stream.readline(RECORD_LIMIT + 1)
        if not line:
            return
        number += 1
        consumed += len(line)
        if len(line) <= RECORD_LIMIT:
            yield number, _parse(line)
            continue
        yield number, BadRecord(TOO_LONG)
        if not line.endswith(b"\n"):
            consumed += _skip_line(stream)


def _skip_line(stream: io.BufferedReader) -> int:
    """Reads to the end of the line, and returns how many bytes that was."""
    count = 0
    while block := stream.readline(BLOCK):
        count += len(block)
        if block.endswith(b"\n"):
            break
    return count


def _parse(line: bytes) -> Record | BadRecord | None:
    try:
        try:
            return as_record(_decode(line))
        except (msgspec.DecodeError, UnicodeDecodeError):
            # The standard parser also takes lone surrogates and NaN, which Python programs write.
            # A mark can open any line of a file that was joined from several.
            text = line.decode("utf-8-sig")
            return as_record(json.loads(text)) if text.strip() else None
    except RecursionError:
        return BadRecord(TOO_DEEP)
    except UnicodeDecodeError:
        return BadRecord(NOT_UTF8)
    except ValueError as error:
        return BadRecord(_explain(line, error))


def _explain(line: bytes, error: ValueError) -> str:
    detail = f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else str(error)
    if line.strip() == b"{":
        return "a record is spread over several lines. Write one per line, for example with `jq -c`."
    if re.search(rb"}\r\s*{", line):
        return "lines end in a carriage return alone. Save the file with LF or CRLF line ends."
    if line.lstrip().startswith(b"{") and not line.endswith(b"\n") and "Extra data" not in detail:
        return f"the last line is cut off ({detail}). Complete it or remove it."
    shown = short_repr(line[:200].decode(errors="replace").strip(), 50)
    return f"{shown} is not valid JSON ({detail}). Write one JSON object per line."


def _opens_array(head: bytes) -> bool:
    return head.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[")


class _JsonArray:
    """Streams the elements of a file that holds one JSON array.

    A syntax error cannot be skipped, as there is no next line to go on from. ijson would not do: it gives no line
    numbers, rejects NaN and long integers, and turns a lone surrogate into `?`.
    """

    def __init__(self, stream: io.BufferedReader, path: str) -> None:
        self._stream = stream
        self._path = path
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._text = ""  # what has been read, of which `_position` characters are used up
        self._position = 0
        self._line = 1

    def elements(self) -> Iterator[tuple[int, object]]:
        """Yields each element with the line that it starts on."""
        self._take("[")
        separator = self._take("]") if self._peek() == "]" else ","
        while separator == ",":
            self._peek()
            line = self._line
            yield line, self._value()
            separator = self._take(",]")
        if self._peek():
            raise self._error("there is more after the JSON array. Write one array, or one object per line.")

    def _read_more(self) -> bool:
        """Reads more text, and returns False at the end of the file.

        It doubles the unused text, so that a long element is not parsed many times.
        """
        self._text = self._text[self._position :]
        self._position = 0
        data = self._stream.read(min(max(BLOCK, len(self._text)), RECORD_LIMIT // 4))
        try:
            self._text += self._decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            self._line += self._text.count("\n") + data.count(b"\n", 0, error.start)
            raise self._error(NOT_UTF8) from None
        return bool(data)

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _peek(self) -> str:
        """Skips whitespace and returns the next character, or an empty string at the end of the file."""
        while True:
            match = _NOT_SPACE.search(self._text, self._position)
            if match:
                self._move_to(match.start())
                return match.group()
            self._move_to(len(self._text))
            if not self._read_more():
                return ""

    def _take(self, allowed: str) -> str:
        found = self._peek()
        if not found or found not in allowed:
            cause = f"has {found!r} in place of one of {allowed!r}" if found else "is cut off"
            raise self._error(f"the JSON array {cause}. Repair it, or write one object per line.")
        self._position += 1
        return found

    def _value(self) -> object:
        while True:
            try:
                value, end = json.JSONDecoder().raw_decode(self._text, self._position)
            except RecursionError:
                raise self._error(TOO_DEEP) from None
            except ValueError as error:
                self._read_past(error)
            else:
                self._move_to(end)
                return value

    def _read_past(self, error: ValueError) -> None:
        """Reads more if the element may only be incomplete, and raises if it is wrong."""
        reason = getattr(error, "msg", str(error))
        is_near_the_end = getattr(error, "pos", 0) > len(self._text) - _LONGEST_LITERAL
        if "Unterminated" in reason or is_near_the_end:
            if len(self._text) - self._position > RECORD_LIMIT:
                raise self._error(TOO_LONG) from None
            if self._read_more():
                return
        raise self._error(f"the element is cut off or not JSON ({reason}). Repair it.") from None

    def _error(self, message: str) -> FimError:
        return FimError(f"{self._path}, line {self._line}: {message}")
