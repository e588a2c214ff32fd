"""The parts of scripts/train.py. docs/packing.md has the method and the results."""
