"""Java's imports: a package is a folder, under any source root, and a class is a file."""

import re

from fim._syntax.imports.paths import Paths
from fim._syntax.imports.statements import ImportRules, Statement


def resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    name = statement.names(statement.node)
    for count in range(len(name), 1, -1):  # what follows the class is a member, or a class within it
        found = paths.by_suffix.find("/".join(name[:count]) + ".java", near=path)
        if found:
            return [found]
    if not any(child.type == "asterisk" for child in statement.node.children):
        return []
    folder = paths.java_packages.find("/".join(name), near=path)
    return paths.in_folder(folder.removesuffix("/"), ".java") if folder else []


RULES = ImportRules(re.compile(rb"import\b"), ("import_declaration",), resolve)
