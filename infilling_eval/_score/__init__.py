"""Scoring samples. Start at `score` in evaluate.py, which is the whole path of a sample."""
