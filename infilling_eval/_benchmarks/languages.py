"""The names of programming languages, which benchmarks and users spell in their own ways."""

from typing import NamedTuple

from fim._base.errors import FimError, short_repr


class Language(NamedTuple):
    aliases: tuple[str, ...] = ()  # with the extensions of its files
    programs: tuple[str, ...] = ()  # those that run its tests


LANGUAGES = {
    "python": Language(("python3", "py", "pyi")),
    "java": Language(programs=("javac",)),
    "javascript": Language(("js", "jsx"), programs=("node",)),
    "typescript": Language(("ts", "tsx")),
    "csharp": Language(("cs", "c_sharp", "c-sharp", "c#"), programs=("mcs", "mono")),
    "cpp": Language(("cc", "cxx", "hpp", "c++"), programs=("g++",)),
    "go": Language(("golang",), programs=("go",)),
    "rust": Language(("rs",), programs=("rustc",)),
}

_NAMES = {spelling: name for name, language in LANGUAGES.items() for spelling in (name, *language.aliases)}
# A problem without tests may be in any language, so this goes beyond the table.
_WITH_C_COMMENTS = (
    *("c", "cpp", "csharp", "cuda", "dart", "go", "groovy", "java", "javascript", "kotlin", "php"),
    *("rust", "scala", "solidity", "swift", "typescript", "zig"),
)


def our_name(spelling: str) -> str | None:
    """Returns the language's key in `LANGUAGES`, or None if it has none."""
    return _NAMES.get(spelling.strip().lower())


def has_c_comments(language: str) -> bool:
    return (our_name(language) or language.lower()) in _WITH_C_COMMENTS


def language_named(spelling: str, place: str, field: str = "language") -> str:
    name = our_name(spelling)
    if name is None:
        raise FimError(f"{place}: {field!r} is {short_repr(spelling)}; give one of {', '.join(LANGUAGES)}.")
    return name


def language_of_file(path: str, place: str) -> str:
    name = our_name(path.rpartition(".")[2])
    if name is None:
        raise FimError(
            f"{place}: the ending of {short_repr(path)} does not tell its language. Give the path of a file in one of "
            f"{', '.join(LANGUAGES)}."
        )
    return name
