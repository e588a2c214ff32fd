"""The includes of C and C++. The compiler's search path is not known, so a path's ending stands for it."""

import posixpath
import re

from fim._syntax.imports import standard_names
from fim._syntax.imports.paths import Paths, folders_above, join, normal
from fim._syntax.imports.statements import ImportRules, Statement

_HEADER = re.compile(r'#[ \t]*+\w++[ \t]*+(?:"(?P<quoted>[^"\n]++)"|<(?P<angled>[^>\n]++)>)')


def resolve(statement: Statement, path: str, paths: Paths) -> list[str]:
    header = _HEADER.match(statement.text(statement.node))
    if header is None:
        return []
    if header["quoted"]:
        found = _quoted(header["quoted"], path, paths)
    else:
        found = _angled(normal(header["angled"]), path, paths)
    return [found] if found else []


def _quoted(name: str, path: str, paths: Paths) -> str | None:
    beside = join(posixpath.dirname(path), name)
    if beside in paths and beside != path:
        return beside
    return _under(folders_above(path), name, path, paths) or paths.by_suffix.find(normal(name), near=path)


def _angled(name: str, path: str, paths: Paths) -> str | None:
    """`<time.h>` is the system's, unless the root or an `include` folder has it. `<tuple>` may be in a folder above."""
    if "/" in name:
        return _under(folders_above(path), name, path, paths) or paths.by_suffix.find(name, near=path)
    found = _under([""], name, path, paths) or paths.by_suffix.find(f"include/{name}", near=path)
    if found or name in standard_names.C:
        return found
    if "." not in name:
        return _under(folders_above(path)[::-1], name, path, paths)
    return paths.by_suffix.find(name, near=path)


def _under(folders: list[str], name: str, path: str, paths: Paths) -> str | None:
    candidates = [join(folder, inner, name) for folder in folders for inner in ("", "include")]
    return paths.first(candidate for candidate in candidates if candidate != path)


RULES = ImportRules(
    re.compile(rb"#[ \t]*+(?:include|include_next|import)\b"), ("preproc_include", "preproc_call"), resolve
)
