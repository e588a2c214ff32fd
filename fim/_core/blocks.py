"""Blocks: the texts that are each transformed on their own.

A document is one block. A repository is one block per file, or, where the preset has no file token, a single block of
joined files. Such a block has *sections*, which keep each middle within one file.
"""

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from fim._core.documents import Document, RepositoryDocument
from fim._core.draws import Draws, Key, below, draw, fingerprint, happens
from fim._core.families import starcoder_header_size
from fim._core.import_graph import import_order
from fim._core.presets import Formatter
from fim._core.repositories import File, Repository, comment_line, file_rank, language_of_file, with_last_newline
from fim._core.spans import Region


class Section(NamedTuple):
    """One file's own text, without its path comment, in characters of the joined text. It is never empty."""

    start: int
    stop: int
    language: str | None


Sections = tuple[Section, ...]  # in order, and the last one stops where the text does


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
        """Returns the first offset, from this one on, whose character a middle may take."""
        return _first_in_sections(self.sections, offset) if self.sections else max(offset, self.pinned)


def blocks_of(
    document: Document | RepositoryDocument, formatter: Formatter, seed: int, key: Key, keeps_headers: bool
) -> list[Block]:
    """Returns a document's blocks. An empty one has none.

    StarCoder's header is no code, so where the preset has no place for it, it is removed unless `keeps_headers`.
    """
    if isinstance(document, RepositoryDocument):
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
    """Returns what stands before a repository's first file, if anything. `name` is empty where it is not written."""
    if name and formatter.names_repositories:
        return Block(formatter.name_line(name), b"", ("bos", "repo"), "file", fixed=True)
    if formatter.leads_with_file:
        return Block("", b"", ("bos",), "file", fixed=True)
    return None


def _without_header(text: str) -> str:
    """Removes StarCoder's header, unless the text has nothing else, since no block is empty."""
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
    """Returns the repository's non-empty files in its order."""
    files = [file for file in repository.files if file.text]
    files.sort(key=lambda file: file_rank(repository.order, seed, key, repository.name, file.path))
    return import_order(files) if repository.order == "imports" else files


def _joined_block(files: list[File], has_paths: bool, fim_files: str, seed: int, key: Key) -> Block:
    """Joins the files into one block, so that an example has the others in its prefix and its suffix."""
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


def pick_section(sections: Sections, start: int, stop: int, draws: Draws) -> Section:
    """Draws a section, weighted by how many characters it has in start..stop-1. At least one must have some."""
    first = bisect_right(sections, start, key=attrgetter("stop"))
    candidates = sections[first : bisect_left(sections, stop, key=attrgetter("start"))]
    totals = list(accumulate(min(section.stop, stop) - max(section.start, start) for section in candidates))
    character = below(draws.metadata, totals[-1])  # no other choice for a block reads that word
    return candidates[bisect_right(totals, character)]


def section_region(region: Region, section: Section) -> Region:
    """Returns the part of a region that lies in one file, with offsets that count from that file's start."""

    def token_starts(start: int, stop: int) -> Sequence[int]:
        assert region.token_starts
        found = region.token_starts(section.start + start, section.start + stop)
        return [offset - section.start for offset in found]

    return region._replace(
        text=_text_of(region.text, section),
        start=max(region.start, section.start) - section.start,
        stop=min(region.stop, section.stop) - section.start,
        code_start=0,
        language=section.language or region.language,
        token_starts=token_starts if region.token_starts else None,
    )


def rewrite_sections(text: str, sections: Sections, rewrite: Callable[[str], str]) -> tuple[str, Sections]:
    """Applies `rewrite`, which may change lengths, and returns the new text and its sections."""
    parts = []
    moved = []
    done = 0
    size = 0
    for section in sections:
        before = rewrite(text[done : section.start])
        own = rewrite(text[section.start : section.stop])
        start = size + len(before)
        size = start + len(own)
        parts += [before, own]
        moved.append(Section(start, size, section.language))
        done = section.stop
    return "".join(parts), tuple(moved)


def sections_are_valid(sections: Sections, size: int) -> bool:
    """Returns whether the sections are in order and end where a text of `size` characters does."""
    done = 0
    for section in sections:
        if not done <= section.start < section.stop:
            return False
        done = section.stop
    return done == size


def _first_in_sections(sections: Sections, offset: int) -> int:
    """The first offset, from this one on, whose character is in a section. At the text's end, that end."""
    index = bisect_right(sections, offset, key=attrgetter("stop"))
    return max(offset, sections[index].start) if index < len(sections) else offset


@functools.lru_cache(maxsize=1)  # a long file is cut many times running, and is copied only once
def _text_of(text: str, section: Section) -> str:
    return text[section.start : section.stop]
