"""The output folder: its shards, receipts, lists, tokenizer, manifest and card."""
