"""Finding a vocabulary from a name, a path or an object."""

import contextlib
import json
import os
import re
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, brief, suggestion
from fim._base.values import fold
from fim._vocab.huggingface import HfVocabulary, TokenizerJson
from fim._vocab.vocabulary import ByteVocabulary, Vocabulary

DEFAULT_TOKENIZER = "openai-community/gpt2"


def load_vocabulary(source: Any) -> Vocabulary:
    if isinstance(source, TokenizerJson):
        return HfVocabulary(source, "given")
    if isinstance(source, os.PathLike):
        return _from_path(Path(source))
    if isinstance(source, str):
        return _from_name(source)
    if hasattr(source, "encode_ordinary") and hasattr(source, "_mergeable_ranks"):
        from fim._vocab.tiktoken_encodings import TiktokenVocabulary

        return TiktokenVocabulary(source, source)
    backend = getattr(source, "backend_tokenizer", source)
    if hasattr(backend, "to_str"):
        content = TokenizerJson(backend.to_str(), _spelling(getattr(source, "pad_token", None)))
        return HfVocabulary(content, getattr(source, "name_or_path", "") or "given")
    raise FimError(
        f"tokenizer is of type {type(source).__name__}; give a name, a path, a tiktoken encoding, or a "
        "Hugging Face tokenizer that is backed by the `tokenizers` library."
    )


def _from_name(name: str) -> Vocabulary:
    if fold(name) == "bytes":
        return ByteVocabulary()
    if os.path.exists(name):
        return _from_path(Path(name))
    if "/" not in name:
        import tiktoken

        from fim._vocab.tiktoken_encodings import TiktokenVocabulary

        known = {fold(encoding): encoding for encoding in tiktoken.list_encoding_names()}
        if fold(name) in known:
            return TiktokenVocabulary.by_name(known[fold(name)])
        # tiktoken's "gpt2" is left out, since names such as gpt2-large are Hub models.
        hint = suggestion(name, ["bytes", *(encoding for encoding in known.values() if "_" in encoding)])
        if hint:
            raise FimError(f"Unknown tokenizer {name!r}.{hint} A Hub model is written as owner/name.")
    if name.lower().endswith(".json") or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise FimError(f"The tokenizer {brief(name, 200)} does not exist. Check the path.")
    return _from_hub(name)


def _from_path(path: Path, name: str | None = None) -> Vocabulary:
    file = path / "tokenizer.json" if path.is_dir() else path
    try:
        text = file.read_bytes().decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise FimError(
            f"Cannot read {file} as a tokenizer.json ({getattr(error, 'strerror', 'not UTF-8')}). "
            "transformers' save_pretrained writes one, also from a SentencePiece model."
        ) from None
    pad = None
    with contextlib.suppress(OSError, ValueError, AttributeError):
        config = json.loads(file.with_name("tokenizer_config.json").read_bytes())
        pad = _spelling(config.get("pad_token"))
    return HfVocabulary(TokenizerJson(text, pad), name or str(path))


def _from_hub(name: str) -> Vocabulary:
    """A cached copy is used without asking the Hub, so reruns see the same ids and need no network."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    try:
        path = try_to_load_from_cache(name, "tokenizer.json")
        if not isinstance(path, str):
            path = hf_hub_download(name, "tokenizer.json")
        if try_to_load_from_cache(name, "tokenizer_config.json") is None:
            with contextlib.suppress(errors.EntryNotFoundError):
                hf_hub_download(name, "tokenizer_config.json", revision=Path(path).parent.name)
    except Exception as error:  # the client passes on its HTTP library's errors, which vary by release
        raise FimError(
            f"The tokenizer {name!r} is not a local path, and its tokenizer.json could not be fetched from "
            f"the Hugging Face Hub ({type(error).__name__}). Check the name and the network, or use a local "
            "tokenizer.json or the built-in tokenizer 'bytes' (--tokenizer bytes)."
        ) from None
    return _from_path(Path(path), name)


def _spelling(token: Any) -> str | None:
    """transformers gives a token as a string, as an object that prints as one, or as a table."""
    if isinstance(token, dict):
        token = token.get("content")
    return str(token) if token else None
