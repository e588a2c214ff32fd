"""Documents as they arrive, and as blocks: the form that the encoder and the packer work on."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from fim._core.draws import Key, fingerprint
from fim._core.errors import FimError, brief
from fim._core.transform import Transform, require_text

TEXT_FIELDS = ("text", "content", "code")

_SURROGATE = re.compile("[\ud800-\udfff]")


class Block(NamedTuple):
    """A stretch of text and the token that closes it: a document, or one file of a repository."""

    text: str
    seed: bytes  # the fingerprint that its draws derive from
    opens: tuple[str, ...] = ("bos",)  # roles of the tokens before it
    closes: str = "end"
    pinned: int = 0  # leading characters, a file's path line, that no middle may take
    fixed: bool = False  # never transformed
    language: str | None = None


def blocks_of(transform: Transform, item: object, key: Key) -> Iterator[Block]:
    """The blocks of one item of a Python source: a string or a record. Null and empty ones have none."""
    text: Any = item[find_text_field(item)] if isinstance(item, Mapping) else item
    if text is not None and text != "":
        require_text(text)
        yield Block(without_surrogates(text), fingerprint(transform.seed, key, text))


def find_text_field(fields: Collection[str], remedy: str = "Pass the strings themselves.") -> str:
    found = [name for name in TEXT_FIELDS if name in fields]
    if len(found) > 1:
        raise FimError(f"Both {found[0]!r} and {found[1]!r} could be the text field. {remedy}")
    if not found:
        raise FimError(f"None of the fields {brief(list(fields), 200)} is text, content or code. {remedy}")
    return found[0]


def without_surrogates(text: str) -> str:
    """`text` itself, or a copy with U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return _SURROGATE.sub("\ufffd", text)
    return text
