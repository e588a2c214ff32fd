"""The languages that have a grammar, and how a document names its own."""

import posixpath
from typing import NamedTuple


class Grammar(NamedTuple):
    """The function that gives it, in the package `tree_sitter_<module>`."""

    module: str
    function: str = "language"


class Language(NamedTuple):
    extensions: list[str]
    grammars: list[Grammar]  # tried in order until one parses the text
    aliases: tuple[str, ...] = ()


LANGUAGES = {
    "python": Language(["py", "pyi", "pyw"], [Grammar("python")], ("python3",)),
    "javascript": Language(["js", "mjs", "cjs", "jsx"], [Grammar("javascript")]),
    "typescript": Language(
        ["ts", "mts", "cts", "tsx"],
        [Grammar("typescript", "language_typescript"), Grammar("typescript", "language_tsx")],
    ),
    "java": Language(["java"], [Grammar("java")]),
    "c": Language(["c", "h"], [Grammar("c"), Grammar("cpp")]),  # a .h file may hold either
    "cpp": Language(["cpp", "cc", "cxx", "hpp", "hh", "hxx"], [Grammar("cpp")], ("c++",)),
    "csharp": Language(["cs"], [Grammar("c_sharp")], ("c#", "c-sharp", "c_sharp")),
    "go": Language(["go"], [Grammar("go")], ("golang",)),
    "rust": Language(["rs"], [Grammar("rust")]),
}

_BY_EXTENSION = {extension: name for name, language in LANGUAGES.items() for extension in language.extensions}
_BY_ALIAS = {alias: name for name, language in LANGUAGES.items() for alias in (name, *language.aliases)}
_BY_NAME = _BY_EXTENSION | _BY_ALIAS


def language_named(name: object) -> str | None:
    if not isinstance(name, str):
        return None
    return _BY_NAME.get(name.strip().lower())


def language_of_path(path: object) -> str | None:
    if not isinstance(path, str):
        return None
    _, extension = posixpath.splitext(path)
    return _BY_EXTENSION.get(extension.removeprefix(".").lower())


def grammar_versions() -> dict[str, str]:
    from importlib import metadata

    modules = {grammar.module for language in LANGUAGES.values() for grammar in language.grammars}
    names = sorted("tree-sitter-" + module.replace("_", "-") for module in modules)
    return {name: metadata.version(name) for name in ["tree-sitter", *names]}
