"""Generating samples from a model. Start at `generate` in run.py.

config.py declares the options, and plan.py checks them against the tasks and the model. prompts.py turns a problem
into a prompt, a backend completes it, stopping.py finds where the middle ends, and store.py appends the sample.
"""
