"""Loading a tokenizer from a name, a path or an object, and matching it with a preset."""

import contextlib
import json
import os
import re
import unicodedata
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, MissingTokens, short_repr, suggestion
from fim._base.validation import normalize_name
from fim._core.families import PRESETS, TOKENIZERS
from fim._core.presets import Formatter, Preset
from fim._tokenizers import sentencepiece_model
from fim._tokenizers.huggingface import HfVocabulary, TokenizerJson
from fim._tokenizers.sentencepiece_model import AddedToken
from fim._tokenizers.vocabulary import ByteVocabulary, Vocabulary

_JSON = "tokenizer.json"
_MODEL = "tokenizer.model"
_CONFIG = "tokenizer_config.json"
_ADDED = "added_tokens.json"

DEFAULT_PRESET = PRESETS["openai"]

# Missing tokens are appended in this order, so it decides their ids.
_ROLES = ("prefix", "middle", "suffix", "end", "middle_end", "bos", "repo", "file")


def load_vocabulary(source: Any) -> Vocabulary:
    if isinstance(source, TokenizerJson):
        return HfVocabulary(source, "given")
    if isinstance(source, os.PathLike):
        return _from_path(Path(source))
    if isinstance(source, str):
        return _from_name(source)
    if hasattr(source, "encode_ordinary") and hasattr(source, "_mergeable_ranks"):
        from fim._tokenizers.tiktoken_encodings import TiktokenVocabulary

        return TiktokenVocabulary(source, source)
    backend = getattr(source, "backend_tokenizer", source)
    if hasattr(backend, "to_str"):
        content = TokenizerJson(backend.to_str(), _token_text(getattr(source, "pad_token", None)))
        vocabulary = HfVocabulary(content, getattr(source, "name_or_path", "") or "given")
        _warn_of_other_ids(vocabulary, _model_of(source))
        return vocabulary
    raise FimError(
        f"tokenizer is of type {type(source).__name__}; give a name, a path, a tiktoken encoding, or a "
        "Hugging Face tokenizer that is backed by the `tokenizers` library."
    )


def tokenizer_for(preset: Preset) -> str:
    """Returns the Hub model whose tokenizer a preset takes where none is named."""
    if preset.name not in TOKENIZERS:
        raise FimError(
            f"Preset {preset.name!r} has no tokenizer of its own, and another model's token ids would be wrong. "
            "Give the model's with --tokenizer (tokenizer= in Python)."
        )
    return TOKENIZERS[preset.name]


def needs_added_sentinels(preset: Preset) -> bool:
    """Returns whether the preset's own tokenizer lacks its sentinels, as GPT-2's does."""
    return preset.name == DEFAULT_PRESET.name


def preset_for(vocabulary: Vocabulary) -> Preset | None:
    """Returns the preset of the vocabulary's own family, or None if no preset fits it.

    Families share sentinels: Qwen's vocabulary has those of openai, qwen and olmo. Their other tokens tell them
    apart. Where they do not, this refuses.
    """
    fitting = _fitting_presets(vocabulary)
    if not fitting:
        return None
    candidates = [preset for preset in fitting if TOKENIZERS.get(preset.name) == vocabulary.name]
    if not candidates:
        candidates = _with_most_tokens(vocabulary, fitting)
    if len(candidates) != 1:
        raise FimError(
            f"Tokenizer {vocabulary.name} fits several presets: {', '.join(preset.name for preset in fitting)}. "
            "Give the model's own with --preset (preset= in Python)."
        )
    return candidates[0]


def bind(vocabulary: Vocabulary, preset: Preset, add: bool) -> dict[str, int]:
    """Returns the id of each of the preset's tokens by role, after appending the missing ones if `add`.

    A header's markers go by their text.
    """
    tokens = {role: getattr(preset, role) for role in _ROLES if getattr(preset, role)}
    missing = [token for token in dict.fromkeys(tokens.values()) if vocabulary.find(token) is None]
    if add:
        vocabulary.append(missing)
    else:
        required = Formatter(preset).required
        require_tokens(vocabulary, preset, [token for token in missing if token in required])

    ids = {}
    for role, token in tokens.items():
        number = vocabulary.find(token)
        if number is not None:
            ids[role] = number
    ids |= {marker: vocabulary.named[marker] for marker in preset.header if marker in vocabulary.named}
    pads = [vocabulary.named[token] for token in (vocabulary.pad, preset.pad) if token in vocabulary.named]
    ids["pad"] = pads[0] if pads else ids["end"]

    # Another family's sentinel is no more a part of a document than this one's.
    controls = {token for family in (preset, *PRESETS.values()) for token in family.stop_tokens}
    controls.add(vocabulary.pad or preset.end)
    vocabulary.reserve(set(tokens.values()) | (controls & vocabulary.named.keys()))
    return ids


def require_tokens(vocabulary: Vocabulary, preset: Preset, tokens: list[str]) -> None:
    missing = [token for token in tokens if vocabulary.find(token) is None]
    if not missing:
        return
    sentences = [
        f"Tokenizer {vocabulary.name} has no single token for {', '.join(missing)}, which preset {preset.name!r} needs."
    ]
    for token in missing:
        for other in vocabulary.named:
            if _skeleton(other) == _skeleton(token):
                sentences.append(f"It has the look-alike {other!a} where the preset has {token!a}.")
    fitting = [family.name for family in _fitting_presets(vocabulary)]
    sentences.append(f"Presets that fit it: {', '.join(fitting)}." if fitting else "No built-in preset fits it.")
    raise MissingTokens(" ".join(sentences))


def _from_name(name: str) -> Vocabulary:
    if normalize_name(name) == "bytes":
        return ByteVocabulary()
    if os.path.exists(name):
        return _from_path(Path(name))
    if "/" not in name:
        import tiktoken

        from fim._tokenizers.tiktoken_encodings import TiktokenVocabulary

        known = {normalize_name(encoding): encoding for encoding in tiktoken.list_encoding_names()}
        if normalize_name(name) in known:
            return TiktokenVocabulary.by_name(known[normalize_name(name)])
        # tiktoken's "gpt2" is left out, since names such as gpt2-large are Hub models.
        hint = suggestion(name, ["bytes", *(encoding for encoding in known.values() if "_" in encoding)])
        if hint:
            raise FimError(f"Unknown tokenizer {name!r}.{hint} A Hub model is written as owner/name.")
    if name.lower().endswith((".json", ".model")) or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise FimError(f"The tokenizer {short_repr(name, 200)} does not exist. Check the path.")
    return _from_hub(name)


def _from_path(path: Path, name: str | None = None) -> Vocabulary:
    file = _file_in(path) if path.is_dir() else path
    config = _read_json_object(file.with_name(_CONFIG))
    pad = _token_text(config.get("pad_token"))
    try:
        content = file.read_bytes()
        text = None if sentencepiece_model.is_model(content) else content.decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise _unreadable(file, getattr(error, "strerror", "not UTF-8")) from None
    if text is None:
        text = sentencepiece_model.to_tokenizer_json(content, file, _added_tokens(file, config))
        return HfVocabulary(TokenizerJson(text, pad), name or str(path))
    if file.suffix == ".model" and not text.lstrip().startswith("{"):
        raise _unreadable(file, f"it opens {short_repr(text, 45)}")
    vocabulary = HfVocabulary(TokenizerJson(text, pad), name or str(path))
    _warn_of_other_ids(vocabulary, _model_in(file.parent))
    if vocabulary.warning and (name or path.is_dir()):  # which of the two files is meant is not known
        raise FimError(f"{vocabulary.warning} For a model that was tuned on the other ids, use --tokenizer {file}.")
    return vocabulary


def _unreadable(file: Path, reason: str) -> FimError:
    return FimError(
        f"Cannot read {file} as a {_JSON} or a SentencePiece model ({reason}). "
        f"Give the model's {_JSON}, its SentencePiece {_MODEL}, or a folder that holds one."
    )


def _file_in(folder: Path) -> Path:
    if (folder / _JSON).exists():
        return folder / _JSON
    return _model_in(folder) or folder / _JSON


def _model_in(folder: Path) -> Path | None:
    """Returns the folder's SentencePiece model, if it has one. Mistral's folders put a version after the name."""
    if (folder / _MODEL).is_file():
        return folder / _MODEL
    versions = list(folder.glob(f"{_MODEL}.v*"))
    return versions[0] if len(versions) == 1 else None


def _model_of(tokenizer: Any) -> Path | None:
    """The model file that a transformers tokenizer names, or the one in the folder that it came from."""
    arguments = getattr(tokenizer, "init_kwargs", {})
    for file in (getattr(tokenizer, "vocab_file", None), arguments.get("vocab_file")):
        if isinstance(file, str | os.PathLike) and ".model" in Path(file).suffixes and os.path.isfile(file):
            return Path(file)
    folder = getattr(tokenizer, "name_or_path", "")
    return _model_in(Path(folder)) if os.path.isdir(folder) else None


def _warn_of_other_ids(vocabulary: HfVocabulary, model: Path | None) -> None:
    """Sets the vocabulary's warning if its ids differ from those of the SentencePiece model.

    They may still be wanted, since a model may have been tuned on them.
    """
    difference = model and sentencepiece_model.difference_from(vocabulary.to_json(), model)
    if difference:
        vocabulary.warning = (
            f"Tokenizer {vocabulary.name} gives other ids than its SentencePiece model: {difference}. transformers' "
            f"conversion can do that. For the ids that the model was trained on, use --tokenizer {model} "
            "(that path as the tokenizer, in Python)."
        )


def _read_json_object(file: Path) -> dict[str, Any]:
    """A JSON object from a file that need not be there."""
    with contextlib.suppress(OSError, ValueError):
        table = json.loads(file.read_bytes())
        if isinstance(table, dict):
            return table
    return {}


def _added_tokens(model: Path, config: dict[str, Any]) -> dict[int, AddedToken]:
    """Returns the added tokens by id, from the three files in which transformers has kept them."""
    try:
        added = {
            int(number): AddedToken(token, False)
            for token, number in _read_json_object(model.with_name(_ADDED)).items()
        }
        listed = [token | {"id": number} for number, token in config.get("added_tokens_decoder", {}).items()]
        for token in listed + _read_json_object(model.with_name(_JSON)).get("added_tokens", []):
            added[int(token["id"])] = AddedToken(str(token["content"]), bool(token.get("special")))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise FimError(
            f"The added tokens in {_ADDED}, {_CONFIG} or {_JSON} beside {model} cannot be read ({error!r}). "
            "Copy or download those files again."
        ) from None
    return added


def _from_hub(name: str) -> Vocabulary:
    """Loads a Hub model's tokenizer.

    A cached copy is used without asking the Hub, so reruns see the same ids and need no network.
    """
    try:
        path = _fetch_tokenizer(name)
        _fetch_beside(name, path, _CONFIG)
        if path.name == _MODEL:
            _fetch_beside(name, path, _ADDED)
    except Exception as error:  # the client passes on its HTTP library's errors, which vary by release
        raise FimError(
            f"The tokenizer {name!r} is not a local path, and neither its {_JSON} nor its {_MODEL} could be fetched "
            f"from the Hugging Face Hub ({type(error).__name__}). Check the name and the network; a gated model needs "
            f"`hf auth login`. Or give --tokenizer (tokenizer= in Python) a local {_JSON}, or the built-in 'bytes'."
        ) from None
    if path.name == _JSON and re.search(rb'"byte_fallback":\s*true', path.read_bytes()):
        with contextlib.suppress(Exception):  # it is wanted only for comparison
            _fetch_beside(name, path, _MODEL)
    return _from_path(path, name)


def _fetch_tokenizer(name: str) -> Path:
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, _JSON)  # a path, None, or a mark that the Hub has no such file
    if isinstance(cached, str):
        return Path(cached)
    cached_model = try_to_load_from_cache(name, _MODEL)
    if cached is not None and isinstance(cached_model, str):
        return Path(cached_model)
    try:
        return Path(hf_hub_download(name, _JSON))
    except errors.LocalEntryNotFoundError:  # the Hub is out of reach, so it may well have one
        raise
    except errors.EntryNotFoundError:
        return Path(hf_hub_download(name, _MODEL))


def _fetch_beside(name: str, path: Path, filename: str) -> None:
    """Puts a file of the same revision in the folder of `path`, if the model has one."""
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    if try_to_load_from_cache(name, filename) is None:
        with contextlib.suppress(errors.EntryNotFoundError):
            hf_hub_download(name, filename, revision=path.parent.name)


def _token_text(token: Any) -> str | None:
    """Returns a token's text. transformers gives it as a string, as an object that prints as one, or as a table."""
    if isinstance(token, dict):
        token = token.get("content")
    return str(token) if token else None


def _fitting_presets(vocabulary: Vocabulary) -> list[Preset]:
    """Returns the built-in presets whose sentinels and EOS token the vocabulary has."""
    return [preset for preset in PRESETS.values() if set(Formatter(preset).required) <= _found(vocabulary, preset)]


def _with_most_tokens(vocabulary: Vocabulary, fitting: list[Preset]) -> list[Preset]:
    """Returns the presets that account for all that the vocabulary has of any candidate's tokens.

    Among several, one that lacks none of its tokens wins.
    """
    candidates = [preset for preset in fitting if _repository_tokens(preset) <= _found(vocabulary, preset)] or fitting
    found = {token for preset in candidates for token in _found(vocabulary, preset)}
    best = [preset for preset in candidates if found <= set(preset.stop_tokens)]
    return [preset for preset in best if found == set(preset.stop_tokens)] or best


def _found(vocabulary: Vocabulary, preset: Preset) -> set[str]:
    return {token for token in preset.stop_tokens if vocabulary.find(token) is not None}


def _repository_tokens(preset: Preset) -> set[str]:
    tokens = [preset.repo] if preset.file_may_be_text else [preset.repo, preset.file]
    return {token for token in tokens if token}


def _skeleton(token: str) -> str:
    """Returns a token's letters and digits, by which look-alikes are found."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", token)).lower()
