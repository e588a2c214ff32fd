"""The files of one repository, which are laid out together as one document."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fim._base.errors import FimError, brief
from fim._base.values import choose, share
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

    `files` maps paths to texts, or yields (path, text) or (path, text, language). `order` is "random",
    which follows the seed and the key, or "path". `metadata_rate` is the chance that the repository's
    name and its paths are written.

    >>> from fim import Transform
    >>> Transform("qwen", rate=0)(Repository("demo", {"a.py": "x = 1"}))
    '<|repo_name|>demo\\n<|file_sep|>a.py\\nx = 1'
    """

    name: str
    files: tuple[File, ...]
    order: str
    metadata_rate: float

    def __init__(self, name: str, files: Files, *, order: str = "random", metadata_rate: float = 1.0) -> None:
        vars(self).update(
            name=one_line("A repository's name", name),
            files=files_from(files),
            order=choose("file order", order, FILE_ORDERS),
            metadata_rate=share("metadata_rate", metadata_rate),
        )


def files_from(files: Files) -> tuple[File, ...]:
    checked = []
    for entry in files.items() if isinstance(files, Mapping) else files:
        if not isinstance(entry, tuple | list) or len(entry) not in (2, 3) or not isinstance(entry[1], str):
            raise FimError(f"A file is {brief(entry)}; give a (path, text) pair, or map paths to texts.")
        checked.append(File(one_line("A file's path", entry[0]), *entry[1:]))
    return tuple(checked)


def one_line(what: str, value: object) -> str:
    if not isinstance(value, str) or not value or "\n" in value:
        raise FimError(f"{what} is {brief(value)}; give one line of text.")
    return value


def file_rank(order: str, seed: int, key: Key, repository: str, path: str) -> str:
    """What a repository's files are sorted by."""
    return path if order == "path" else fingerprint(seed, (key, repository), path)[:8].hex()
