"""`fim.Packer` and the classes of `fim.torch`. Only `dataset.py` and `collator.py` import PyTorch.

A `PackedDataset` asks `sharding.py` for a worker's chunks, each of which `stream.py` packs.
"""
