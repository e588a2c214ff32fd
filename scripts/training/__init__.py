"""The parts of scripts/train.py. docs/training.md has the method and the results."""
