"""Choosing a node, or a run of sibling nodes, as AST-FIM does. Callers count characters; nodes count bytes."""

import bisect
import functools
import random
from typing import NamedTuple

from tree_sitter import Node

from fim._syntax.languages import SYNTAXES
from fim._syntax.literals import Literals
from fim._syntax.trees import BrokenSyntaxTree, Offsets, SyntaxTree, bounded_parse

_SIZE_LIMIT = 2**21  # characters; a tree takes some fifty times its text in memory

_TRIES = 64
_DEPTH = 16  # a depth is drawn below this, so that a node's chance does not depend on how deep its neighbours go


class _Bytes(NamedTuple):
    start: int
    stop: int

    def holds(self, node: Node) -> bool:
        return node.is_named and self.start <= node.start_byte < node.end_byte <= self.stop

    def overlap(self, other: "_Bytes") -> float:
        """Intersection over union."""
        intersection = min(self.stop, other.stop) - max(self.start, other.start)
        return intersection / (max(self.stop, other.stop) - min(self.start, other.start))


class Parsed:
    """A parsed text, from which syntax spans are drawn."""

    def __init__(self, tree: SyntaxTree, offsets: Offsets, skip: int) -> None:
        self.tree = tree
        self.offsets = offsets
        self._skip = skip
        self.has_error = tree.root.has_error

    def cut(self, start: int, stop: int, single: bool, seed: int) -> tuple[int, int] | None:
        """A non-empty middle within characters start..stop: one node if `single`, else a run of siblings.

        Raises TooDeep.
        """
        offsets, skip = self.offsets, self._skip
        allowed = _Bytes(offsets.to_byte(start - skip), offsets.to_byte(stop - skip))
        choose = self._node if single else self._run
        stream = random.Random(seed)  # Python keeps `random()` the same for a seed across releases
        for _ in range(_TRIES):
            found = choose(allowed, stream.random(), stream.random())
            if found and all(map(self.tree.may_cut_at, found)):
                return offsets.to_char(found.start) + skip, offsets.to_char(found.stop) + skip
        return None

    def _node(self, allowed: _Bytes, place_draw: float, depth_draw: float) -> _Bytes | None:
        """Draws a byte, then a depth, so that each node's chance is in proportion to its size."""
        byte = allowed.start + int(place_draw * (allowed.stop - allowed.start))
        nodes = [node for node in self.tree.choices_at(byte) if allowed.holds(node)]
        depth = int(depth_draw * max(_DEPTH, len(nodes)))
        if depth >= len(nodes):
            return None
        return _Bytes(*nodes[depth].byte_range)

    def _run(self, allowed: _Bytes, first_draw: float, second_draw: float) -> _Bytes | None:
        """Draws a span, and returns the run of sibling nodes that best overlaps it."""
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
        for node in reversed(self.tree.around(span.start, span.stop)):
            children = self.tree.run_candidates(node, (span.start + span.stop) // 2)
            if children:
                return children
        return []


@functools.lru_cache(maxsize=1)  # the fragments of one document come one after another
def parse(text: str, skip: int, language: str) -> Parsed | None:
    """The tree of `text` after its first `skip` characters, or None if it is too long or nothing in it parses."""
    if len(text) > _SIZE_LIMIT:
        return None
    code = text[skip:]
    data = code.encode(errors="surrogatepass")
    tree = _best_tree(data, language)
    return Parsed(tree, Offsets(code, data), skip) if tree else None


def _best_tree(data: bytes, language: str) -> SyntaxTree | None:
    """Returns the tree of the first grammar that finds no error, or else of the one that parses the most."""
    roots = []
    for grammar in SYNTAXES[language].grammars:
        root = bounded_parse(data, grammar)
        if root is None:
            continue
        if not root.has_error:
            return SyntaxTree(root)
        roots.append(root)
    if not roots:
        return None
    literals = Literals(data, SYNTAXES[language].literals)
    best = max((BrokenSyntaxTree(root, literals) for root in roots), key=lambda tree: tree.parsed_bytes)
    return best if best.parsed_bytes else None
