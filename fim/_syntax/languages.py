"""The languages that have a grammar, and how a document names its own."""

import posixpath
from typing import NamedTuple


class Language(NamedTuple):
    extensions: str
    aliases: str
    grammars: tuple[str, ...]  # module:function, tried in order until one parses the text


LANGUAGES = {
    "python": Language("py pyi pyw", "python3", ("python:language",)),
    "javascript": Language("js mjs cjs jsx", "", ("javascript:language",)),
    "typescript": Language("ts mts cts tsx", "", ("typescript:language_typescript", "typescript:language_tsx")),
    "java": Language("java", "", ("java:language",)),
    "c": Language("c h", "", ("c:language", "cpp:language")),  # a .h file may hold either
    "cpp": Language("cpp cc cxx hpp hh hxx", "c++", ("cpp:language",)),
    "csharp": Language("cs", "c# c-sharp c_sharp", ("c_sharp:language",)),
    "go": Language("go", "golang", ("go:language",)),
    "rust": Language("rs", "", ("rust:language",)),
}

_BY_EXTENSION = {ending: name for name, row in LANGUAGES.items() for ending in row.extensions.split()}
_BY_NAME = _BY_EXTENSION | {a: name for name, row in LANGUAGES.items() for a in (name, *row.aliases.split())}


def language_named(name: object) -> str | None:
    return _BY_NAME.get(name.strip().lower()) if isinstance(name, str) else None


def language_of_path(path: object) -> str | None:
    return _BY_EXTENSION.get(posixpath.splitext(path)[1][1:].lower()) if isinstance(path, str) else None


def grammar_versions() -> dict[str, str]:
    """Raises ImportError where a grammar is not installed."""
    from importlib import metadata

    modules = {grammar.split(":")[0] for row in LANGUAGES.values() for grammar in row.grammars}
    names = ["tree-sitter", *sorted("tree-sitter-" + module.replace("_", "-") for module in modules)]
    return {name: metadata.version(name) for name in names}
