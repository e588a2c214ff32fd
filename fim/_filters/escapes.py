"""Undoes the escapes and line marks that a copy of some code may be wrapped in, for decontamination.

Nothing here knows how often a text was escaped, or whether it was at all. A problem goes through the same steps as a
document, so an escape that is part of its own code is undone on both sides. Every step takes linear time.
"""

import html
import re
import string

import numpy as np
from ahocorasick_rs import BytesAhoCorasick

_ROUNDS = 4  # undoing one kind of escape can bring another to light

_BACKSLASHES = re.compile(rb"\\\\+")
_ESCAPED_NEWLINE = re.compile(rb"\\n")
_ESCAPED_SPACE = re.compile(rb"\\[trfv]")
_ESCAPED_CHARACTERS = re.compile(
    rb"""\\(?:
        (?P<units> u[0-9a-fA-F]{4} (?:\\u[0-9a-fA-F]{4})*+ )
        | (?P<point> U[0-9a-fA-F]{8} | [ux]\{[0-9a-fA-F]{1,6}\} )
        | (?P<bytes> (?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}) (?:\\(?:x[0-9a-fA-F]{2}|[0-3][0-7]{2}))*+ )
    )""",
    re.VERBOSE,
)
_ESCAPED_AMPERSAND = re.compile(rb"&(?:amp;|#0*38;|#[xX]0*26;)++")
_ENTITY = re.compile(rb"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
_HIGHLIGHTING = re.compile(rb"<(?:/?span\b[^<>\n]{0,200}+|br ?/?)>")
# Unicode's spaces, the characters that have no width, and APL's comment mark. A pattern that opens with one fixed
# byte is found many times faster, so there is one for each first byte.
_WIDE_MARKS = {
    b"\xc2": re.compile(rb"\xc2[\x85\xa0]"),
    b"\xe1": re.compile(rb"\xe1\x9a\x80"),
    b"\xe2": re.compile(rb"\xe2(?:\x80[\x80-\x8b\xa8\xa9\xaf]|\x81[\x9f\xa0]|\x8d\x9d)"),
    b"\xe3": re.compile(rb"\xe3\x80\x80"),
    b"\xef": re.compile(rb"\xef\xbb\xbf"),
}

# The marks that are made of letters or digits: those of batch files, m4, J and Fortran, line numbers, and the prefixes
# of Python's strings. Before one may stand a comment mark, a bracket, or what parts the strings of a list.
_INDENT = rb" *+\t*+(?=[@RrdNCcbu0-9\"'#/\[])"
_WORD = rb"(?:# *+|// *+|\[ *+)?+(?=[@RrdNCcbu0-9])(?:@?REM|@?[Rr]em|dnl|NB\.|[Cc]|[0-9]++|[bu](?=[\"']))(?!\w)\]?+"
_WORD_MARK = re.compile(rb"\n%s(?:\[?+[\"'](?:,\s*+[\"']?+)?+ *+)?+%s" % (_INDENT, _WORD))
# Only the first of the two may open a list. Much ordinary code has strings on two lines, and a second look takes time.
_TWO_WORD_MARKS = re.compile(
    rb"%s[^\n]*+\n[\r\n]*+%s(?:[\"'],\s*+[\"']?+ *+)?+%s" % (_WORD_MARK.pattern, _INDENT, _WORD)
)

# The letters that no mark holds, nor \n and \r. Only the escapes and tags that open in these ways add or remove any.
_STABLE_LETTERS = set(string.ascii_letters) - set(r"REM Rem rem dnl NB C c b u \n \r")
_OPENINGS = ["\\" + sign for sign in "tfvuUx0123"] + ["&" + sign for sign in "#" + string.ascii_letters]
_OTHER_ESCAPES = BytesAhoCorasick([opening.encode() for opening in (*_OPENINGS, "<span", "</span", "<br")])
_MIN_CHUNK = 1000  # bytes that are unescaped at once, at the least
_IS_STABLE = bytes(chr(byte) in _STABLE_LETTERS for byte in range(256))


def unescaped(text: str) -> bytes:
    """Returns the text in UTF-8, with the escapes of strings and of HTML undone."""
    return _unescape_bytes(_utf8(text))


def without_word_marks(data: bytes) -> bytes | None:
    """Returns the data without the marks such as REM, or the numbers, that open its lines.

    Returns None unless two lines in a row have one.
    """
    lines = b"\n" + data
    return _WORD_MARK.sub(b"\n", lines) if _TWO_WORD_MARKS.search(lines) else None


def stable_letters(data: bytes) -> bytes:
    """Returns the letters that no mark holds. numpy drops the other bytes faster than `bytes.translate` does."""
    is_stable = np.frombuffer(data.translate(_IS_STABLE), bool)
    return np.frombuffer(data, np.uint8).compress(is_stable).tobytes()


def unescaped_stable_letters(text: str) -> bytes:
    """Returns `stable_letters(unescaped(text))`. It unescapes only the chunks of lines where that can matter."""
    data = _utf8(text)
    parts = []
    done = 0
    for _number, opening, _end in _OTHER_ESCAPES.find_matches_as_indexes(data):
        if opening >= done:
            start = max(done, data.rfind(b"\n", done, opening))
            newline = data.find(b"\n", opening + _MIN_CHUNK)
            stop = len(data) if newline < 0 else newline
            parts += [data[done:start], _unescape_bytes(data[start:stop])]
            done = stop
    return stable_letters(b"".join([*parts, data[done:]]))


def _unescape_bytes(data: bytes) -> bytes:
    for _ in range(_ROUNDS):
        decoded = 0
        if b"\\" in data:
            data = _BACKSLASHES.sub(rb"\\", data)
            data = _ESCAPED_SPACE.sub(b" ", _ESCAPED_NEWLINE.sub(b"\n", data))
            data, decoded = _ESCAPED_CHARACTERS.subn(_characters, data)
        before = data
        if b"&" in data:
            data = _ENTITY.sub(_entity, _ESCAPED_AMPERSAND.sub(b"&", data))
        if not decoded and data == before:
            break
    if b"<" in data:
        data = _HIGHLIGHTING.sub(b" ", data)
    for first_byte, mark in _WIDE_MARKS.items():
        if first_byte in data:
            data = mark.sub(b" ", data)
    return data


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _characters(escapes: re.Match[bytes]) -> bytes:
    if escapes["units"]:
        units = bytes.fromhex(escapes["units"].translate(None, b"\\u").decode())
        return _utf8(units.decode("utf-16-be", "surrogatepass"))
    if escapes["point"]:
        point = int(escapes["point"].strip(b"Uux{}"), 16)
        return _utf8(chr(point)) if point <= 0x10FFFF else escapes[0]
    characters = escapes[0].decode("unicode_escape")
    try:
        return _utf8(characters.encode("latin-1").decode())  # a byte string holds UTF-8
    except UnicodeDecodeError:
        return _utf8(characters)


def _entity(entity: re.Match[bytes]) -> bytes:
    return _utf8(html.unescape(entity[0].decode()))
