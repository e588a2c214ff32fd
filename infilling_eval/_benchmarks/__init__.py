"""The benchmarks: their data, records, prompts and metrics.

Each benchmark is one file, such as devbench.py, and one line in catalog.py. benchmark.py has the types that such a file
fills in, and registry.py loads a benchmark by name.
"""
