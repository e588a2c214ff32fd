"""Which files of a repository a file imports. Each language has a module, and `links.py` has their table."""
