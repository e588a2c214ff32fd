"""Runs units on an executor. Knows nothing of FIM."""
