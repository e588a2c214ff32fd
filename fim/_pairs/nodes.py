"""Choosing a syntax node near a place."""

import bisect

from fim._core.cutters.base import Cut
from fim._core.draws import below
from fim._syntax.spans import parse
from fim._syntax.trees import TooDeep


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
