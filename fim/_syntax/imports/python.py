"""Python's imports, by the folders that are likely to be on `sys.path`."""

import posixpath
import re

from tree_sitter import Node

from fim._syntax.imports import standard_names
from fim._syntax.imports.paths import Paths, folders_above, join
from fim._syntax.imports.statements import ImportRules, Statement

_ENDINGS = ("/__init__.py", ".py", "/__init__.pyi", ".pyi")
_SOURCE_FOLDERS = ("src", "lib")


def resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    source = statement.node.child_by_field_name("module_name")
    names = [_imported_name(statement, node) for node in statement.node.children_by_field_name("name")]
    if source is None:
        found = [_absolute(name, path, paths) for name in names]
        return [file for file in found if file]
    level = statement.text(source.children[0]).count(".") if source.type == "relative_import" else 0
    module = statement.names(source)
    found = [_module([*module, *name], level, path, paths) for name in names]
    if not found or not all(found):  # some name is no module, so it is defined in the one that it comes from
        found.insert(0, _module(module, level, path, paths))
    return [file for file in found if file]


def _imported_name(statement: Statement, node: Node) -> list[str]:
    return statement.names(node.child_by_field_name("name") if node.type == "aliased_import" else node)


def _module(name: list[str], level: int, path: str, paths: Paths) -> str | None:
    if level == 0:
        return _absolute(name, path, paths)
    folders = folders_above(path)
    return _file(folders[level - 1], name, paths) if level <= len(folders) else None


def _absolute(name: list[str], path: str, paths: Paths) -> str | None:
    if not name:
        return None
    is_standard = name[0] in standard_names.PYTHON
    for root in _sure_roots(path, paths) if is_standard else _likely_roots(path, paths):
        found = _file(root, name, paths)
        if found and found != path:
            return found
    if is_standard:
        return None
    package = paths.by_suffix.find(f"{name[0]}/__init__.py", near=path)
    if package:
        root = folders_above(package)[1]
        if not _is_in_package(root, paths):  # another project of the same repository
            return _file(root, name, paths)
    if len(name) > 1 and _is_package("", paths):  # the root is the package, and no path tells its name
        return _file("", name[1:], paths)
    return None


def _sure_roots(path: str, paths: Paths) -> list[str]:
    """Where a module does hide the standard library's: beside a script or a top package, and in the root."""
    folders = folders_above(path)
    outside = [folder for folder in folders if not _is_in_package(folder, paths)]
    return outside[:1] + outside[-1:]


def _likely_roots(path: str, paths: Paths) -> list[str]:
    roots = []
    for folder in folders_above(path):
        if folder == "" or not _is_package(folder, paths):
            roots.append(folder)
            sources = [join(folder, name) for name in _SOURCE_FOLDERS]
            roots += [source for source in sources if not _is_package(source, paths)]
    return roots


def _is_package(folder: str, paths: Paths) -> bool:
    return _file(folder, [], paths) is not None


def _is_in_package(folder: str, paths: Paths) -> bool:
    return any(_is_package(above, paths) for above in [folder, *folders_above(folder)])


def _file(folder: str, name: list[str], paths: Paths) -> str | None:
    if not name:
        return paths.first([posixpath.join(folder, "__init__.py"), posixpath.join(folder, "__init__.pyi")])
    stem = posixpath.join(folder, *name)
    return paths.first(stem + ending for ending in _ENDINGS)


RULES = ImportRules(re.compile(rb"import\b"), ("import_statement", "import_from_statement"), resolve)
