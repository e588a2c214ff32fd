"""Running one program at a time, confined. Standard library only: the server imports this package on its own."""
