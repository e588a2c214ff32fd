"""Documents, and how a record's text, path and language are found."""

import hashlib
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

from fim._base.errors import FimError, short_repr
from fim._base.records import Record
from fim._base.text import with_lf
from fim._core.repositories import Repository
from fim._syntax.languages import language_named, language_of_path

TEXT_FIELDS = ("text", "content", "code")
LANGUAGE_FIELDS = ("language", "lang")
METADATA = "metadata"
PATH_FIELDS = ("path", "file_path", "filepath", "max_stars_repo_path", "file_name", "filename")
UNKNOWN_LANGUAGE = "unknown"
TRAIN, VALIDATION = "train", "validation"  # the splits
DOCUMENT_LIMIT = 32 * 2**20  # characters, in a corpus run
DOCUMENT_TOO_LONG = f"the document is over the limit of {DOCUMENT_LIMIT:,} characters. Split it or remove it."

DocumentLike: TypeAlias = str | Mapping[str, Any] | Repository  # what users may give as a document


class RepoFiles(Hashable, Protocol):
    """The files of one repository."""

    @property
    def paths(self) -> Sequence[str]: ...

    def text(self, number: int) -> str:
        """Returns the text of the file at this index of `paths`."""


@dataclass(slots=True)
class Document:
    """A text and what is known of it: the one type from reader to transform."""

    text: str
    language: str | None = None  # only one that has a grammar
    path: str = ""  # within its repository; empty where it is not known, as the next two are
    repo: str = ""
    tree: str = ""  # the folder of its source tree, which tells two repositories of one name apart
    kept: Record = field(default_factory=dict)  # the input fields that are copied to the output
    origin: object = None  # prints as where it came from
    label: str | None = None  # the name of its language, with a grammar or without
    repo_context: RepoFiles | None = None  # where cross-file context is wanted; it is among them
    is_context: bool = False  # a duplicate, which other files' prompts may show, and which gives no pairs
    is_held_out: bool = False


class RepositoryDocument(NamedTuple):
    """The documents of one repository, on their way to being laid out as one."""

    repository: Repository
    kept: Record
    origin: object = None


def document_from(given: object) -> Document | RepositoryDocument | None:
    """Returns the document for a user's string, record or repository, or None for a null."""
    if isinstance(given, Repository):
        return RepositoryDocument(given, {})
    text = given
    language = None
    if isinstance(given, Mapping):
        text = given[find_text_field(given)]
        language = find_language(given, LANGUAGE_FIELDS, find_path(given, PATH_FIELDS))
    if text is None:
        return None
    if not isinstance(text, str):
        raise FimError(f"A document is {short_repr(text)}, of type {type(text).__name__}; give a string.")
    return Document(text, language)


def content_hash(text: str) -> bytes:
    """Returns a hash for exact dedup, which ignores line ends, a byte order mark and trailing white space."""
    return hashlib.sha256(with_lf(text).removeprefix("\ufeff").rstrip().encode()).digest()[:16]


def find_text_field(fields: Collection[str], remedy: str = "Pass the strings themselves.") -> str:
    found = [name for name in TEXT_FIELDS if name in fields]
    if len(found) > 1:
        raise FimError(f"Both {found[0]!r} and {found[1]!r} could be the text field. {remedy}")
    if not found:
        raise FimError(f"None of the fields {short_repr(list(fields), 200)} is text, content or code. {remedy}")
    return found[0]


def find_path(record: Mapping[str, Any], fields: Collection[str]) -> str:
    """Returns the path in the first of these fields that has one, or else in datatrove's `metadata.path`.

    Web corpora put a shard's URL in `file_path`.
    """
    for name in fields:
        path = record.get(name)
        if isinstance(path, str) and path and not (name == "file_path" and "://" in path):
            return path
    metadata = record.get(METADATA)
    path = metadata.get("path") if isinstance(metadata, Mapping) else None
    return path if isinstance(path, str) else ""


def find_language(record: Mapping[str, Any], fields: Collection[str], path: str) -> str | None:
    for name in fields:
        language = language_named(record.get(name))
        if language:
            return language
    return language_of_path(path)


def has_language_field(given: object) -> bool:
    """Returns whether a user's document has anything that could tell its language."""
    if isinstance(given, Mapping):
        return any(name in given for name in (*LANGUAGE_FIELDS, *PATH_FIELDS))
    return isinstance(given, Repository)
