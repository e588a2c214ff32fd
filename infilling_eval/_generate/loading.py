"""Loading a transformers model and its tokenizer, from a folder or the Hub."""

import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from fim._base.errors import FimError, missing_extra

_VOCABULARY_FILES = ("tokenizer.json", "vocab.*", "*.model*", "*.tiktoken", "tekken.json")
_FEWEST_TOKENS = 16  # without its files, transformers makes a tokenizer of a few special tokens


def load_model(
    name: str,
    *,
    revision: str | None = None,
    dtype: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
) -> Any:
    """In evaluation mode. Without a `dtype`, it is float32 on the CPU, and elsewhere the checkpoint's own."""
    auto_class = _transformers().AutoModelForCausalLM
    import torch

    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    dtype = dtype or ("float32" if device == "cpu" else "auto")
    model, found = _from_pretrained(
        auto_class, name, revision, trust_remote_code, dtype=dtype, output_loading_info=True
    )
    _require_all_weights(name, sorted(found["missing_keys"]), sorted(found["unexpected_keys"]))
    try:
        model.to(device).eval()
    except (RuntimeError, AssertionError) as error:
        raise FimError(f"The model cannot go on device {device!r} ({str(error)[:200]}). Check --device.") from None
    return model


def _require_all_weights(name: str, missing: list[str], unused: list[str]) -> None:
    """transformers draws a weight at random where the checkpoint lacks it."""
    if not missing:
        return
    remedy = "Save the whole model with save_pretrained."
    if unused:
        remedy = (
            f"It has others, such as {unused[0]}. If it was saved from torch.compile or another wrapper, save the "
            "model within that, or rename the keys."
        )
    raise FimError(f"{name} lacks {len(missing)} weights, such as {missing[0]}, which would be random. {remedy}")


def load_config(name: str, revision: str | None, trust_remote_code: bool) -> Any:
    """None where there is none to be had, as in an adapter's folder. Loading the model reports any fault."""
    try:
        return _from_pretrained(_transformers().AutoConfig, name, revision, trust_remote_code)
    except FimError:
        return None


def load_tokenizer(name: str, *, revision: str | None = None, trust_remote_code: bool = False) -> Any:
    auto_class = _transformers().AutoTokenizer
    missing = FimError(
        f"The tokenizer is missing: {name} has no tokenizer files. "
        "Give the folder or the Hub name of the model's tokenizer with --tokenizer."
    )
    if Path(name).is_dir() and not any(any(Path(name).glob(pattern)) for pattern in _VOCABULARY_FILES):
        raise missing
    advice = "If it has no tokenizer, give one with --tokenizer. "
    tokenizer = _from_pretrained(auto_class, name, revision, trust_remote_code, advice)
    if len(tokenizer.get_vocab().keys() - tokenizer.get_added_vocab().keys()) < _FEWEST_TOKENS:
        raise missing
    return tokenizer


def _transformers() -> ModuleType:
    try:
        import transformers
    except ImportError:
        raise missing_extra("The transformers backend", "transformers") from None
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    module: ModuleType = transformers
    return module


def _from_pretrained(
    auto_class: Any, name: str, revision: str | None, trust_remote_code: bool, advice: str = "", **options: Any
) -> Any:
    if revision and Path(name).is_dir():  # transformers would ignore it
        raise FimError(f"--revision {revision} would have no effect, since {name} is a folder. Leave it out.")
    try:
        return auto_class.from_pretrained(name, revision=revision, trust_remote_code=trust_remote_code, **options)
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error) and not trust_remote_code:
            raise FimError(
                f"{name} needs code of its own to be run. Read that code, and if you trust it add --trust-remote-code."
            ) from None
        what = "the name, --revision" if revision else "the name"
        raise FimError(
            f"transformers cannot load {name} ({str(error)[:300]}). {advice}Check {what} and the network."
        ) from None
