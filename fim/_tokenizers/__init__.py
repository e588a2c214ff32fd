"""Tokenizers. `loading.py` finds a `Vocabulary`, and `tokenizer.py` encodes with it."""
