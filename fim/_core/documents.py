"""Documents as they arrive, and as blocks: the form that the transform works on."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, TypeAlias

from fim._base.errors import FimError, brief
from fim._core.draws import Key, draw, fingerprint, happens
from fim._core.preset import Preset
from fim._core.repository import Repository, file_rank
from fim._syntax.languages import language_named, language_of_path

TEXT_FIELDS = ("text", "content", "code")
LANGUAGE_FIELDS = ("language", "lang")

Document: TypeAlias = str | Mapping[str, Any] | Repository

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


def blocks_of(document: object, preset: Preset, seed: int, key: Key) -> list[Block]:
    """The blocks of a string, a record or a repository. Null and empty ones have none."""
    if isinstance(document, Repository):
        return _repository_blocks(document, preset, seed, key)
    text: Any = document
    language = None
    if isinstance(document, Mapping):
        text = document[find_text_field(document)]
        language = find_language(document, LANGUAGE_FIELDS, "path")
    if not isinstance(text, str | None):
        raise FimError(f"A document is {brief(text)}, of type {type(text).__name__}; give a string.")
    return [Block(text, fingerprint(seed, key, text), language=language)] if text else []


def _repository_blocks(repository: Repository, preset: Preset, seed: int, key: Key) -> list[Block]:
    preset._require_files()
    name, order = repository.name, repository.order
    files = [file for file in repository.files if file.text]
    files.sort(key=lambda file: file_rank(order, seed, key, name, file.path))
    named = happens(draw(fingerprint(seed, key, name)).metadata, repository.metadata_rate)
    blocks = []
    if named and preset.repo:
        blocks.append(Block(preset._name_line(name), b"", ("bos", "repo"), "file", fixed=True))
    elif preset._leads_with_file:
        blocks.append(Block("", b"", ("bos",), "file", fixed=True))
    for path, text, language in files:
        line = preset._path_line(path if named else None)
        language = language_named(language) or language_of_path(path)
        opens = () if blocks else ("bos",)
        blocks.append(Block(line + text, fingerprint(seed, key, text), opens, "file", len(line), False, language))
    return [*blocks[:-1], blocks[-1]._replace(closes="end")] if files else []


def find_text_field(fields: Collection[str], remedy: str = "Pass the strings themselves.") -> str:
    found = [name for name in TEXT_FIELDS if name in fields]
    if len(found) > 1:
        raise FimError(f"Both {found[0]!r} and {found[1]!r} could be the text field. {remedy}")
    if not found:
        raise FimError(f"None of the fields {brief(list(fields), 200)} is text, content or code. {remedy}")
    return found[0]


def find_language(record: Mapping[str, Any], fields: Collection[str], path_field: str) -> str | None:
    named = (language_named(record.get(field)) for field in fields)
    return next(filter(None, named), None) or language_of_path(record.get(path_field))


def without_surrogates(text: str) -> str:
    """`text` itself, or a copy with U+FFFD for each lone surrogate, which UTF-8 cannot hold."""
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return _SURROGATE.sub("\ufffd", text)
    return text
