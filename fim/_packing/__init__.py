"""Examples as ids, and the ways to make rows of them."""
