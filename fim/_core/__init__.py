"""Text in, text out. Imports only the standard library."""
