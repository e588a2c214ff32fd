"""The transform on text. Start at `transform.py`. Importing it loads only the standard library."""
