"""Languages, syntax spans and imports, from tree-sitter. Imports nothing else of ours."""
