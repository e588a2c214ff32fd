"""The classes of `fim.torch`. Only this package imports PyTorch."""
