"""Middles that are a node of the syntax tree, or a run of sibling nodes."""

from fim._core.cutters.base import Cut, Cutter, NoCut, Stretch
from fim._core.draws import Draws, happens
from fim._syntax.languages import grammar_versions


def cut(stretch: Stretch, draws: Draws) -> Cut | NoCut:
    from fim._syntax.spans import parse
    from fim._syntax.trees import TooDeep

    if not stretch.language:
        return NoCut("no_language")
    parsed = parse(stretch.text, stretch.code_start, stretch.language)
    if not parsed:
        return NoCut("no_parse")
    try:
        span = parsed.cut(stretch.start, stretch.stop, single=happens(draws.shape, 0.5), seed=draws.node)
    except TooDeep:
        return NoCut("too_deep")
    if span:
        return Cut(*span)
    return NoCut("no_parse" if parsed.has_error else "no_fit")


# Without some character spans, models fail at random-span infilling.
CUTTER = Cutter(cut, mix_when_alone={"syntax": 0.9, "char": 0.1}, versions=grammar_versions, needs_room=True)
