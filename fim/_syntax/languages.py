"""The table of languages: how each is recognised, how it writes a comment, and how it is parsed.

This loads no parser.
"""

import posixpath
from typing import NamedTuple

from fim._syntax import import_rules, literals


class Comment(NamedTuple):
    opens: str
    closes: str = ""  # nothing where it runs to the end of the line


class Grammar(NamedTuple):
    """A tree-sitter grammar, which `function` of the package `tree_sitter_<module>` returns."""

    module: str
    function: str = "language"


class Syntax(NamedTuple):
    """What syntax spans and the import graph need of a language."""

    extensions: list[str]  # of the files that are parsed
    grammars: list[Grammar]  # tried in order until one parses the text
    literals: tuple[str, ...]  # the patterns of its strings and comments
    imports: import_rules.ImportRules
    aliases: tuple[str, ...] = ()


class SourceLanguage(NamedTuple):
    comment: Comment
    unparsed_files: str = ""  # extensions and whole names of the files that get its label, and are not parsed
    syntax: Syntax | None = None


_HASH = Comment("#")
_SLASHES = Comment("//")
_DASHES = Comment("--")
_MARKUP = Comment("<!--", "-->")

LANGUAGES = {
    "python": SourceLanguage(
        _HASH,
        syntax=Syntax(["py", "pyi", "pyw"], [Grammar("python")], literals.PYTHON, import_rules.PYTHON, ("python3",)),
    ),
    "javascript": SourceLanguage(
        _SLASHES,
        syntax=Syntax(
            ["js", "mjs", "cjs", "jsx"], [Grammar("javascript")], literals.JAVASCRIPT, import_rules.JAVASCRIPT
        ),
    ),
    "typescript": SourceLanguage(
        _SLASHES,
        syntax=Syntax(
            ["ts", "mts", "cts", "tsx"],
            [Grammar("typescript", "language_typescript"), Grammar("typescript", "language_tsx")],
            literals.JAVASCRIPT,
            import_rules.JAVASCRIPT,
        ),
    ),
    "java": SourceLanguage(_SLASHES, syntax=Syntax(["java"], [Grammar("java")], literals.JAVA, import_rules.JAVA)),
    # A .h file may hold C++.
    "c": SourceLanguage(
        _SLASHES, syntax=Syntax(["c", "h"], [Grammar("c"), Grammar("cpp")], literals.C, import_rules.C)
    ),
    "cpp": SourceLanguage(
        _SLASHES,
        ".tcc .ipp .inl",
        syntax=Syntax(["cpp", "cc", "cxx", "hpp", "hh", "hxx"], [Grammar("cpp")], literals.C, import_rules.C, ("c++",)),
    ),
    "csharp": SourceLanguage(
        _SLASHES,
        syntax=Syntax(["cs"], [Grammar("c_sharp")], literals.CSHARP, import_rules.CSHARP, ("c#", "c-sharp", "c_sharp")),
    ),
    "go": SourceLanguage(_SLASHES, syntax=Syntax(["go"], [Grammar("go")], literals.GO, import_rules.GO, ("golang",))),
    "rust": SourceLanguage(_SLASHES, syntax=Syntax(["rs"], [Grammar("rust")], literals.RUST, import_rules.RUST)),
    "clojure": SourceLanguage(Comment(";;"), ".clj .cljs .cljc"),
    "cmake": SourceLanguage(_HASH, ".cmake cmakelists.txt"),
    "css": SourceLanguage(Comment("/*", "*/"), ".css .scss .less"),
    "cuda": SourceLanguage(_SLASHES, ".cu .cuh"),
    "cython": SourceLanguage(_HASH, ".pyx .pxd"),
    "dart": SourceLanguage(_SLASHES, ".dart"),
    "dockerfile": SourceLanguage(_HASH, "dockerfile"),
    "elixir": SourceLanguage(_HASH, ".ex .exs"),
    "erlang": SourceLanguage(Comment("%"), ".erl .hrl"),
    "fortran": SourceLanguage(Comment("!"), ".f90 .f95 .f03"),
    "fsharp": SourceLanguage(_SLASHES, ".fs .fsx"),
    "groovy": SourceLanguage(_SLASHES, ".groovy .gradle"),
    "haskell": SourceLanguage(_DASHES, ".hs"),
    "html": SourceLanguage(_MARKUP, ".html .htm"),
    "json": SourceLanguage(_SLASHES, ".json"),
    "julia": SourceLanguage(_HASH, ".jl"),
    "kotlin": SourceLanguage(_SLASHES, ".kt .kts"),
    "lisp": SourceLanguage(Comment(";;"), ".lisp .el .scm"),
    "lua": SourceLanguage(_DASHES, ".lua"),
    "makefile": SourceLanguage(_HASH, ".mk makefile"),
    "markdown": SourceLanguage(_MARKUP, ".md .markdown"),
    "ocaml": SourceLanguage(Comment("(*", "*)"), ".ml .mli"),
    "perl": SourceLanguage(_HASH, ".pl .pm"),
    "php": SourceLanguage(_SLASHES, ".php"),
    "powershell": SourceLanguage(_HASH, ".ps1"),
    "protobuf": SourceLanguage(_SLASHES, ".proto"),
    "r": SourceLanguage(_HASH, ".r"),
    "ruby": SourceLanguage(_HASH, ".rb"),
    "scala": SourceLanguage(_SLASHES, ".scala"),
    "shell": SourceLanguage(_HASH, ".sh .bash .zsh"),
    "solidity": SourceLanguage(_SLASHES, ".sol"),
    "sql": SourceLanguage(_DASHES, ".sql"),
    "svelte": SourceLanguage(_MARKUP, ".svelte"),
    "swift": SourceLanguage(_SLASHES, ".swift"),
    "terraform": SourceLanguage(_HASH, ".tf"),
    "tex": SourceLanguage(Comment("%"), ".tex"),
    "text": SourceLanguage(_HASH, ".txt .rst"),
    "toml": SourceLanguage(_HASH, ".toml"),
    "vue": SourceLanguage(_MARKUP, ".vue"),
    "xml": SourceLanguage(_MARKUP, ".xml"),
    "yaml": SourceLanguage(_HASH, ".yaml .yml"),
    "zig": SourceLanguage(_SLASHES, ".zig"),
}

SYNTAXES = {name: language.syntax for name, language in LANGUAGES.items() if language.syntax}

_BY_EXTENSION = {extension: name for name, syntax in SYNTAXES.items() for extension in syntax.extensions}
_BY_ALIAS = {alias: name for name, syntax in SYNTAXES.items() for alias in (name, *syntax.aliases)}
_BY_NAME = _BY_EXTENSION | _BY_ALIAS
_BY_UNPARSED_FILE = {file: name for name, language in LANGUAGES.items() for file in language.unparsed_files.split()}


def language_named(name: object) -> str | None:
    """Returns the language with a grammar that a name, an alias or an extension stands for, or None."""
    if not isinstance(name, str):
        return None
    return _BY_NAME.get(name.strip().lower())


def language_of_path(path: object) -> str | None:
    """Returns the language of a file, if it has a grammar."""
    if not isinstance(path, str):
        return None
    _, extension = posixpath.splitext(path)
    return _BY_EXTENSION.get(extension.removeprefix(".").lower())


def any_language_of_path(path: str) -> str | None:
    """Returns the language of a file, with a grammar or without."""
    name = posixpath.basename(path).lower()
    _, extension = posixpath.splitext(name)
    return language_of_path(path) or _BY_UNPARSED_FILE.get(name) or _BY_UNPARSED_FILE.get(extension)


def path_comment(path: str) -> str:
    """Returns a line that names a file, as a comment in the file's language, or after `#` if that is not known."""
    language = any_language_of_path(path)
    comment = LANGUAGES[language].comment if language else _HASH
    if comment.closes:
        return f"{comment.opens} {path} {comment.closes}\n"
    return f"{comment.opens} {path}\n"


def grammar_versions() -> dict[str, str]:
    from importlib import metadata

    modules = {grammar.module for syntax in SYNTAXES.values() for grammar in syntax.grammars}
    names = sorted("tree-sitter-" + module.replace("_", "-") for module in modules)
    return {name: metadata.version(name) for name in ["tree-sitter", *names]}
