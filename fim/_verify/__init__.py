"""Reading a finished output folder: checking it, and showing it."""
