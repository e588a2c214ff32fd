"""The base model's own files, and writing them again beside the tuned weights.

They are copied and then edited, since transformers would save them in the form of its own release, and lose some.
"""

import hashlib
import shutil
from pathlib import Path

from fim._base.errors import FimError, MissingTokens
from fim._base.files import checksum, read_model_json, write_json
from fim._core.families import PRESETS
from fim._core.presets import Formatter
from fim._packing.examples import ExampleBuilder
from fim._tuning.pairs import Pairs

_SETTINGS = (
    *("config.json", "generation_config.json", "chat_template.*", "additional_chat_templates/*", "LICENSE*"),
    *("tokenizer*", "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt"),
)
_WEIGHTS_AND_CONFIG = ("model*.safetensors", "pytorch_model*.bin", "config.json")
_TRIAL_TEXT = "def café(x):\n    return x['a_b'] + 1234  # \u4e2d\n\n\t\tend"
_ADDED_TOKEN = {"lstrip": False, "normalized": False, "rstrip": False, "single_word": False, "special": True}


class BaseModel:
    """Making it proves that the pairs have this model's token ids."""

    def __init__(self, name: str, pairs: Pairs) -> None:
        self.name = name
        self._pairs = pairs
        self._folder = _folder_of(name)
        self._config = read_model_json(self._folder / "config.json")
        if not self._config or "quantization_config" in self._config:
            raise FimError(
                f"{name} has no config.json, or is quantized. Give the whole model, as transformers saves it."
            )
        self._builder = self._matching_builder()
        self._refuse_longer_pairs()

    @property
    def dtype(self) -> str:
        return str(self._config.get("dtype") or self._config.get("torch_dtype") or "float32")

    @property
    def vocab_size(self) -> int:
        """The rows that the pairs need. The model may have more."""
        return self._pairs.builder.tokenizer.size

    def identity(self) -> str:
        """Returns what changes when the model does: a Hub model's commit, or a hash of a folder's weights."""
        if self._folder != Path(self.name):
            return self._folder.name
        files = sorted(file for pattern in _WEIGHTS_AND_CONFIG for file in self._folder.glob(pattern))
        return hashlib.sha256("".join(map(checksum, files)).encode()).hexdigest()

    @property
    def knows_format(self) -> bool:
        """Whether the vocabulary came with the pairs' sentinels, and they are some family's own."""
        sentinels = set(Formatter(self._pairs.preset).sentinels.values())
        is_a_familys = any(sentinels <= set(preset.stop_tokens) for preset in PRESETS.values())
        return is_a_familys and sentinels.isdisjoint(self._builder.vocabulary.appended)

    def new_token_ids(self) -> list[int]:
        """Returns the tokens whose embeddings are to be trained: none for a model that has the format already."""
        if self.knows_format:
            return [self._builder.vocabulary.named[token] for token in self._builder.vocabulary.appended]
        special = self._pairs.builder.special
        roles = ("prefix", "suffix", "middle", "middle_end", "end", "repo", "file")
        return sorted({special[role] for role in roles if role in special})

    def write_settings(self, folder: Path, vocab_size: int) -> None:
        """Writes the base's files into the folder, with any new sentinels and with the pairs' stop token."""
        (folder / "generation_config.json").unlink(missing_ok=True)
        for file in (file for pattern in _SETTINGS for file in self._folder.glob(pattern) if file.is_file()):
            target = folder / file.relative_to(self._folder)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(file, target)
        if vocab_size != self._config.get("vocab_size", vocab_size):
            write_json(folder / "config.json", self._config | {"vocab_size": vocab_size})
        self._add_stop_token(folder / "generation_config.json")
        if self._builder.vocabulary.appended:
            self._add_sentinels(folder)

    def _add_stop_token(self, path: Path) -> None:
        token_ids = {name: self._config.get(name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
        config = read_model_json(path) or token_ids
        own = config.get("eos_token_id")
        stops = own if isinstance(own, list) else [own] if own is not None else []
        special = self._pairs.builder.special
        end = special.get("middle_end", special["end"])
        if end not in stops or not path.exists():
            config.pop("_from_model_config", None)  # with it, transformers may take config.json's token instead
            write_json(path, config | {"eos_token_id": list(dict.fromkeys([end, *stops]))})

    def _add_sentinels(self, folder: Path) -> None:
        vocabulary = self._builder.vocabulary
        ids = {token: vocabulary.named[token] for token in vocabulary.appended}
        config = read_model_json(folder / "tokenizer_config.json")
        if (folder / "tokenizer.json").exists():
            (folder / "tokenizer.json").write_text(vocabulary.to_json(), encoding="utf-8")
        if "added_tokens_decoder" in config or not (folder / "tokenizer.json").exists():
            added = {str(number): {"content": token, **_ADDED_TOKEN} for token, number in ids.items()}
            config["added_tokens_decoder"] = config.get("added_tokens_decoder", {}) | added
            write_json(folder / "tokenizer_config.json", config)

    def _matching_builder(self) -> ExampleBuilder:
        """Returns the model's own tokenizer with the pairs' sentinels, and refuses one that gives other ids."""
        theirs = self._pairs.builder
        another_tokenizer = FimError(
            f"The pairs in {self._pairs.path} were made with another tokenizer than that of {self.name}. Run "
            f"`fim pairs` again with --tokenizer {self.name}."
        )
        try:
            own = ExampleBuilder(theirs.transform, self._folder, theirs.adds_sentinels)
        except MissingTokens:
            raise another_tokenizer from None
        sentinels = {role: number for role, number in theirs.special.items() if role != "pad"}
        if (
            own.vocabulary.pieces() != theirs.vocabulary.pieces()
            or not sentinels.items() <= own.special.items()
            or own.tokenizer.encode(_TRIAL_TEXT).tolist() != theirs.tokenizer.encode(_TRIAL_TEXT).tolist()
        ):
            raise another_tokenizer
        return own

    def _refuse_longer_pairs(self) -> None:
        holds = self._config.get("max_position_embeddings") or self._config.get("n_positions")
        if holds and holds < self._pairs.max_tokens:
            raise FimError(
                f"The pairs have up to {self._pairs.max_tokens:,} tokens, and {self.name} holds {holds:,}. Run "
                f"`fim pairs` again with --max-tokens {holds}."
            )


def _folder_of(name: str) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, allow_patterns=list(_SETTINGS)))
    except Exception as error:  # the client passes on its HTTP library's errors, which vary by release
        raise FimError(
            f"The model {name!r} is no folder, and could not be fetched from the Hugging Face Hub "
            f"({type(error).__name__}). Check the name and the network; a gated model needs `hf auth login`."
        ) from None
