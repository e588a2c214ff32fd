"""Benchmark problems: reading their files, choosing the texts that identify them, and finding those in documents."""
