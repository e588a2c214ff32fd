"""Judges, which run a completion against its tests and return a verdict. Start at judge.py and registry.py."""
