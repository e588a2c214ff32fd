"""The `fim-eval` command."""
