"""Helpers that both packages share: errors, validation, file I/O, parallel work and printing.

Nothing here knows of the transform, and importing the package loads no heavy library.
"""
