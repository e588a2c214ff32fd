"""`fim-eval build`: writing a benchmark, or cutting a new one."""
