"""From a file's text to the files that it imports."""

from typing import NamedTuple

from fim._syntax.imports import c, csharp, go, java, javascript, python, rust
from fim._syntax.imports.paths import Paths
from fim._syntax.imports.statements import find_statements
from fim._syntax.spans import parse

RULES = {
    "python": python.RULES,
    "javascript": javascript.RULES,
    "typescript": javascript.RULES,
    "java": java.RULES,
    "c": c.RULES,
    "cpp": c.RULES,
    "csharp": csharp.RULES,
    "go": go.RULES,
    "rust": rust.RULES,
}


class Import(NamedTuple):
    """A statement's place in characters, and the files that it names."""

    start: int
    stop: int
    files: list[str]


def find_imports(path: str, text: str, language: str, paths: Paths) -> list[Import]:
    """In source order."""
    rules = RULES[language]
    data = text.encode(errors="surrogatepass")
    if not rules.keyword.search(data):
        return []
    parsed = parse(text, 0, language)  # as the syntax cutter calls it, so that the two share a tree
    if parsed is None:
        return []
    found: dict[int, Import] = {}  # by start, since one statement may hold two keywords
    for statement in find_statements(parsed.tree, data, language, rules):
        start = parsed.offsets.to_char(statement.offset + statement.node.start_byte)
        if start not in found:
            length = len(statement.text(statement.node).rstrip())
            found[start] = Import(start, start + length, rules.resolve(statement, path, paths))
    return sorted(found.values())
