"""A stored pickle of an `Encoder` over a Hugging Face tokenizer may name this class."""

from fim._vocab.huggingface import TokenizerJson as TokenizerJson
