"""Choosing a node, or a run of sibling nodes, as AST-FIM does. Callers count characters; nodes count bytes."""

import bisect
import functools
import importlib
import random
import re
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

from fim._syntax.languages import LANGUAGES, Grammar
from fim._syntax.offsets import Offsets

SIZE_LIMIT = 2**21  # characters; a tree takes some fifty times its text in memory

_TRIES = 64
_DEPTH = 16  # a depth is drawn below this, so that a node's chance does not depend on how deep its neighbours go
# Nodes whose insides are text, not syntax. A macro's body is not parsed, and may hold strings.
_OPAQUE = re.compile(
    r"string|comment|char(acter)?_literal|rune|regex|template_literal|jsx_text|preproc_(def|function_def|call)"
)


class _Bytes(NamedTuple):
    start: int
    stop: int

    def holds(self, node: Node) -> bool:
        return node.is_named and self.start <= node.start_byte < node.end_byte <= self.stop

    def overlap(self, other: "_Bytes") -> float:
        """Intersection over union."""
        intersection = min(self.stop, other.stop) - max(self.start, other.start)
        return intersection / (max(self.stop, other.stop) - min(self.start, other.start))


@functools.cache
def _load(grammar: Grammar) -> Language:
    module = importlib.import_module(f"tree_sitter_{grammar.module}")
    return Language(getattr(module, grammar.function)())


@functools.cache
def _is_opaque(kind: str) -> bool:
    return bool(_OPAQUE.search(kind))


@functools.lru_cache(maxsize=1)  # the fragments of one document come one after another
def parse(text: str, skip: int, language: str) -> "Parsed | None":
    """The tree of `text` after its first `skip` characters, or None if it has a syntax error or is too long."""
    if len(text) > SIZE_LIMIT:
        return None
    code = text[skip:]
    data = code.encode(errors="surrogatepass")
    for grammar in LANGUAGES[language].grammars:
        root = Parser(_load(grammar)).parse(data).root_node
        if not root.has_error:
            return Parsed(root, Offsets(code, data), skip)
    return None


class Parsed:
    def __init__(self, root: Node, offsets: Offsets, skip: int) -> None:
        self._root = root
        self._offsets = offsets
        self._skip = skip
        self._children: dict[int, list[Node]] = {}

    def cut(self, start: int, stop: int, single: bool, seed: int) -> tuple[int, int] | None:
        """A non-empty middle within characters start..stop: one node if `single`, else a run of siblings."""
        offsets, skip = self._offsets, self._skip
        allowed = _Bytes(offsets.to_byte(start - skip), offsets.to_byte(stop - skip))
        choose = self._node if single else self._run
        stream = random.Random(seed)  # Python keeps `random()` the same for a seed across releases
        for _ in range(_TRIES):
            found = choose(allowed, stream.random(), stream.random())
            if found:
                return offsets.to_char(found.start) + skip, offsets.to_char(found.stop) + skip
        return None

    def _node(self, allowed: _Bytes, place_draw: float, depth_draw: float) -> _Bytes | None:
        """A random byte, then a random depth: each node's chance is in proportion to its size."""
        byte = allowed.start + int(place_draw * (allowed.stop - allowed.start))
        below_the_root = self._around(byte, byte + 1)[1:]
        nodes = [node for node in below_the_root if allowed.holds(node)]
        depth = int(depth_draw * max(_DEPTH, len(nodes)))
        if depth >= len(nodes):
            return None
        return _Bytes(*nodes[depth].byte_range)

    def _run(self, allowed: _Bytes, first_draw: float, second_draw: float) -> _Bytes | None:
        """The children of the smallest node round a random span that best overlap the span."""
        places = allowed.stop - allowed.start + 1
        span = _Bytes(*sorted(allowed.start + int(draw * places) for draw in (first_draw, second_draw)))
        children = self._children_around(span)
        first = bisect.bisect_left(children, span.start, key=lambda node: node.start_byte)
        last = bisect.bisect_left(children, span.stop, key=lambda node: node.end_byte)
        # The best run starts and stops at a child on one side or the other of the span's own ends.
        starts = [node.start_byte for node in children[max(0, first - 1) : first + 1] if allowed.holds(node)]
        stops = [node.end_byte for node in children[max(0, last - 1) : last + 1] if allowed.holds(node)]
        runs = [_Bytes(start, stop) for start in starts for stop in stops if start < stop]
        return max(runs, key=span.overlap, default=None)

    def _children_around(self, span: _Bytes) -> list[Node]:
        """The named children of the smallest node that holds the span and has any."""
        for node in reversed(self._around(span.start, span.stop)):
            if node.id not in self._children:
                self._children[node.id] = [] if _is_opaque(node.type) else node.named_children
            if self._children[node.id]:
                return self._children[node.id]
        return []

    def _around(self, start: int, stop: int) -> list[Node]:
        """The nodes that hold these bytes, from the root down, stopping at a string or a comment."""
        leaf = self._root.descendant_for_byte_range(start, stop) or self._root
        nodes = []
        node: Node | None = self._root
        while node is not None:
            nodes.append(node)
            if node == leaf or _is_opaque(node.type):
                break
            node = node.child_with_descendant(leaf)
        return nodes
