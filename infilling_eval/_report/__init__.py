"""Stored results: reading them, comparing them, and writing a page or a table. Start at report.py."""
