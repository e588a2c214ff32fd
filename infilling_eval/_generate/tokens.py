"""A tokenizer's token ids for prompts and for plain texts, and a search of its vocabulary by prefix."""

import bisect
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, AnyStr, Generic

import fim
from fim._base.errors import FimError, MissingTokens
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT, Pieces, format_for
from infilling_eval._generate.config import GenerationConfig


class Tokens:
    """Encodes a run's prompts. `tokenizer` is anything that `fim.Encoder` takes."""

    def __init__(self, config: GenerationConfig, tokenizer: Any) -> None:
        self._order = config.order
        if config.order == LEFT_TO_RIGHT:
            self._encoder = _left_to_right_encoder(config.preset, tokenizer)
            self.vocab_size = self._encoder.special_ids["middle"]  # the first of the tokens that it appended
        else:
            # A server that builds the prompt has its own sentinels, which are only counted here.
            self._encoder = _encoder(config.preset, tokenizer, adds_sentinels=config.send_suffix)
            self.vocab_size = self._encoder.vocab_size
        self.stop_ids = tuple(token_id for token_id in self._encoder.stop_ids if token_id < self.vocab_size)
        self.decode = self._encoder.decode
        self._controls = frozenset(self._encoder.special_ids.values())

    @cached_property
    def pieces(self) -> list[bytes]:
        """Each token's bytes, by id. A control token has none. `decode` would lose a part of a character."""
        return self._encoder._builder.vocabulary.pieces()[: self.vocab_size]  # noqa: SLF001

    def prompt(self, pieces: Pieces) -> list[int]:
        order = None if self._order == LEFT_TO_RIGHT else self._order
        ids: list[int] = self._encoder.prompt(pieces.prefix, pieces.suffix, order, **pieces.repository).tolist()
        if self._order == LEFT_TO_RIGHT:
            return [token_id for token_id in ids if token_id < self.vocab_size]
        return ids

    def of(self, text: str) -> list[int]:
        """Returns a text's token ids, with no BOS and no implicit space, so that they decode to the text."""
        return [token_id for token_id in self._encoder.prompt("", text).tolist() if token_id not in self._controls]

    def of_if_kept(self, text: str) -> list[int]:
        """Returns a text's token ids, or none if the tokenizer would alter the text."""
        try:
            return self.of(text)
        except FimError:
            return []


class PrefixIndex(Generic[AnyStr]):
    """Finds token ids by their text or bytes. `pieces` has those by token id; an empty one is never found."""

    def __init__(self, pieces: Sequence[AnyStr]) -> None:
        self._ids = sorted((token_id for token_id, piece in enumerate(pieces) if piece), key=pieces.__getitem__)
        self._sorted: list[AnyStr] = [pieces[token_id] for token_id in self._ids]
        self.longest = max(map(len, pieces), default=0)

    def equal_to(self, text: AnyStr) -> list[int]:
        return self._ids[bisect.bisect_left(self._sorted, text) : bisect.bisect_right(self._sorted, text)]

    def starting_with(self, text: AnyStr) -> list[int]:
        first = bisect.bisect_left(self._sorted, text)
        stop = bisect.bisect_right(self._sorted, text, first, key=lambda piece: piece[: len(text)])
        return self._ids[first:stop]

    def can_grow(self, text: AnyStr) -> bool:
        """Returns whether some longer token starts with `text`."""
        after = bisect.bisect_right(self._sorted, text)
        return after < len(self._sorted) and self._sorted[after].startswith(text)


def _encoder(preset: fim.Preset, tokenizer: Any, *, adds_sentinels: bool) -> "fim.Encoder":
    try:
        return fim.Encoder(fim.Transform(preset), tokenizer, add_sentinels=adds_sentinels)
    except MissingTokens as error:  # a trained model cannot take new tokens
        raise FimError(
            f"{error.diagnosis} Give the model's own format with --preset, or --order prefix if it has none."
        ) from None


def _left_to_right_encoder(preset: fim.Preset, tokenizer: Any) -> "fim.Encoder":
    encoder = _encoder(format_for(preset, None), tokenizer, adds_sentinels=True)  # this also fetches and checks it
    bos = _added_bos(tokenizer)
    return _encoder(format_for(preset, bos), tokenizer, adds_sentinels=True) if bos else encoder


def _added_bos(tokenizer: Any) -> str | None:
    """Returns the token that the tokenizer puts before a text, or None. Many name a BOS that they do not add.

    `tokenizer` is transformers', or a name or path that `fim.Encoder` has loaded, and so fetched.
    """
    if isinstance(tokenizer, str):
        return _bos_in_files(tokenizer)
    encoded = tokenizer("a", return_special_tokens_mask=True)
    first: str = tokenizer.convert_ids_to_tokens(encoded["input_ids"][0])
    return first if encoded["special_tokens_mask"][0] else None


def _bos_in_files(name: str) -> str | None:
    import tokenizers

    file = _vocabulary_file(name)
    if file is None:  # tiktoken's, or bytes
        return None
    is_sentencepiece = file.suffix != ".json"
    config = _read_json(file.with_name("tokenizer_config.json"))
    if config.get("add_bos_token", is_sentencepiece):
        token = config.get("bos_token") or "<s>"
        return str(token["content"] if isinstance(token, dict) else token)
    if is_sentencepiece:
        return None
    encoded = tokenizers.Tokenizer.from_str(file.read_text(encoding="utf-8-sig")).encode("a")
    return str(encoded.tokens[0]) if encoded.special_tokens_mask[0] else None


def _vocabulary_file(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    path = Path(name)
    if path.is_file():
        return path
    if path.is_dir():
        return next(file for pattern in ("tokenizer.json", "tokenizer.model*") for file in sorted(path.glob(pattern)))
    cached = (try_to_load_from_cache(name, file) for file in ("tokenizer.json", "tokenizer.model"))
    return next((Path(file) for file in cached if isinstance(file, str)), None)


def _read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
