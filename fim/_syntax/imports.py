"""Finding the files that a file imports.

A search for the keyword says where to look, the syntax tree says what is there, and `import_rules.py` resolves it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from fim._syntax.import_paths import PathIndex
from fim._syntax.import_rules import ImportRules, Statement
from fim._syntax.languages import SYNTAXES
from fim._syntax.spans import parse
from fim._syntax.trees import SyntaxTree, TooDeep, bounded_parse

_LINE_LIMIT = 400  # bytes on each side of a keyword, of a line that is parsed alone
_LINES_PARSED_ALONE = 500  # in one file


class _ResolvedImport(NamedTuple):
    """A statement's place in characters, and the files that it names."""

    start: int
    stop: int
    files: list[str]


def find_imports(path: str, text: str, language: str, paths: PathIndex) -> list[_ResolvedImport]:
    """Returns a file's import statements in source order, each with the files that it names."""
    rules = SYNTAXES[language].imports
    data = text.encode(errors="surrogatepass")
    if not rules.keyword.search(data):
        return []
    parsed = parse(text, 0, language)  # as the syntax cutter calls it, so that the two share a tree
    if parsed is None:
        return []
    found: dict[int, _ResolvedImport] = {}  # by start, since one statement may hold two keywords
    for statement in _find_statements(parsed.tree, data, language, rules):
        start = parsed.offsets.to_char(statement.offset + statement.node.start_byte)
        if start not in found:
            length = len(statement.text(statement.node).rstrip())
            found[start] = _ResolvedImport(start, start + length, rules.resolve(statement, path, paths))
    return sorted(found.values())


def _find_statements(tree: SyntaxTree, data: bytes, language: str, rules: ImportRules) -> Iterator[Statement]:
    lines_left = _LINES_PARSED_ALONE
    for keyword in rules.keyword.finditer(data):
        start, stop = keyword.span()
        if not tree.may_cut_at(start + 1):  # in a string or a comment, which a broken tree may take for code
            continue
        nodes = _nodes_at(tree, start, stop)
        statement = _statement_among(nodes, data, rules)
        is_swallowed = tree.root.has_error and (statement is None or statement.node.has_error)
        is_in_macro = bool(nodes) and nodes[-2].type == "token_tree"  # as in Rust's `cfg_if!`
        if lines_left and (is_swallowed or is_in_macro):
            lines_left -= 1
            statement = _statement_of_line(data, start, stop, language, rules) or statement
        if statement:
            yield statement


def _nodes_at(tree: SyntaxTree, start: int, stop: int) -> list[Node]:
    """Returns the nodes from the root down to a keyword, or none where it is only part of a token."""
    try:
        nodes = tree.around(start, stop)
    except TooDeep:
        return []
    if nodes[-1].type == "preproc_call":  # the tree stops above its directive, such as `#include_next`
        nodes.append(nodes[-1].children[0])
    return nodes if len(nodes) > 1 and nodes[-1].byte_range == (start, stop) else []


def _statement_among(nodes: list[Node], data: bytes, rules: ImportRules) -> Statement | None:
    for depth in reversed(range(max(0, len(nodes) - 3), len(nodes) - 1)):
        if nodes[depth].type in rules.kinds:
            return Statement(nodes[depth], nodes[:depth], data, offset=0)
    return None


def _statement_of_line(data: bytes, start: int, stop: int, language: str, rules: ImportRules) -> Statement | None:
    """Parses the keyword's line alone, since an error nearby, or a macro, can swallow a valid import."""
    earliest = max(0, start - _LINE_LIMIT)
    line_start = data.rfind(b"\n", earliest, start) + 1
    if line_start < earliest:
        return None
    rest_of_line = data[start : stop + _LINE_LIMIT].partition(b"\n")[0]
    if start + len(rest_of_line) == stop + _LINE_LIMIT:
        return None
    line = data[line_start:start] + rest_of_line + b"\n"
    root = bounded_parse(line, SYNTAXES[language].grammars[0])
    if root is None:
        return None
    nodes = _nodes_at(SyntaxTree(root), start - line_start, stop - line_start)
    statement = _statement_among(nodes, line, rules)
    if statement is None or statement.node.has_error:
        return None
    return statement._replace(offset=line_start)
