"""Tokenizers, the encoder and the packer."""
