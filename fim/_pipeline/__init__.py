"""Corpus runs, which join the inputs, the row makers and the outputs."""
