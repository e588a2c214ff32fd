"""Fine-tuning pairs: examples that are shaped like an editor's requests."""
