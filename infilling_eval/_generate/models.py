"""Loading a transformers model and its tokenizer, from a folder or the Hub."""

import contextlib
import hashlib
import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from fim._base.errors import FimError, missing_extra
from fim._base.files import checksum
from fim._base.parallel import in_threads
from fim._base.terminal import start_stage

# --- Loading a transformers model and its tokenizer, from a folder or the Hub.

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


# --- Hashes of the files that transformers loads a model from, in a folder or on the Hub.

# transformers loads the first that there is.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_THREADS = 4


def checkpoint_digests(model: str, revision: str | None = None) -> dict[str, str]:
    """By content, so that a copy of a folder, or a Hub commit that changes only the card, is the same model."""
    weights = _weights(model, revision, _WEIGHTS)
    configuration = [_find(model, revision, "config.json"), _find(model, revision, "generation_config.json")]
    adapter = _find(model, revision, "adapter_config.json")
    if adapter:
        if not weights:
            base = str(_read_json(adapter).get("base_model_name_or_path"))
            weights = _weights(base, None, _WEIGHTS)
            configuration.append(_find(base, None, "config.json"))
        weights += _weights(model, revision, _ADAPTER_WEIGHTS)
        configuration.append(adapter)
    if not weights:
        return {}
    advance = start_stage("hashing weights", len(weights))
    checksums = {}
    for path, digest in in_threads(lambda path, _thread: (path, checksum(path)), weights, _THREADS):
        checksums[path] = digest
        advance()
    return {
        "weights' hash": _digest([checksums[path] for path in weights]),
        "configuration's hash": _digest([_without_version(path) for path in configuration if path]),
    }


def _weights(model: str, revision: str | None, names: tuple[str, ...]) -> list[Path]:
    for name in names:
        path = _find(model, revision, name)
        if path and name.endswith(".index.json"):
            shards = _read_json(path).get("weight_map")
            files = sorted(set(shards.values())) if isinstance(shards, dict) else []
            found = [_find(model, revision, shard) for shard in files]
            return [shard for shard in found if shard]
        if path:
            return [path]
    return []


def _find(model: str, revision: str | None, name: str) -> Path | None:
    """A file of the model, fetched if need be. Loading the model is what reports one that should be there."""
    from transformers.utils import cached_file

    try:
        path = cached_file(model, name, revision=revision)
    except (OSError, ValueError):
        return None
    return Path(path) if path else None


def _without_version(path: Path) -> dict[str, object]:
    return {name: value for name, value in _read_json(path).items() if name != "transformers_version"}


def _read_json(path: Path) -> dict[str, object]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise FimError(f"{path} is not a JSON object. Save or download the model again.") from None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


# --- Using a model that the caller has loaded, perhaps in the middle of training it, and leaving no trace.

_WRAPPED_AS = ("_orig_mod", "module")  # by torch.compile, and by DistributedDataParallel and its like


def unwrapped(model: Any) -> Any:
    """The module that generates. A PEFT model does so itself, with its adapters."""
    while inner := [child for name, child in model.named_children() if name in _WRAPPED_AS]:
        model = inner[0]
    if not hasattr(model, "generate"):
        raise FimError(f"A {type(model).__name__} cannot generate text. Give a transformers causal language model.")
    return model


@contextlib.contextmanager
def borrowed(model: Any, generation_config: Any = None) -> Iterator[None]:
    """Within it the model is in evaluation mode, and has `generation_config` in place of its own, if that is given."""
    import torch

    modes = {module: module.training for module in model.modules()}
    configs = {module: module.generation_config for module in modes if "generation_config" in vars(module)}
    gpus = {parameter.device.index for parameter in model.parameters() if parameter.is_cuda}
    try:
        for module in modes:
            module.training = False  # some modules' own `eval` merges adapters into the weights
        for module, own in configs.items():
            module.generation_config = generation_config or own
        with torch.random.fork_rng(devices=sorted(gpus), device_type="cuda"), torch.no_grad():
            yield
    finally:
        for module, mode in modes.items():
            module.training = mode
        for module, own in configs.items():
            module.generation_config = own


def weights_digest(model: Any) -> str:
    import torch

    digest = hashlib.sha256()
    for parameter in model.parameters():
        if not parameter.is_meta:  # an offloaded one holds nothing
            digest.update(parameter.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


# --- Using a model in the middle of its training, and leaving no trace.


@contextlib.contextmanager
def eval_mode(model: Any) -> Iterator[None]:
    """`borrowed` keeps the model's mode and torch's random state. Python's and NumPy's are kept here as well."""
    import numpy as np

    python_state = random.getstate()
    numpy_state = np.random.get_state()
    try:
        with borrowed(model):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
