"""Small text helpers: SentencePiece's space mark, line ends, byte order marks and lone surrogates."""

import codecs
import re

SPACE_MARK = "▁"  # how SentencePiece vocabularies write a space

_LONE_CR = re.compile("\r(?!\n)")
_SURROGATE = re.compile("[\ud800-\udfff]")


def token_text(token: str) -> str:
    """Returns a token's text, with a space for its leading space mark."""
    if token.startswith(SPACE_MARK):
        return " " + token.removeprefix(SPACE_MARK)
    return token


def strip_space_mark(token: str) -> str:
    """Returns a token without its leading space mark, to find it in text with or without that space."""
    return token.removeprefix(SPACE_MARK)


def with_lf(text: str) -> str:
    """Returns the text with LF for each CRLF and each lone CR."""
    if "\r" not in text:  # the usual case, and quicker to tell than a search for CRLF
        return text
    return text.replace("\r\n", "\n").replace("\r", "\n")


def lone_cr_to_lf(text: str) -> str:
    """Returns the text with LF for each lone CR. CRLF stays, so no character moves."""
    return _LONE_CR.sub("\n", text) if "\r" in text else text


def marked_encoding(head: bytes) -> str | None:
    """Returns the codec that a byte order mark announces, if any. That codec drops the mark."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    return None


def without_surrogates(text: str) -> str:
    """Returns `text` itself, or a copy with U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return _SURROGATE.sub("\ufffd", text)
    return text
