"""Reading and writing files as people have them; shared with the scorer."""
