"""Blocks: the stretches of text that are each transformed on their own."""

from typing import NamedTuple

from fim._core.documents import Document, Group
from fim._core.draws import Key, draw, fingerprint, happens
from fim._core.formatter import Formatter
from fim._core.repository import Repository, file_rank
from fim._syntax.languages import language_named, language_of_path


class Block(NamedTuple):
    """A document, or one file of a repository. Loader states store these fields by name."""

    text: str
    seed: bytes  # the fingerprint that its draws derive from
    opens: tuple[str, ...] = ("bos",)  # roles of the tokens before it
    closes: str = "end"  # the role of the token after it
    pinned: int = 0  # leading characters, a file's path line or a header, that no middle may take
    fixed: bool = False  # never transformed
    language: str | None = None
    has_header: bool = False  # the pinned characters are the document's own header, and no path line
    repository: str | None = None  # for a repository's file, its name; empty where that is not written

    @property
    def has_path(self) -> bool:
        return self.pinned > 0 and not self.has_header

    @property
    def header_size(self) -> int:
        return self.pinned if self.has_header else 0


def blocks_of(document: Document | Group, formatter: Formatter, seed: int, key: Key) -> list[Block]:
    """An empty document has none."""
    if isinstance(document, Group):
        return _repository_blocks(document.repository, formatter, seed, key)
    if not document.text:
        return []
    text = document.text
    header_size = formatter.header_size(text)
    source = fingerprint(seed, key, text)
    return [Block(text, source, pinned=header_size, language=document.language, has_header=header_size > 0)]


def opening_block(formatter: Formatter, name: str) -> Block | None:
    """What stands before a repository's first file. `name` is empty where it is not written."""
    if name and formatter.names_repositories:
        return Block(formatter.name_line(name), b"", ("bos", "repo"), "file", fixed=True)
    if formatter.leads_with_file:
        return Block("", b"", ("bos",), "file", fixed=True)
    return None


def _repository_blocks(repository: Repository, formatter: Formatter, seed: int, key: Key) -> list[Block]:
    formatter.require_files()
    files = [file for file in repository.files if file.text]
    files.sort(key=lambda file: file_rank(repository.order, seed, key, repository.name, file.path))
    draws = draw(fingerprint(seed, key, repository.name))
    has_metadata = happens(draws.metadata, repository.metadata_rate)
    if not files:
        return []

    name = repository.name if has_metadata else ""
    opening = opening_block(formatter, name)
    blocks = [opening] if opening else []
    for number, file in enumerate(files, 1):
        path_line = formatter.path_line(file.path) if has_metadata else ""
        block = Block(
            text=path_line + file.text,
            seed=fingerprint(seed, key, file.text),
            opens=() if blocks else ("bos",),
            closes="end" if number == len(files) else "file",
            pinned=len(path_line),
            language=language_named(file.language) or language_of_path(file.path),
            repository=name,
        )
        blocks.append(block)
    return blocks
