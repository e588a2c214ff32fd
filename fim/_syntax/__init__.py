"""Syntactic middles, from tree-sitter. Imports nothing else of ours."""
