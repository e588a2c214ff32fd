"""Go's imports. No path tells the module's name, so a package is the folder that its import path ends with."""

import re

from fim._syntax.imports import standard_names
from fim._syntax.imports.paths import FOLDER_LIMIT, Paths, folders_above, join
from fim._syntax.imports.statements import ImportRules, Statement

_HOSTS = ("github.com", "gitlab.com", "bitbucket.org", "codeberg.org", "golang.org")  # host/owner/module
_VERSION = re.compile(r"v[0-9]+")


def resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    files = []
    pending = [statement.node]
    while pending:
        node = pending.pop()
        if node.type == "import_spec":
            files += _package(statement.text(node.child_by_field_name("path"))[1:-1], path, paths)
        else:
            pending += reversed(node.named_children)
    return files


def _package(name: str, path: str, paths: Paths) -> list[str]:
    parts = name.split("/")
    if not name or parts[0] in standard_names.GO:
        return []
    folders = folders_above(path)
    if parts[0] in (".", ".."):
        return paths.in_folder(join(folders[0], name), ".go")
    module_length = 3 if parts[0] in _HOSTS else 1
    endings = [f"vendor/{name}", name, *("/".join(parts[count:]) for count in range(module_length, len(parts)))]
    for ending in endings:
        for folder in folders:
            files = paths.in_folder(join(folder, ending), ".go")
            is_own_package = join(folder, ending) == folders[0] and not path.endswith("_test.go")
            if files and not is_own_package:
                return files
    return _root_package(parts, folders, paths)


def _root_package(parts: list[str], folders: list[str], paths: Paths) -> list[str]:
    """The module's own package is known by a file with its name, as `cobra.go` is."""
    name = parts[-2] if len(parts) > 1 and _VERSION.fullmatch(parts[-1]) else parts[-1]
    for folder in folders:
        is_module_root = folder == "" or join(folder, "go.mod") in paths
        namesake = join(folder, name + ".go")
        if is_module_root and namesake in paths:
            others = [file for file in paths.in_folder(folder, ".go") if file != namesake]
            return [namesake, *others][:FOLDER_LIMIT]
    return []


RULES = ImportRules(re.compile(rb"import\b"), ("import_declaration",), resolve)
