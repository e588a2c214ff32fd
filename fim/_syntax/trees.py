"""A syntax tree as a cut needs it: the nodes round a place, and which of them may be a middle."""

import bisect
import functools
import re

from tree_sitter import Node

from fim._syntax.literals import Literals

DEPTH_LIMIT = 512

_BLOCK_BYTES = 128

# Nodes whose insides are text, not syntax. A macro's body is not parsed, and may hold strings.
_OPAQUE = re.compile(
    r"string|comment|char(acter)?_literal|rune|regex|template_literal|jsx_text|preproc_(def|function_def|call)"
)


class TooDeep(Exception):
    """A place lies under more than DEPTH_LIMIT nodes."""


@functools.cache
def _is_opaque(kind: str) -> bool:
    return bool(_OPAQUE.search(kind))


def _is_broken(node: Node) -> bool:
    return node.has_error or node.is_error or node.is_missing


class Tree:
    """A tree with no error. It is searched by bisection, and no deeper than DEPTH_LIMIT."""

    def __init__(self, root: Node) -> None:
        self.root = root
        self._named_children: dict[int, list[Node]] = {}
        self._children: dict[int, tuple[list[Node], list[int]]] = {}  # with the byte at which each ends
        self._last_paths: dict[int, list[Node]] = {}  # by block of the text: the nodes that its last search found

    def around(self, start: int, stop: int) -> list[Node]:
        """The nodes that hold these bytes, from the root down, stopping at a string or a comment."""
        nodes = self._descend(start, stop)
        if start < stop:
            return nodes
        # At an empty range tree-sitter may stop at a hidden, empty token, which only it can see.
        leaf = self.root.descendant_for_byte_range(start, stop) or self.root
        nodes = []
        node: Node | None = self.root
        while node is not None:
            nodes.append(node)
            if node == leaf or _is_opaque(node.type):
                break
            node = node.child_with_descendant(leaf)
        return nodes

    def choices_at(self, byte: int) -> list[Node]:
        """The nodes round a byte that may be a middle."""
        return self.around(byte, byte + 1)[1:]

    def siblings(self, parent: Node, byte: int) -> list[Node]:
        """Named children, near this byte, of which any run may be a middle."""
        if parent.id not in self._named_children:
            self._named_children[parent.id] = [] if _is_opaque(parent.type) else parent.named_children
        return self._named_children[parent.id]

    def may_cut_at(self, byte: int) -> bool:
        return True

    def _descend(self, start: int, stop: int) -> list[Node]:
        """Starts from the last search nearby, so that many searches in deep nesting do not each go all the way down."""
        stop = max(stop, start + 1)
        block = start // _BLOCK_BYTES
        nodes = self._last_paths.setdefault(block, [self.root])
        while len(nodes) > 1 and not (nodes[-1].start_byte <= start and stop <= nodes[-1].end_byte):
            nodes.pop()
        while not _is_opaque(nodes[-1].type):
            if len(nodes) > DEPTH_LIMIT:
                raise TooDeep
            children, ends = self._children_of(nodes[-1])
            index = bisect.bisect_left(ends, stop)
            if index == len(children) or children[index].start_byte > start:
                break
            nodes.append(children[index])
        return nodes.copy()

    def _children_of(self, node: Node) -> tuple[list[Node], list[int]]:
        if node.id not in self._children:
            children = node.children
            self._children[node.id] = children, [child.end_byte for child in children]
        return self._children[node.id]


class BrokenTree(Tree):
    """One with errors. Its middles come from the parts that parsed, and hold no error."""

    def __init__(self, root: Node, literals: Literals) -> None:
        super().__init__(root)
        self._literals = literals
        self._runs: dict[int, list[list[Node]]] = {}  # by broken node: its children that parsed, between the errors
        self.parsed_bytes = 0
        pending = [root]
        while pending:
            node = pending.pop()
            children = [] if _is_opaque(node.type) else self._children_of(node)[0]
            self._runs[node.id] = _runs_among(children, node)
            self.parsed_bytes += sum(run[-1].end_byte - run[0].start_byte for run in self._runs[node.id])
            pending += filter(_is_broken, children)

    def around(self, start: int, stop: int) -> list[Node]:
        return self._descend(start, stop)

    def choices_at(self, byte: int) -> list[Node]:
        whole = [node for node in self.around(byte, byte + 1) if not _is_broken(node)]
        return whole if whole and _has_parsed(whole[0]) else []

    def siblings(self, parent: Node, byte: int) -> list[Node]:
        if not _is_broken(parent):
            return super().siblings(parent, byte)
        runs = self._runs[parent.id]
        if not runs:
            return []
        return runs[min(bisect.bisect_left(runs, byte, key=lambda run: run[-1].end_byte), len(runs) - 1)]

    def may_cut_at(self, byte: int) -> bool:
        return not self._literals.surround(byte)


def _has_parsed(child: Node) -> bool:
    """Of a broken node's child. A lone word beside an error is no sign that anything parsed."""
    if _is_broken(child) or not child.is_named:
        return False
    while child.child_count == 1 and not _is_opaque(child.type):
        child = child.children[0]
    return child.child_count > 1 or (child.is_named and _is_opaque(child.type))


def _runs_among(children: list[Node], parent: Node) -> list[list[Node]]:
    is_error_hidden = not parent.is_error and not any(map(_is_broken, children))  # so it may lie between any two
    runs: list[list[Node]] = [[]]
    for child in children:
        if _has_parsed(child):
            runs[-1].append(child)
        is_stray = parent.is_error and not _has_parsed(child)
        if _is_broken(child) or is_stray or is_error_hidden:
            runs.append([])
    return [run for run in runs if run]
