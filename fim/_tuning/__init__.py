"""`fim tune`. Start reading at `tune` in run.py. Only training.py imports torch as it loads."""
