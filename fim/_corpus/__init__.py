"""Corpus runs: inputs, the plan, units of work and the output folder."""
