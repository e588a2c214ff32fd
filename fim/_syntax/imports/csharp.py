"""C#'s `using`, by the custom that a namespace is a folder and a type is a file."""

import re

from fim._syntax.imports import standard_names
from fim._syntax.imports.paths import Paths, folders_above, join
from fim._syntax.imports.statements import ImportRules, Statement


def resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    parts = [child for child in statement.node.named_children if child.type != "comment"]
    name = statement.names(parts[-1]) if parts else []
    if not name:
        return []
    may_be_type = any(child.type in ("static", "=") for child in statement.node.children)
    if may_be_type:
        for folder in _folders(name[:-1], path, paths):
            file = join(folder, name[-1] + ".cs")
            if file in paths:
                return [file]
    for folder in _folders(name, path, paths):
        files = paths.in_folder(folder, ".cs")
        if files:
            return files
    return []


def _folders(namespace: list[str], path: str, paths: Paths) -> list[str]:
    """Where it may be, the likeliest first."""
    whole = paths.csharp_namespaces.find("/".join(namespace), near=path)
    if whole:
        return [whole.removesuffix("/")]
    if not namespace or namespace[0] in standard_names.CSHARP:
        return []
    # A project's root namespace, of one or two parts, often has no folder.
    endings = [namespace[count:] for count in (1, 2) if namespace[count:]]
    return [join(folder, *ending) for ending in endings for folder in folders_above(path)]


RULES = ImportRules(re.compile(rb"using\b"), ("using_directive",), resolve)
