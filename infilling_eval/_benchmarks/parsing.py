"""Parsing a completion with tree-sitter, within a bound on the work, for CrossCodeEval's and SAFIM's cuts.

Every parse is a fresh one, since an incremental parse can recover from an error in another way. A cap on length alone
would not do: recovery from errors takes quadratic time, so a cap that spares long statements lets a garbled completion
take minutes.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, LogType, Node, Point

_CHUNK = 256  # bytes that the lexer is given at a time, where its progress is watched

# tree-sitter takes a minute over 8 kB of `-:-:-:`, and reads a run of comments again from each line of it. So its work
# is bounded, by counts that are the same on every machine. Counting takes its log, which is slow, so the start of a
# completion is free.
_FREE_BYTES = 1024
_FREE_BYTES_IN_A_PROGRAM = 512  # fewer, since every line end of it may be parsed
_FREE_BYTES_AFTER_FEW_ERRORS = 2048  # once a longer cut had no more bytes in error than that
_RECOVERIES_PER_PARSE = 64  # a text that needs more is taken to have an ERROR node
_RECOVERIES_PER_COMPLETION = 2048
_FREE_READS = 2**18  # bytes, in all the parses of one completion
_READS_PER_BYTE = 4

# tree-sitter's own costs, from its error_costs.h.
_COST_PER_MISSING_TOKEN = 110
_COST_PER_SKIPPED_NODE = 100
_COST_PER_SKIPPED_LINE = 30  # and a byte costs 1

# With a margin, since a tree shows the costs and the counts only roughly.
_COST_TO_DROP = 2 * 1800
_FEWEST_NODES = 64


class TooMuchWork(Exception):
    pass


class Parse(NamedTuple):
    is_valid: bool  # it has no ERROR node; a MISSING one is allowed
    is_hopeless: bool = False  # it has an ERROR node that no more text can fix
    clean_root: "Node | None" = None  # the tree, if it has neither


class PrefixParses:
    """Parses the starts of Python `code`, in which the completion begins at byte `start`."""

    def __init__(self, code: bytes, start: int) -> None:
        self._code = code
        self._counted_from = start + _FREE_BYTES
        self._reads = 0
        self._recoveries = 0

    def up_to(self, end: int) -> Parse:
        """Parses the code up to byte `end`. Raises TooMuchWork once the completion's budget is spent."""
        if end <= self._counted_from:
            return _uncounted_parse(self._code[:end])
        allowed_reads = _FREE_READS + _READS_PER_BYTE * end - self._reads
        feed = _CountedFeed(self._code[:end], self._counted_from, allowed_reads)
        parse = _parse(feed, feed.on_log)
        self._reads += feed.reads
        self._recoveries += feed.recoveries
        if feed.reads > allowed_reads or self._recoveries > _RECOVERIES_PER_COMPLETION:
            raise TooMuchWork
        if feed.is_spent:
            return Parse(is_valid=False)
        return parse


class ProgramParses:
    """Parses one program, with ever shorter starts of a completion in it from byte `start`."""

    def __init__(self, language: "Language", start: int) -> None:
        self._language = language
        self._start = start
        self._given_up_at: float = math.inf
        self._had_few_errors = False

    def tree(self, code: bytes, length: int) -> "Node | None":
        """Returns the tree, or None if the parse takes too much work. `length` is the completion's, in bytes."""
        root = self._parse(code, length)
        self._had_few_errors = root is not None and _bytes_in_error(root) <= _FREE_BYTES_IN_A_PROGRAM
        return root

    def _parse(self, code: bytes, length: int) -> "Node | None":
        import tree_sitter

        if length <= (_FREE_BYTES_AFTER_FEW_ERRORS if self._had_few_errors else _FREE_BYTES_IN_A_PROGRAM):
            return tree_sitter.Parser(self._language).parse(code).root_node
        if self._start + length >= self._given_up_at:  # this parse would go the same way
            return None
        feed = _CountedFeed(code, self._start, _FREE_READS + _READS_PER_BYTE * len(code))
        tree = tree_sitter.Parser(self._language, logger=feed.on_log).parse(feed.read)
        if feed.is_spent:
            self._given_up_at = feed.given_until
            return None
        return tree.root_node


class _Feed:
    """Gives the parser its text, and notes how much of it was parsed without a look at the end.

    That much is parsed alike in any longer text. An unclosed string sends the lexer to the end, and then back.
    """

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._last_chunk = len(text) - _CHUNK
        self._has_reached_end = False
        self.unaffected_until = len(text)

    def read(self, offset: int, _point: "Point") -> bytes:
        if offset >= self._last_chunk:
            self._has_reached_end = True
        if self._has_reached_end:
            self.unaffected_until = min(self.unaffected_until, offset)
        return self._chunk_at(offset)

    def _chunk_at(self, offset: int) -> bytes:
        return self._text[offset : max(offset + _CHUNK, self._last_chunk)]


class _CountedFeed(_Feed):
    """A feed that ends the text early once the parser has had its share of work."""

    def __init__(self, text: bytes, counted_from: int, allowed_reads: int) -> None:
        super().__init__(text)
        self._counted_from = counted_from
        self._allowed_reads = allowed_reads
        self._is_counting = False
        self.recoveries = 0
        self.reads = counted_from
        self.is_spent = False
        self.given_until = 0

    def on_log(self, _kind: "LogType", message: str) -> None:
        if self._is_counting and message.startswith("resume"):  # every reading has failed, so recovery begins
            self.recoveries += 1

    def _chunk_at(self, offset: int) -> bytes:
        if offset >= self._counted_from:
            self._is_counting = True
            self.reads += _CHUNK
            self.is_spent = self.reads > self._allowed_reads or self.recoveries > _RECOVERIES_PER_PARSE
        if self.is_spent:
            return b""
        self.given_until = max(self.given_until, offset + _CHUNK)
        return self._text[offset : offset + _CHUNK]


@functools.lru_cache(maxsize=8)  # a task's samples come together, and often begin alike
def _uncounted_parse(text: bytes) -> Parse:
    return _parse(_Feed(text))


def _parse(feed: _Feed, logger: "Callable[[LogType, str], None] | None" = None) -> Parse:
    language = _python_grammar()
    import tree_sitter

    root = tree_sitter.Parser(language, logger=logger).parse(feed.read).root_node
    if not _has_error_node(root):
        return Parse(is_valid=True, clean_root=None if root.has_error else root)
    return Parse(is_valid=False, is_hopeless=_has_lasting_error(root, feed.unaffected_until))


@functools.cache
def _python_grammar() -> "Language":
    import tree_sitter
    import tree_sitter_python

    return tree_sitter.Language(tree_sitter_python.language())


def _has_error_node(root: "Node") -> bool:
    return next(_error_nodes(root), None) is not None


def _bytes_in_error(root: "Node") -> int:
    return sum(node.end_byte - node.start_byte for node in _error_nodes(root))


def _has_lasting_error(root: "Node", stop: int) -> bool:
    """Returns whether every reading that was left at byte `stop` had an ERROR node.

    At an error, tree-sitter may follow two readings for a while: one with an ERROR node, and one with a MISSING token,
    which the rule allows. Later text can make the second win, even many lines on. But it drops a reading in two cases:

    - it recovers from a further error only when no healthy reading is left, and then goes on from one;
    - it drops the costlier one once the difference in cost, times the nodes since the error, passes 1,800.
    """
    # One without children is only a character that the lexer did not know, within another.
    recoveries = list(itertools.islice((node for node in _error_nodes(root) if node.child_count), 2))
    if len(recoveries) == 2 and _has_nodes(root, recoveries[1].end_byte, stop, 1):
        return True
    difference = _cost_difference(recoveries[0]) if recoveries else 0
    if not difference:
        return False
    return _has_nodes(root, recoveries[0].end_byte, stop, max(_FEWEST_NODES, _COST_TO_DROP // difference))


def _cost_difference(error: "Node") -> int:
    """Returns the difference in cost between this ERROR node and one MISSING token."""
    lines = error.end_point[0] - error.start_point[0]
    cost = (
        _COST_PER_SKIPPED_NODE * error.child_count + _COST_PER_SKIPPED_LINE * lines + error.end_byte - error.start_byte
    )
    return abs(cost - _COST_PER_MISSING_TOKEN)


def _error_nodes(root: "Node") -> Iterator["Node"]:
    """Yields the ERROR nodes in the order of their ends."""
    stack = [(root, False)] if root.has_error else []
    while stack:
        node, is_opened = stack.pop()
        if not is_opened:
            stack.append((node, True))
            stack += [(child, False) for child in reversed(node.children) if child.has_error or child.is_error]
        elif node.is_error:
            yield node


def _has_nodes(root: "Node", start: int, stop: int, count: int) -> bool:
    """Returns whether `count` nodes lie between two bytes.

    Comments do not count: an error at the very end comes before them.
    """
    stack = [root]
    while stack and count > 0:
        node = stack.pop()
        if node.end_byte <= start or node.start_byte >= stop:
            continue
        if node.start_byte < start or node.end_byte > stop:
            stack += node.children
        elif not node.is_extra:
            count -= node.descendant_count
    return count <= 0
