"""Finding import statements. A search for the keyword says where to look, and the tree says what is there."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from fim._syntax.import_paths import Paths
from fim._syntax.languages import LANGUAGES
from fim._syntax.trees import TooDeep, Tree, bounded_parse

# --- Finding import statements. A search for the keyword says where to look, and the tree says what is there.

_LINE_LIMIT = 400  # bytes on each side of a keyword, of a line that is parsed alone
_LINES_PARSED_ALONE = 500  # in one file


class Statement(NamedTuple):
    node: Node
    above: list[Node]  # from the root down to its parent
    data: bytes  # what was parsed
    offset: int  # where that starts in the file

    def text(self, node: Node | None) -> str:
        if node is None:
            return ""
        return self.data[node.start_byte : node.end_byte].decode(errors="surrogatepass")

    def names(self, node: Node | None) -> list[str]:
        """The parts of a dotted name, without type arguments, comments or `global::`."""
        names = []
        pending = [node] if node else []
        while pending:
            part = pending.pop()
            if part.type in ("identifier", "crate", "self", "super"):
                names.append(self.text(part))
            elif part.type == "alias_qualified_name":
                pending += part.children_by_field_name("name")
            elif part.type != "type_argument_list":
                pending += reversed(part.named_children)
        return names


class ImportRules(NamedTuple):
    """How one language imports."""

    keyword: re.Pattern[bytes]  # every import holds a match
    kinds: tuple[str, ...]  # of the node that is the statement, which is the keyword's parent or grandparent
    resolve: Callable[[Statement, str, Paths], list[str]]  # the files that it names, given the importing file's path


def find_statements(tree: Tree, data: bytes, language: str, rules: ImportRules) -> Iterator[Statement]:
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


def _nodes_at(tree: Tree, start: int, stop: int) -> list[Node]:
    """From the root down to a keyword. There are none where it is only part of a token."""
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
    """An error nearby, or a macro, can swallow an import that parses well alone."""
    earliest = max(0, start - _LINE_LIMIT)
    line_start = data.rfind(b"\n", earliest, start) + 1
    if line_start < earliest:
        return None
    rest_of_line = data[start : stop + _LINE_LIMIT].partition(b"\n")[0]
    if start + len(rest_of_line) == stop + _LINE_LIMIT:
        return None
    line = data[line_start:start] + rest_of_line + b"\n"
    root = bounded_parse(line, LANGUAGES[language].grammars[0])
    if root is None:
        return None
    nodes = _nodes_at(Tree(root), start - line_start, stop - line_start)
    statement = _statement_among(nodes, line, rules)
    if statement is None or statement.node.has_error:
        return None
    return statement._replace(offset=line_start)
