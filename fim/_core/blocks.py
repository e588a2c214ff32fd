"""Blocks: the stretches of text that are each transformed on their own."""

from typing import NamedTuple

from fim._core.documents import Document, Group
from fim._core.draws import Key, draw, fingerprint, happens
from fim._core.families import starcoder_header_size
from fim._core.import_graph import import_order
from fim._core.presets import Formatter
from fim._core.repositories import File, Repository, comment_line, file_rank, language_of_file, with_last_newline
from fim._core.spans import Section, Sections, first_within


class Block(NamedTuple):
    """A document, one file of a repository, or all its files joined. Loader states store these fields by name."""

    text: str
    seed: bytes  # the fingerprint that its draws derive from
    opens: tuple[str, ...] = ("bos",)  # roles of the tokens before it
    closes: str = "end"  # the role of the token after it
    pinned: int = 0  # leading characters, a file's path line or a header, that no middle may take
    fixed: bool = False  # never transformed: a repository's opening, or a file that is only context
    language: str | None = None
    has_header: bool = False  # the pinned characters are the document's own header, and no path line
    repository: str | None = None  # for a repository's file, its name; empty where that is not written
    sections: Sections = ()  # for joined files, those that may hold a middle

    @property
    def is_opening(self) -> bool:
        """Whether it is what stands before a repository's first file."""
        return self.fixed and not self.seed

    @property
    def has_path(self) -> bool:
        return self.pinned > 0 and not self.has_header

    @property
    def header_size(self) -> int:
        return self.pinned if self.has_header else 0

    def code_start(self, offset: int) -> int:
        """The first offset, from this one on, whose character a middle may take."""
        return first_within(self.sections, offset) if self.sections else max(offset, self.pinned)


def blocks_of(
    document: Document | Group, formatter: Formatter, seed: int, key: Key, keeps_headers: bool
) -> list[Block]:
    """Returns a document's blocks. An empty one has none.

    StarCoder's header is no code, so where the preset has no place for it, it is removed unless `keeps_headers`.
    """
    if isinstance(document, Group):
        return _repository_blocks(document.repository, formatter, seed, key, keeps_headers)
    if not document.text:
        return []
    text = document.text
    source = fingerprint(seed, key, text)
    header_size = formatter.header_size(text)
    if not header_size and not keeps_headers:
        text = _without_header(text)
    return [Block(text, source, pinned=header_size, language=document.language, has_header=header_size > 0)]


def opening_block(formatter: Formatter, name: str) -> Block | None:
    """What stands before a repository's first file. `name` is empty where it is not written."""
    if name and formatter.names_repositories:
        return Block(formatter.name_line(name), b"", ("bos", "repo"), "file", fixed=True)
    if formatter.leads_with_file:
        return Block("", b"", ("bos",), "file", fixed=True)
    return None


def _without_header(text: str) -> str:
    """A text that has nothing else keeps it, since no block is empty."""
    return text[starcoder_header_size(text) :] or text


def _repository_blocks(
    repository: Repository, formatter: Formatter, seed: int, key: Key, keeps_headers: bool
) -> list[Block]:
    formatter.require_files()
    files = _in_order(repository, seed, key)
    if not keeps_headers:
        files = [file._replace(text=_without_header(file.text)) for file in files]
    draws = draw(fingerprint(seed, key, repository.name))
    has_metadata = happens(draws.metadata, repository.metadata_rate)
    if not files:
        return []
    if formatter.joins_files:
        return [_joined_block(files, has_metadata, repository.fim_files, seed, key)]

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
            fixed=repository.fim_files == "last" and number < len(files),
            language=language_of_file(file),
            repository=name,
        )
        blocks.append(block)
    return blocks


def _in_order(repository: Repository, seed: int, key: Key) -> list[File]:
    """Empty files are left out."""
    files = [file for file in repository.files if file.text]
    files.sort(key=lambda file: file_rank(repository.order, seed, key, repository.name, file.path))
    return import_order(files) if repository.order == "imports" else files


def _joined_block(files: list[File], has_paths: bool, fim_files: str, seed: int, key: Key) -> Block:
    """The files as one document, so that an example has the others in its prefix and its suffix."""
    parts = []
    sections = []
    size = 0
    for number, file in enumerate(files, 1):
        comment = comment_line(file.path) if has_paths else ""
        own = file.text if number == len(files) else with_last_newline(file.text)
        start = size + len(comment)
        size = start + len(own)
        parts += [comment, own]
        if fim_files == "each" or number == len(files):
            sections.append(Section(start, size, language_of_file(file)))
    text = "".join(parts)
    return Block(text, fingerprint(seed, key, text), sections=tuple(sections))
