"""The transform on token ids. `examples.py` builds one example, and `packer.py` fills rows with them."""
