"""Stored results: reading them, comparing them, and the HTML page."""
