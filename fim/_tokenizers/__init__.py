"""Tokenizers: ordinary text to ids and back, and the fast engine."""
