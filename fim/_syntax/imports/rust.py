"""Rust's `mod` and `use`. A module is named here by the folder that holds its child modules."""

import posixpath
import re

from tree_sitter import Node

from fim._syntax.imports.paths import Paths, folders_above, join
from fim._syntax.imports.statements import ImportRules, Statement

_ROOT_FILES = ("lib.rs", "main.rs")
_FOLDERS_OF_CRATES = ("bin", "tests", "examples", "benches")  # each file in one is a crate's root
_PATH_ATTRIBUTE = re.compile(r'#\[\s*path\s*=\s*"([^"]+)"')


def resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    inline = [statement.text(node.child_by_field_name("name")) for node in statement.above if node.type == "mod_item"]
    module = join(_module_of(path, paths), *inline)
    if statement.node.type == "mod_item":
        found = [_declared(statement, module, module if inline else posixpath.dirname(path), paths)]
    else:
        found = [_used(name, module, path, paths) for name in _used_names(statement)]
    return [file for file in found if file]


def _module_of(path: str, paths: Paths) -> str:
    folder, name = posixpath.split(path)
    if name == "mod.rs" or _is_crate_root(path, paths):
        return folder
    return path.removesuffix(".rs")


def _is_crate_root(path: str, paths: Paths) -> bool:
    folder, name = posixpath.split(path)
    if name in _ROOT_FILES:
        return True
    if name == "build.rs":
        return "src" not in folder.split("/") and _file_of(folder, paths) is None
    return posixpath.basename(folder) in _FOLDERS_OF_CRATES and _file_of(folder, paths) is None


def _file_of(module: str, paths: Paths) -> str | None:
    return paths.first([module + ".rs", *(join(module, name) for name in ("mod.rs", *_ROOT_FILES))])


def _child_file(module: str, name: str, paths: Paths) -> str | None:
    stem = join(module, name.removeprefix("r#"))
    return paths.first([stem + ".rs", stem + "/mod.rs"])


def _declared(statement: Statement, module: str, folder: str, paths: Paths) -> str | None:
    if statement.node.child_by_field_name("body"):
        return None
    before = statement.node.prev_named_sibling
    while before is not None and before.type == "attribute_item":
        attribute = _PATH_ATTRIBUTE.match(statement.text(before))
        if attribute:
            return paths.first([join(folder, attribute[1])])
        before = before.prev_named_sibling
    return _child_file(module, statement.text(statement.node.child_by_field_name("name")), paths)


def _used_names(statement: Statement) -> list[list[str]]:
    """`a::{b, c::d}` gives `a::b` and `a::c::d`."""
    names = []
    pending: list[tuple[list[str], Node]] = [([], node) for node in statement.node.children_by_field_name("argument")]
    while pending:
        before, node = pending.pop()
        if node.type == "use_list":
            pending += [(before, child) for child in reversed(node.named_children) if "comment" not in child.type]
        elif node.type == "scoped_use_list":
            before = before + statement.names(node.child_by_field_name("path"))
            pending += [(before, child) for child in node.children_by_field_name("list")]
        elif node.type == "use_as_clause":
            names.append(before + statement.names(node.child_by_field_name("path")))
        else:
            names.append(before + statement.names(node))
    return [name for name in names if name]


def _used(name: list[str], module: str, path: str, paths: Paths) -> str | None:
    """The file of the last part that is a module."""
    start = _start(name[0], module, path, paths)
    if start is None:
        return None
    module = start
    for part in name[1:]:
        if part == "super":
            module = posixpath.dirname(module)
        elif _child_file(module, part, paths):
            module = join(module, part.removeprefix("r#"))
        elif part != "self":
            break
    if module == _module_of(path, paths):
        return None
    return _file_of(module, paths)


def _start(first: str, module: str, path: str, paths: Paths) -> str | None:
    if first == "self":
        return module
    if first == "super":
        return posixpath.dirname(module)
    if first == "crate":
        return _crate_of(path, paths)
    if _child_file(module, first, paths) not in (None, path):
        return join(module, first.removeprefix("r#"))
    for folder in (first, first.replace("_", "-")):  # another crate of the workspace
        library = paths.by_suffix.find(f"{folder}/src/lib.rs", near=path)
        if library:
            return posixpath.dirname(library)
    return None


def _crate_of(path: str, paths: Paths) -> str | None:
    for folder in folders_above(path):
        has_root = paths.first(join(folder, name) for name in _ROOT_FILES) is not None
        holds_crates = posixpath.basename(folder) in _FOLDERS_OF_CRATES and _file_of(folder, paths) is None
        if has_root or holds_crates or posixpath.basename(folder) == "src":
            return folder
    return None


RULES = ImportRules(re.compile(rb"(?:mod|use)\b"), ("mod_item", "use_declaration"), resolve)
