"""The imports of JavaScript and TypeScript, as Node and the TypeScript compiler resolve them."""

import posixpath
import re

from tree_sitter import Node

from fim._syntax.imports.paths import Paths, folders_above, join
from fim._syntax.imports.statements import ImportRules, Statement

_TYPESCRIPT = (".ts", ".tsx", ".d.ts", ".mts", ".cts")
_JAVASCRIPT = (".js", ".jsx", ".mjs", ".cjs")
_SOURCES_OF = {
    ".js": (".ts", ".tsx", ".d.ts"),
    ".jsx": (".tsx",),
    ".mjs": (".mts", ".d.mts"),
    ".cjs": (".cts", ".d.cts"),
}
_PACKAGE_INDEXES = ("index", "src/index", "lib/index")  # where the `main` of a package.json usually points
_ROOT_ALIASES = ("@/", "~/")  # by custom, a project's `src` or its root


def resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    source = _source(statement)
    if source is None or source.type not in ("string", "template_string"):
        return []
    name = statement.text(source)[1:-1].partition("?")[0]
    is_typescript = path.endswith(_TYPESCRIPT)
    is_folder = posixpath.basename(name) in ("", ".", "..")
    for target in _targets(name, path):
        candidates = [] if is_folder else _as_file(target, is_typescript)
        for index in _PACKAGE_INDEXES if join(target, "package.json") in paths else ("index",):
            candidates += _as_file(join(target, index), is_typescript)[1:]
        found = paths.first(candidates)
        if found:
            return [found]
    return []


def _source(statement: Statement) -> Node | None:
    node = statement.node
    if node.type != "call_expression":
        return node.child_by_field_name("source")
    arguments = node.child_by_field_name("arguments")
    if arguments is None or statement.text(node.child_by_field_name("function")) not in ("import", "require"):
        return None
    return next((child for child in arguments.named_children if child.type != "comment"), None)


def _targets(name: str, path: str) -> list[str]:
    """A bare name is an installed package, and has none."""
    if name.partition("/")[0] in (".", ".."):
        return [join(posixpath.dirname(path), name)]
    if name.startswith(_ROOT_ALIASES):
        return [join(folder, source, name[2:]) for folder in folders_above(path) for source in ("src", "")]
    return []


def _as_file(target: str, is_typescript: bool) -> list[str]:
    stem, extension = posixpath.splitext(target)
    sources = [stem + ending for ending in _SOURCES_OF.get(extension, ())]
    if is_typescript:
        return [*sources, target, *(target + ending for ending in (*_TYPESCRIPT, *_JAVASCRIPT, ".json"))]
    return [target, *sources, *(target + ending for ending in (*_JAVASCRIPT, ".json", *_TYPESCRIPT))]


RULES = ImportRules(
    re.compile(rb"import\b|require\b|from(?=\s*+['\"/])"),
    ("import_statement", "import_require_clause", "export_statement", "call_expression"),
    resolve,
)
