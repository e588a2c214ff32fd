"""The kinds of middle. Each is given the lines that it may take, and starts in the first."""

import bisect
import re
import unicodedata
from collections.abc import Callable

from fim._core.draws import Draws, below, happens
from fim._core.spans import Cut
from fim._pairs.lines import Lines
from fim._syntax.spans import parse
from fim._syntax.trees import TooDeep

_MOST_LINES = 8
_MOST_CHAR_LINES = 3
_WORD_OR_MARK = re.compile(r"\w+|\S")


def cut_middle(kind: str, lines: Lines, first: int, most_tokens: int, draws: Draws) -> Cut | None:
    """Returns a middle of this kind that starts in line `first`, or None if there is none."""
    stop = first + 1
    furthest = min(lines.furthest_after(first, most_tokens), first + _MOST_LINES)
    while stop < furthest and stop not in lines.barred:
        stop += 1
    cut = KINDS[kind](lines, range(first, stop), draws)
    if cut is None or not all(_is_between_characters(lines.text, offset) for offset in cut):
        return None
    is_blank = not lines.text[cut.start : cut.stop].strip()
    return None if is_blank and kind != "empty" else cut


def _cursor(lines: Lines, allowed: range, draws: Draws) -> Cut:
    """Returns the rest of a line. Half start at a word or a mark, and half at any character, as after a keystroke."""
    line = allowed.start
    if happens(draws.shape, 0.5):
        return Cut(_start_of_a_word(lines, line, draws.first), lines.end(line))
    return Cut(_any_place(lines, line, draws.first), lines.end(line))


def _line(lines: Lines, allowed: range, draws: Draws) -> Cut | None:
    line = allowed.start
    return Cut(lines.starts[line], lines.starts[line + 1]) if lines.is_closed(line) else None


def _block(lines: Lines, allowed: range, draws: Draws) -> Cut | None:
    """Returns several lines, ending before one that is indented less than the first, as editors end a completion."""
    first = allowed.start
    last_lines = []
    for line in allowed[1:]:
        if not lines.content(line).strip():
            continue
        if lines.indent(line) < lines.indent(first) or not lines.is_closed(line):
            break
        last_lines.append(line)
    if not last_lines:
        return None
    last = last_lines[below(min(draws.first, draws.second), len(last_lines))]  # the shorter of two draws
    return Cut(lines.starts[first], lines.starts[last + 1])


def _syntax(lines: Lines, allowed: range, draws: Draws) -> Cut | None:
    assert lines.language
    place = _start_of_a_word(lines, allowed.start, draws.first)
    bounds = Cut(lines.starts[allowed.start], lines.starts[allowed.stop])
    return node_around(lines.text, lines.language, place, bounds, draws.node)


def _characters(lines: Lines, allowed: range, draws: Draws) -> Cut:
    line = allowed.start
    start = lines.starts[line] + below(draws.first, len(lines.content(line)))
    furthest = lines.starts[allowed[:_MOST_CHAR_LINES].stop]
    return Cut(start, start + 1 + below(draws.second, furthest - start))


def _empty(lines: Lines, allowed: range, draws: Draws) -> Cut:
    """Returns an empty middle: half at the end of a finished line, a quarter at its start, and a quarter within it."""
    line = allowed.start
    places = [lines.end(line), lines.end(line), lines.starts[line], _start_of_a_word(lines, line, draws.first)]
    place = places[below(draws.shape, len(places))]
    return Cut(place, place)


# A mix is drawn in this order, so add new kinds at the end.
KINDS: dict[str, Callable[[Lines, range, Draws], Cut | None]] = {
    "cursor": _cursor,
    "line": _line,
    "block": _block,
    "syntax": _syntax,
    "char": _characters,
    "empty": _empty,
}


def node_around(text: str, language: str, place: int, allowed: Cut, word: int) -> Cut | None:
    """One of the nodes that hold the character at `place`, each as likely as the others.

    A comment is none, and nor is a lone name or number, which a middle of another kind covers.
    """
    parsed = parse(text, 0, language)
    if parsed is None:
        return None
    tree, offsets = parsed.tree, parsed.offsets
    first, last = map(offsets.to_byte, allowed)
    try:
        nodes = tree.choices_at(offsets.to_byte(place))
    except TooDeep:
        return None
    # Each node lies within the one before it, so those that are allowed come last.
    outermost = bisect.bisect_left(nodes, True, key=lambda node: first <= node.start_byte and node.end_byte <= last)
    ranges = dict.fromkeys(
        node.byte_range for node in nodes[outermost:] if node.child_count > 1 and "comment" not in node.type
    )
    choices = [bounds for bounds in ranges if all(map(tree.may_cut_at, bounds))]
    if not choices:
        return None
    return Cut(*map(offsets.to_char, choices[below(word, len(choices))]))


def _start_of_a_word(lines: Lines, line: int, word: int) -> int:
    starts = [match.start() for match in _WORD_OR_MARK.finditer(lines.content(line))]
    return lines.starts[line] + starts[below(word, len(starts))]


def _any_place(lines: Lines, line: int, word: int) -> int:
    """Draws an offset in a line after its indentation, which an editor has put there already."""
    indent = lines.indent(line)
    return lines.starts[line] + indent + below(word, len(lines.content(line)) - indent)


def _is_between_characters(text: str, offset: int) -> bool:
    """Returns whether a cursor can stand here, which it cannot between a letter and its accent."""
    if not 0 < offset < len(text):
        return True
    return not unicodedata.category(text[offset]).startswith("M")
