"""The files of one repository, which are laid out together as one document."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.validation import check_line, check_probability, choose
from fim._core.draws import Key, fingerprint
from fim._syntax.import_paths import Paths, needed_first, normal
from fim._syntax.languages import language_named, language_of_path, path_comment

# --- The files of one repository, which are laid out together as one document.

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
    """Only one that has a grammar."""
    return language_named(file.language) or language_of_path(file.path)


def file_rank(order: str, seed: int, key: Key, repository: str, path: str) -> str:
    """What a repository's files are sorted by. Files of one rank keep their order, and "imports" starts from this."""
    if order == "input":
        return ""
    if order in ("path", "imports"):
        return path
    return fingerprint(seed, (key, repository), path)[:8].hex()


# --- Files as one text, each after a comment with its path. That is the layout where a preset has no file token.


def comment_line(path: str | None) -> str:
    return path_comment(path) if path else ""


def with_last_newline(text: str) -> str:
    """A file that another follows must end its last line, or the next comment would be part of that line."""
    return text + "\n" if text and not text.endswith("\n") else text


def prefix_with_files(prefix: str, path: str | None, files: tuple[File, ...]) -> str:
    """The other files, and then the file at `path` as far as `prefix` goes."""
    others = [comment_line(file.path) + with_last_newline(file.text) for file in files]
    return "".join([*others, comment_line(path), prefix])


# --- Which files of a repository import which.


class Link(NamedTuple):
    path: str  # the imported file: one of the graph's paths, and never the importing file
    start: int  # the import statement's place in the importing text, in characters
    stop: int


class ImportGraph:
    """Resolves imports from the paths of one repository alone, so it holds no text."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._as_given = {normal(path): path for path in sorted(paths) if normal(path)}
        self._paths = Paths(self._as_given)

    def links(self, path: str, text: str, language: str | None) -> list[Link]:
        """In source order. A file that several statements import has a link for each."""
        language = language_named(language)
        if language is None:
            return []
        own = normal(path)
        from fim._syntax.imports import find_imports  # here, so that `import fim` does not load tree-sitter

        imports = find_imports(own, text, language, self._paths)
        links = []
        for statement in imports:
            files = [file for file in dict.fromkeys(statement.files) if file != own]
            links += [Link(self._as_given[file], statement.start, statement.stop) for file in files]
        return links


def import_order(files: Sequence[File]) -> list[File]:
    """Imported files first. Ties and cycles are settled by path, so the given order does not matter."""
    files_at: dict[str, list[File]] = defaultdict(list)
    for file in sorted(files, key=lambda file: (file.path, file.text, file.language or "")):
        files_at[file.path].append(file)
    paths = list(files_at)
    rank = {path: number for number, path in enumerate(paths)}
    graph = ImportGraph(paths)
    needs: dict[int, set[int]] = {number: set() for number in rank.values()}
    for file in files:
        language = language_of_file(file)
        needs[rank[file.path]].update(rank[link.path] for link in graph.links(file.path, file.text, language))
    return [file for number in needed_first(needs) for file in files_at[paths[number]]]
