"""The ways to choose a middle, one file each."""

from fim._core.cutters import characters, lines, syntax, tokens

# By kind of span. A mix is drawn in this order, so add new kinds at the end.
CUTTERS = {
    "char": characters.CUTTER,
    "line": lines.CUTTER,
    "token": tokens.CUTTER,
    "syntax": syntax.CUTTER,
}
