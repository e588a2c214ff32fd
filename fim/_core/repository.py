"""The files of one repository, which are laid out together as one document."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fim._base.errors import FimError, brief
from fim._base.values import choose, one_line, share
from fim._core.draws import Key, fingerprint

FILE_ORDERS = ("random", "path")


class File(NamedTuple):
    path: str
    text: str
    language: str | None = None


Files = Mapping[str, str] | Iterable[Sequence[str | None]]


@dataclass(frozen=True, init=False)
class Repository:
    """Goes wherever a document does. FIM applies to each file on its own.

    Args:
        name: The repository's name, on one line.
        files: A mapping of paths to texts, or an iterable of (path, text) or (path, text, language).
        order: "random", which follows the seed and the key, or "path".
        metadata_rate: The chance that the repository's name and its paths are written.

    >>> from fim import Transform
    >>> Transform("qwen", rate=0)(Repository("demo", {"a.py": "x = 1"}))
    '<|repo_name|>demo\\n<|file_sep|>a.py\\nx = 1'
    """

    name: str
    files: tuple[File, ...]
    order: str
    metadata_rate: float

    def __init__(self, name: str, files: Files, *, order: str = "random", metadata_rate: float = 1.0) -> None:
        vars(self).update(  # the class is frozen
            name=one_line("A repository's name", name),
            files=files_from(files),
            order=choose("file order", order, FILE_ORDERS),
            metadata_rate=share("metadata_rate", metadata_rate),
        )


def files_from(files: Files) -> tuple[File, ...]:
    entries = files.items() if isinstance(files, Mapping) else files
    return tuple(_file_from(entry) for entry in entries)


def _file_from(entry: object) -> File:
    if isinstance(entry, tuple | list) and len(entry) in (2, 3):
        file = File(*entry)
        if isinstance(file.text, str):
            one_line("A file's path", file.path)
            return file
    raise FimError(f"A file is {brief(entry)}; give a (path, text) pair, or map paths to texts.")


def file_rank(order: str, seed: int, key: Key, repository: str, path: str) -> str:
    """What a repository's files are sorted by."""
    if order == "path":
        return path
    return fingerprint(seed, (key, repository), path)[:8].hex()
