"""The transform on text. Start at `transform.py`. Importing it loads no tokenizer and no parser."""
