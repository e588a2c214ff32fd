"""`fim mix`: the rows of packed folders, by weight and in a shuffled order. Start reading at `mix`, in run.py."""
