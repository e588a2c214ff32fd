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


def _repository_blocks(repository: Repository, formatter: Formatter, seed: int, key: Key) -> list[Block]:
    formatter.require_files()
    files = [file for file in repository.files if file.text]
    files.sort(key=lambda file: file_rank(repository.order, seed, key, repository.name, file.path))
    draws = draw(fingerprint(seed, key, repository.name))
    has_metadata = happens(draws.metadata, repository.metadata_rate)
    if not files:
        return []

    blocks = []
    if has_metadata and formatter.names_repositories:
        blocks.append(Block(formatter.name_line(repository.name), b"", ("bos", "repo"), "file", fixed=True))
    elif formatter.leads_with_file:
        blocks.append(Block("", b"", ("bos",), "file", fixed=True))
    for number, file in enumerate(files, 1):
        path_line = formatter.path_line(file.path) if has_metadata else ""
        block = Block(
            text=path_line + file.text,
            seed=fingerprint(seed, key, file.text),
            opens=() if blocks else ("bos",),
            closes="end" if number == len(files) else "file",
            pinned=len(path_line),
            language=language_named(file.language) or language_of_path(file.path),
        )
        blocks.append(block)
    return blocks
