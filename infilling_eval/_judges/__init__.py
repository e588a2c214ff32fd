"""From a problem and a completion to a verdict. Each language has one file here, and one line in registry.py."""
