"""Repositories: files that are laid out together as one document."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.validation import check_line, check_probability, choose
from fim._core.draws import Key, fingerprint
from fim._syntax.languages import language_named, language_of_path, path_comment

FILE_ORDERS = ("random", "path", "input", "imports")
FIM_FILES = ("each", "last")


class File(NamedTuple):
    path: str
    text: str
    language: str | None = None


Files = Mapping[str, str] | Iterable[Sequence[str | None]]


@dataclass(frozen=True, init=False)
class Repository:
    """Goes wherever a document does. A middle always lies within one file.

    Args:
        name: The repository's name, on one line.
        files: A mapping of paths to texts, or an iterable of (path, text) or (path, text, language).
        order: "random", which follows the seed and the key, "path", "input" for the order given, or "imports",
            which puts a file after those that it imports.
        metadata_rate: The chance that the repository's name and its paths are written.
        fim_files: Which files may hold a middle: "each", or only the "last" in that order.

    >>> from fim import Transform
    >>> Transform("qwen", rate=0)(Repository("demo", {"a.py": "x = 1"}))
    '<|repo_name|>demo\\n<|file_sep|>a.py\\nx = 1'
    """

    name: str
    files: tuple[File, ...]
    order: str
    metadata_rate: float
    fim_files: str

    def __init__(
        self, name: str, files: Files, *, order: str = "random", metadata_rate: float = 1.0, fim_files: str = "each"
    ) -> None:
        vars(self).update(  # the class is frozen
            name=check_line("A repository's name", name),
            files=files_from(files),
            order=choose("file order", order, FILE_ORDERS),
            metadata_rate=check_probability("metadata_rate", metadata_rate),
            fim_files=choose("fim_files value", fim_files, FIM_FILES),
        )


def files_from(files: Files) -> tuple[File, ...]:
    entries = files.items() if isinstance(files, Mapping) else files
    return tuple(_file_from(entry) for entry in entries)


def _file_from(entry: object) -> File:
    if isinstance(entry, tuple | list) and len(entry) in (2, 3):
        file = File(*entry)
        if isinstance(file.text, str):
            check_line("A file's path", file.path)
            return file
    raise FimError(f"A file is {short_repr(entry)}; give a (path, text) pair, or map paths to texts.")


def language_of_file(file: File) -> str | None:
    """Returns the file's language, if it has a grammar."""
    return language_named(file.language) or language_of_path(file.path)


def file_rank(order: str, seed: int, key: Key, repository: str, path: str) -> str:
    """Returns a file's sort key. Files with equal keys keep their order, and "imports" starts from this order."""
    if order == "input":
        return ""
    if order in ("path", "imports"):
        return path
    return fingerprint(seed, (key, repository), path)[:8].hex()


def comment_line(path: str | None) -> str:
    return path_comment(path) if path else ""


def with_last_newline(text: str) -> str:
    """Ends a file's last line, so that the next file's path comment does not become part of it."""
    return text + "\n" if text and not text.endswith("\n") else text


def prefix_with_files(prefix: str, path: str | None, files: tuple[File, ...]) -> str:
    """Returns a prefix that shows other files first, each after a comment with its path.

    That is the layout where a preset has no file token.
    """
    others = [comment_line(file.path) + with_last_newline(file.text) for file in files]
    return "".join([*others, comment_line(path), prefix])
