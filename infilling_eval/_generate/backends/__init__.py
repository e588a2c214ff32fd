"""One file for each way to reach a model. Each has one line in ../registry.py."""
