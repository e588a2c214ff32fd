"""The kinds of middle. Each is given the lines that it may take, and its text starts in the first."""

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
_MOST_EMPTY_LINES = 2
_WORD_OR_MARK = re.compile(r"\w+|\S")

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`[^`\n]*`"""
_BRACKET_OR_LITERAL = re.compile(rf"[()\[\]{{}}]|{_STRING}|(?<!\S)(?:#|//).*")
_BRACKET_OR_PYTHON_LITERAL = re.compile(rf"[()\[\]{{}}]|{_STRING}|#.*")
# What an editor has put right of the cursor. With over 8 characters there, llama.vim does not ask by itself.
_CLOSED_BY_THE_EDITOR = re.compile(r"""[)\]}"'`;:,{ ]{1,8}""")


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


def _token(lines: Lines, allowed: range, draws: Draws) -> Cut | None:
    """Returns the rest of a line from between two tokens, which a model with no FIM training learns soonest."""
    starts = lines.token_starts(allowed.start)
    return Cut(starts[below(draws.first, len(starts))], lines.end(allowed.start)) if starts else None


def _line(lines: Lines, allowed: range, draws: Draws) -> Cut | None:
    line = allowed.start
    return Cut(lines.starts[line], lines.starts[line + 1]) if lines.is_closed(line) else None


def _block(lines: Lines, allowed: range, draws: Draws) -> Cut | None:
    last = _last_line_of_a_block(lines, allowed, draws)
    return None if last is None else Cut(lines.starts[allowed.start], lines.starts[last + 1])


def _multiline(lines: Lines, allowed: range, draws: Draws) -> Cut | None:
    """Returns a block as an editor asks for it: without the last newline, which the cursor's line already has.

    It starts at the end of the line before, on a blank line, or at a word of its first line, each as often.
    """
    first = allowed.start
    last = _last_line_of_a_block(lines, allowed, draws)
    starts = [_end_of_the_text_above(lines, first), lines.starts[first], _start_of_a_word(lines, first, draws.node)]
    start = starts[below(draws.shape, len(starts))]
    return None if start is None or last is None else Cut(start, lines.end(last))


def _newline(lines: Lines, allowed: range, draws: Draws) -> Cut | None:
    """Returns the next line, for a cursor at the end of a finished one."""
    start = _end_of_the_text_above(lines, allowed.start)
    return None if start is None else Cut(start, lines.end(allowed.start))


def _brackets(lines: Lines, allowed: range, draws: Draws) -> Cut | None:
    """Returns what is left to write within brackets or quotes that end a line. Half start at the opening one."""
    content = lines.content(allowed.start)
    pairs, _is_balanced = _pairs_in(content, lines.language)
    insides = [each for each in pairs if each.start < each.stop and _CLOSED_BY_THE_EDITOR.fullmatch(content, each.stop)]
    if not insides:
        return None
    start, stop = insides[below(draws.first, len(insides))]
    words = [match.start() for match in _WORD_OR_MARK.finditer(content, start, stop)]
    words = [word for word in words if not any(start < inner.start <= word <= inner.stop for inner in pairs)]
    if words and happens(draws.shape, 0.5):
        start = words[below(draws.second, len(words))]
    return Cut(lines.starts[allowed.start] + start, lines.starts[allowed.start] + stop)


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
    "newline": _newline,
    "multiline": _multiline,
    "brackets": _brackets,
    "token": _token,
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


def _last_line_of_a_block(lines: Lines, allowed: range, draws: Draws) -> int | None:
    """Draws the last of several lines, which close the brackets they open. None is indented less than the first."""
    first = allowed.start
    last_lines = []
    for line in allowed[1:]:
        if not lines.content(line).strip():
            continue
        if lines.indent(line) < lines.indent(first) or not lines.is_closed(line):
            break
        _pairs, is_balanced = _pairs_in(lines.text[lines.starts[first] : lines.end(line)], lines.language)
        if is_balanced:
            last_lines.append(line)
    if not last_lines:
        return None
    return last_lines[below(min(draws.first, draws.second), len(last_lines))]  # the shorter of two draws


def _pairs_in(code: str, language: str | None) -> tuple[list[Cut], bool]:
    """Returns the inside of each pair of brackets or quotes, and whether every bracket is one of a pair."""
    insides = []
    opened: list[int] = []
    is_balanced = True
    for match in (_BRACKET_OR_PYTHON_LITERAL if language == "python" else _BRACKET_OR_LITERAL).finditer(code):
        mark = code[match.start()]
        if mark in _CLOSERS:
            opened.append(match.start())
        elif opened and mark == _CLOSERS[code[opened[-1]]]:
            insides.append(Cut(opened.pop() + 1, match.start()))
        elif mark in _CLOSERS.values():
            is_balanced = False
        elif mark in "\"'`":
            insides.append(Cut(match.start() + 1, match.end() - 1))
    return insides, is_balanced and not opened


def _end_of_the_text_above(lines: Lines, line: int) -> int | None:
    """Returns where the line before this one ends, or the one before an empty line or two."""
    for above in reversed(range(max(line - _MOST_EMPTY_LINES - 1, lines.top), line)):
        if lines.content(above):
            return lines.end(above) if lines.content(above).strip() else None
    return None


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
