"""Syntax trees: parsing with a bound on the work, finding the nodes around a position, and converting offsets."""

import bisect
import functools
import importlib
import math
import re

from tree_sitter import Language, LogType, Node, Parser, Point

from fim._syntax.languages import Grammar
from fim._syntax.literals import Literals

_DEPTH_LIMIT = 512

_BLOCK_BYTES = 128

# Nodes whose insides are text, not syntax. A macro's body is not parsed, and may hold strings.
_OPAQUE = re.compile(
    r"string|comment|char(acter)?_literal|rune|regex|template_literal|jsx_text|preproc_(def|function_def|call)"
)

_CHUNK = 512  # bytes that the lexer is given at a time
_READS_PER_BYTE = 64
_FREE_READS = 2**22
_FREE_READS_IN_PYTHON = 2**26  # its lexer reads the rest of a run of comments from each line of it

# Counting errors takes the parser's log, which is slow, so only a text with a region full of them is counted.
_SAMPLE = 160
_FIRST_SAMPLE = 1024
_SAMPLE_STRIDE = 8192
_SAMPLE_DISTANCES = (0, 500, 1000, 1500)  # one sample alone is often the prose of a comment
_SAMPLE_ERRORS = 8
_STEPS_PER_BYTE = 16
_FREE_STEPS = 2**15

_UNCLOSED = b"<" * 1000
_ALL_BUT_ANGLES = bytes(byte for byte in range(256) if byte not in b"<>;}")
_SLOW_AT_ANGLES = ("java", "typescript")

_STRIDE = 1024  # characters between two byte offsets that `Offsets` keeps


class TooDeep(Exception):
    """A place lies under more than _DEPTH_LIMIT nodes."""


def bounded_parse(data: bytes, grammar: Grammar) -> Node | None:
    """Returns the root of the text's tree, or None if parsing would take too long.

    Every bound depends on the text alone, so each machine gives up on the same texts. tree-sitter takes quadratic
    time in three ways, and each has its bound:

    - its lexer reads far ahead from each of many places, as it does for `/* /* /*`;
    - it recovers from each of many errors within one statement, as in `a = ; a = ; a = ;`;
    - it keeps two readings of each of many unclosed `<`, as in `a<a<a<`.

    Its progress callback would count some of this work, but crashes before tree-sitter 0.27.
    """
    if grammar.module in _SLOW_AT_ANGLES and _has_many_unclosed_angles(data):
        return None
    parser = Parser(_load_grammar(grammar))
    budget = _Budget(data, _FREE_READS_IN_PYTHON if grammar.module == "python" else _FREE_READS)
    if _has_dense_errors(data, parser):
        parser.logger = budget.log
    root = parser.parse(budget.read).root_node
    return None if budget.is_spent else root


@functools.cache
def _load_grammar(grammar: Grammar) -> Language:
    module = importlib.import_module(f"tree_sitter_{grammar.module}")
    return Language(getattr(module, grammar.function)())


def _has_many_unclosed_angles(data: bytes) -> bool:
    return _UNCLOSED in data.replace(b"<<", b"").replace(b"<=", b"").translate(None, _ALL_BUT_ANGLES)


def _has_dense_errors(data: bytes, parser: Parser) -> bool:
    def is_full_of_errors(start: int) -> bool:
        tree = str(parser.parse(data[start : start + _SAMPLE]).root_node)
        return tree.count("(ERROR") + tree.count("(MISSING") >= _SAMPLE_ERRORS

    for start in range(_FIRST_SAMPLE, len(data), _SAMPLE_STRIDE):
        if all(is_full_of_errors(start + distance) for distance in _SAMPLE_DISTANCES):
            return True
    return False


class _Budget:
    """Feeds the parser, and ends the text early once the parser has had its share of work."""

    def __init__(self, data: bytes, free_reads: int) -> None:
        self._data = data
        self._reads_left = free_reads + _READS_PER_BYTE * len(data)
        self._errors_left = 3 * math.isqrt(len(data))  # together they may cost the square of their number
        self._steps_left = _FREE_STEPS
        self._has_met_an_error = False
        self._furthest = 0
        self.is_spent = False

    def read(self, offset: int, _point: Point) -> bytes:
        self._reads_left -= _CHUNK
        if offset > self._furthest:
            self._steps_left += _STEPS_PER_BYTE * (offset - self._furthest)
            self._furthest = offset
        if min(self._reads_left, self._errors_left, self._steps_left) < 0:
            self.is_spent = True
        return b"" if self.is_spent else self._data[offset : offset + _CHUNK]

    def log(self, _kind: LogType, message: str) -> None:
        """Counts error recovery from the parser's log. A text that has no error spends nothing here."""
        if message.startswith("resume"):  # every reading has failed, so recovery begins
            self._has_met_an_error = True
            self._errors_left -= 1
        if self._has_met_an_error:
            self._steps_left -= 1


class SyntaxTree:
    """A tree with no error. It is searched by bisection, and no deeper than _DEPTH_LIMIT."""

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
        """Returns the nodes around a byte that may be a middle."""
        return self.around(byte, byte + 1)[1:]

    def run_candidates(self, parent: Node, byte: int) -> list[Node]:
        """Returns the named children near this byte, of which any run may be a middle."""
        if parent.id not in self._named_children:
            self._named_children[parent.id] = [] if _is_opaque(parent.type) else parent.named_children
        return self._named_children[parent.id]

    def may_cut_at(self, byte: int) -> bool:
        return True

    def _descend(self, start: int, stop: int) -> list[Node]:
        """Returns the nodes that hold these bytes, from the root down.

        It starts from the last search nearby, so that many searches in deep nesting do not each go all the way down.
        """
        stop = max(stop, start + 1)
        block = start // _BLOCK_BYTES
        nodes = self._last_paths.setdefault(block, [self.root])
        while len(nodes) > 1 and not (nodes[-1].start_byte <= start and stop <= nodes[-1].end_byte):
            nodes.pop()
        while not _is_opaque(nodes[-1].type):
            if len(nodes) > _DEPTH_LIMIT:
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


class BrokenSyntaxTree(SyntaxTree):
    """A tree with errors. Its middles come from the parts that parsed, and hold no error."""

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

    def run_candidates(self, parent: Node, byte: int) -> list[Node]:
        if not _is_broken(parent):
            return super().run_candidates(parent, byte)
        runs = self._runs[parent.id]
        if not runs:
            return []
        return runs[min(bisect.bisect_left(runs, byte, key=lambda run: run[-1].end_byte), len(runs) - 1)]

    def may_cut_at(self, byte: int) -> bool:
        return not self._literals.surround(byte)


@functools.cache
def _is_opaque(kind: str) -> bool:
    return bool(_OPAQUE.search(kind))


def _is_broken(node: Node) -> bool:
    return node.has_error or node.is_error or node.is_missing


def _has_parsed(child: Node) -> bool:
    """Returns whether a broken node's child is valid code. A lone word beside an error does not count."""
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


class Offsets:
    """Converts between a text's character offsets and its UTF-8 byte offsets."""

    def __init__(self, text: str, data: bytes) -> None:
        self._text = text
        self._data = data
        self._is_ascii = text.isascii()
        self._stride_starts = [0]  # the byte offset of every `_STRIDE`th character, and of the end
        if not self._is_ascii:
            for start in range(0, len(text), _STRIDE):
                self._stride_starts.append(self._stride_starts[-1] + _byte_count(text[start : start + _STRIDE]))

    def to_byte(self, char: int) -> int:
        if self._is_ascii:
            return char
        stride = char // _STRIDE
        return self._stride_starts[stride] + _byte_count(self._text[stride * _STRIDE : char])

    def to_char(self, byte: int) -> int:
        if self._is_ascii:
            return byte
        stride = bisect.bisect_right(self._stride_starts, byte, hi=len(self._stride_starts) - 1) - 1
        rest = self._data[self._stride_starts[stride] : byte]
        return stride * _STRIDE + len(rest.decode(errors="surrogatepass"))


def _byte_count(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
