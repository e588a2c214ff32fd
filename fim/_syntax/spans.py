"""Choosing a node, or a run of sibling nodes, as AST-FIM does. Callers count characters; nodes count bytes."""

import bisect
import functools
import importlib
import itertools
import random
import re

from tree_sitter import Language, Node, Parser

from fim._syntax.languages import LANGUAGES

SIZE_LIMIT = 2**21  # characters; a tree takes some fifty times its text in memory

_TRIES = 64
_DEPTH = 16
_STRIDE = 1024
# Nodes whose insides are text, not syntax. A macro's body is not parsed, and may hold strings.
_OPAQUE = re.compile(
    r"string|comment|char(acter)?_literal|rune|regex|template_literal|jsx_text|preproc_(def|function_def|call)"
)


@functools.cache
def _grammar(name: str) -> Language:
    module, function = name.split(":")
    return Language(getattr(importlib.import_module(f"tree_sitter_{module}"), function)())


@functools.cache
def _is_opaque(kind: str) -> bool:
    return bool(_OPAQUE.search(kind))


@functools.lru_cache(maxsize=1)  # the fragments of one document come one after another
def parse(text: str, skip: int, language: str) -> "Parsed | None":
    """The tree of `text` after its first `skip` characters, or None if it has a syntax error."""
    if len(text) <= SIZE_LIMIT:
        data = text[skip:].encode(errors="surrogatepass")
        for grammar in LANGUAGES[language].grammars:
            root = Parser(_grammar(grammar)).parse(data).root_node
            if not root.has_error:
                return Parsed(text[skip:], data, root, skip)
    return None


class Parsed:
    def __init__(self, text: str, data: bytes, root: Node, skip: int) -> None:
        self._text, self._data, self._root, self._skip = text, data, root, skip
        self._children: dict[int, list[Node]] = {}
        sizes = (_size(text[i : i + _STRIDE]) for i in range(0, len(text), _STRIDE))
        self._marks = None if text.isascii() else [0, *itertools.accumulate(sizes)]

    def cut(self, start: int, stop: int, single: bool, seed: int) -> tuple[int, int] | None:
        """A non-empty middle within characters start..stop: one node if `single`, else a run of siblings."""
        low, high = self._to_byte(start - self._skip), self._to_byte(stop - self._skip)
        choose = self._node if single else self._run
        stream = random.Random(seed)  # Python keeps `random()` the same for a seed across releases
        for _ in range(_TRIES):
            if found := choose(low, high, stream.random(), stream.random()):
                return self._to_char(found[0]) + self._skip, self._to_char(found[1]) + self._skip
        return None

    def _node(self, low: int, high: int, where: float, depth: float) -> tuple[int, int] | None:
        """A random byte, then a random depth: each node's chance is in proportion to its size."""
        at = low + int(where * (high - low))
        nodes = [node for node in self._around(at, at + 1)[1:] if _fits(node, low, high)]
        index = int(depth * max(_DEPTH, len(nodes)))
        return nodes[index].byte_range if index < len(nodes) else None

    def _run(self, low: int, high: int, first: float, second: float) -> tuple[int, int] | None:
        """The children of the smallest node round a random span that best overlap the span."""
        a, b = sorted(low + int(draw * (high - low + 1)) for draw in (first, second))
        parent = next(filter(self._named_children, reversed(self._around(a, b))), self._root)
        children = self._named_children(parent)
        i = bisect.bisect_left(children, a, key=lambda node: node.start_byte)
        j = bisect.bisect_left(children, b, key=lambda node: node.end_byte)
        starts = [node.start_byte for node in children[max(0, i - 1) : i + 1] if _fits(node, low, high)]
        ends = [node.end_byte for node in children[max(0, j - 1) : j + 1] if _fits(node, low, high)]
        return max(
            ((s, e) for s in starts for e in ends if s < e),
            key=lambda run: (min(run[1], b) - max(run[0], a)) / (max(run[1], b) - min(run[0], a)),
            default=None,
        )

    def _around(self, start: int, stop: int) -> list[Node]:
        """The nodes that hold these bytes, from the root down, stopping at a string or a comment."""
        leaf = self._root.descendant_for_byte_range(start, stop) or self._root
        nodes = [node := self._root]
        while node != leaf and not _is_opaque(node.type) and (child := node.child_with_descendant(leaf)):
            nodes.append(node := child)
        return nodes

    def _named_children(self, node: Node) -> list[Node]:
        if node.id not in self._children:
            self._children[node.id] = [] if _is_opaque(node.type) else node.named_children
        return self._children[node.id]

    def _to_byte(self, char: int) -> int:
        if self._marks is None:
            return char
        return self._marks[char // _STRIDE] + _size(self._text[char - char % _STRIDE : char])

    def _to_char(self, byte: int) -> int:
        if self._marks is None:
            return byte
        stride = bisect.bisect_right(self._marks, byte, hi=len(self._marks) - 1) - 1
        return stride * _STRIDE + len(self._data[self._marks[stride] : byte].decode(errors="surrogatepass"))


def _size(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def _fits(node: Node, low: int, high: int) -> bool:
    return node.is_named and low <= node.start_byte < node.end_byte <= high
