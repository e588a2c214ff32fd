"""Building and finding the benchmarks. Each has one file here, and one line in registry.py."""
