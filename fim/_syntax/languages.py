"""The languages that have a grammar, and how a document names its own."""

import posixpath
from typing import NamedTuple

# --- The languages that have a grammar, and how a document names its own.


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
_LANGUAGES_BY_NAME = _BY_EXTENSION | _BY_ALIAS


def language_named(name: object) -> str | None:
    if not isinstance(name, str):
        return None
    return _LANGUAGES_BY_NAME.get(name.strip().lower())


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


# --- What a file's name tells: its language, whether or not that has a grammar, and how it writes a comment.


class Comment(NamedTuple):
    opens: str
    closes: str = ""  # nothing where it runs to the end of the line


class _FileType(NamedTuple):
    comment: Comment
    names: str = ""  # extensions and whole file names; those of a language with a grammar are in LANGUAGES


_HASH = Comment("#")
_SLASHES = Comment("//")
_DASHES = Comment("--")
_MARKUP = Comment("<!--", "-->")

_FILE_TYPES = {
    "python": _FileType(_HASH),
    "javascript": _FileType(_SLASHES),
    "typescript": _FileType(_SLASHES),
    "java": _FileType(_SLASHES),
    "c": _FileType(_SLASHES),
    "cpp": _FileType(_SLASHES, ".tcc .ipp .inl"),
    "csharp": _FileType(_SLASHES),
    "go": _FileType(_SLASHES),
    "rust": _FileType(_SLASHES),
    "clojure": _FileType(Comment(";;"), ".clj .cljs .cljc"),
    "cmake": _FileType(_HASH, ".cmake cmakelists.txt"),
    "css": _FileType(Comment("/*", "*/"), ".css .scss .less"),
    "cuda": _FileType(_SLASHES, ".cu .cuh"),
    "cython": _FileType(_HASH, ".pyx .pxd"),
    "dart": _FileType(_SLASHES, ".dart"),
    "dockerfile": _FileType(_HASH, "dockerfile"),
    "elixir": _FileType(_HASH, ".ex .exs"),
    "erlang": _FileType(Comment("%"), ".erl .hrl"),
    "fortran": _FileType(Comment("!"), ".f90 .f95 .f03"),
    "fsharp": _FileType(_SLASHES, ".fs .fsx"),
    "groovy": _FileType(_SLASHES, ".groovy .gradle"),
    "haskell": _FileType(_DASHES, ".hs"),
    "html": _FileType(_MARKUP, ".html .htm"),
    "json": _FileType(_SLASHES, ".json"),
    "julia": _FileType(_HASH, ".jl"),
    "kotlin": _FileType(_SLASHES, ".kt .kts"),
    "lisp": _FileType(Comment(";;"), ".lisp .el .scm"),
    "lua": _FileType(_DASHES, ".lua"),
    "makefile": _FileType(_HASH, ".mk makefile"),
    "markdown": _FileType(_MARKUP, ".md .markdown"),
    "ocaml": _FileType(Comment("(*", "*)"), ".ml .mli"),
    "perl": _FileType(_HASH, ".pl .pm"),
    "php": _FileType(_SLASHES, ".php"),
    "powershell": _FileType(_HASH, ".ps1"),
    "protobuf": _FileType(_SLASHES, ".proto"),
    "r": _FileType(_HASH, ".r"),
    "ruby": _FileType(_HASH, ".rb"),
    "scala": _FileType(_SLASHES, ".scala"),
    "shell": _FileType(_HASH, ".sh .bash .zsh"),
    "solidity": _FileType(_SLASHES, ".sol"),
    "sql": _FileType(_DASHES, ".sql"),
    "svelte": _FileType(_MARKUP, ".svelte"),
    "swift": _FileType(_SLASHES, ".swift"),
    "terraform": _FileType(_HASH, ".tf"),
    "tex": _FileType(Comment("%"), ".tex"),
    "text": _FileType(_HASH, ".txt .rst"),
    "toml": _FileType(_HASH, ".toml"),
    "vue": _FileType(_MARKUP, ".vue"),
    "xml": _FileType(_MARKUP, ".xml"),
    "yaml": _FileType(_HASH, ".yaml .yml"),
    "zig": _FileType(_SLASHES, ".zig"),
}
_FILE_TYPES_BY_NAME = {
    name: language for language, file_type in _FILE_TYPES.items() for name in file_type.names.split()
}


def any_language_of_path(path: str) -> str | None:
    name = posixpath.basename(path).lower()
    _, extension = posixpath.splitext(name)
    return language_of_path(path) or _FILE_TYPES_BY_NAME.get(name) or _FILE_TYPES_BY_NAME.get(extension)


def path_comment(path: str) -> str:
    """A line that names a file, as a comment in the language that the path tells, and otherwise after `#`."""
    language = any_language_of_path(path)
    comment = _FILE_TYPES[language].comment if language else _HASH
    if comment.closes:
        return f"{comment.opens} {path} {comment.closes}\n"
    return f"{comment.opens} {path}\n"
