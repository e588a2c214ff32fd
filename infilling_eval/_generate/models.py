"""The model that the user gave: loading it and its tokenizer, hashing its weights, and using it in eval mode."""

import contextlib
import hashlib
import json
import os
import random
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

from fim._base.errors import FimError, missing_extra, short_repr
from fim._base.files import checksum, read_model_json
from fim._base.parallel import in_threads
from fim._base.terminal import start_stage
from infilling_eval._generate.config import LoadingOptions

_VOCABULARY_FILES = ("tokenizer.json", "vocab.*", "*.model*", "*.tiktoken", "tekken.json")
_FEWEST_TOKENS = 16  # without its files, transformers makes a tokenizer of a few special tokens

# transformers loads the first that there is.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_THREADS = 4

_WRAPPED_AS = ("_orig_mod", "module")  # by torch.compile, and by DistributedDataParallel and its like


class ModelSource:
    """A model's name, a loaded model, or a function. It is hashed and loaded at most once, for all of a run.

    Attributes:
        name: As it is recorded.
        loaded: The model or the function, where that was given in place of a name.
        given_tokenizer: The `tokenizer` option: a name, a loaded tokenizer, or None.
    """

    def __init__(self, model: Any, options: LoadingOptions) -> None:
        tokenizer = options.tokenizer
        self.given_tokenizer = (os.fspath(tokenizer) or None) if isinstance(tokenizer, str | os.PathLike) else tokenizer
        self.loaded: Any = None
        self.is_function = callable(model) and not hasattr(model, "named_parameters")
        if isinstance(model, str | os.PathLike):
            self.name = str(os.fspath(model))
        elif self.is_function:
            self.loaded = model
            self.name = getattr(model, "__name__", type(model).__name__)
        elif callable(model):
            self.loaded = _unwrapped(model)
            self.name = _name_of_loaded(self.loaded, tokenizer)
        else:
            raise FimError(
                f"--model is {short_repr(model)}; give a name or a path, a loaded transformers model, or a function "
                "from a list of prompts to a list of texts."
            )
        self._options = options
        self._model = self.loaded
        self._tokenizer: Any = None
        self._hashed_files: dict[Path, int] | None = None  # with their modification times

    @property
    def tuned_preset(self) -> Path | None:
        """The preset in the model's folder, if `fim tune` wrote that."""
        folder = Path(self.name)
        is_tuned = self.loaded is None and os.path.isfile(folder / "tuning.json")
        return folder / "preset.toml" if is_tuned and os.path.isfile(folder / "preset.toml") else None

    @property
    def learned_format_by_tuning(self) -> bool:
        """Whether `fim tune` taught the model its FIM format, so that it knows only the shapes of the pairs."""
        return bool(self.tuned_preset and read_model_json(Path(self.name, "tuning.json")).get("has_new_format"))

    def load_model(self) -> Any:
        """Returns the transformers model, which is the one that `digests` describes."""
        if self._model is None:
            model = _load_model(self.name, self._options)
            if self._hashed_files is not None and self._hashed_files != self._files_now():
                raise FimError(f"The files of {self.name} changed after the run hashed them. Run the command again.")
            self._model = model
        return self._model

    def load_tokenizer(self) -> Any:
        """Returns the transformers tokenizer: the one that was given or named, else the model's own."""
        if not isinstance(self.given_tokenizer, str | None):
            return self.given_tokenizer
        if self._tokenizer is None:
            name = self.given_tokenizer or self.name
            revision = self._options.revision if name == self.name else None  # it is the model's
            self._tokenizer = _load_tokenizer(name, revision, self._options.trust_remote_code)
        return self._tokenizer

    def load_config(self) -> Any:
        """Returns the model's config without loading its weights, or None where it has none, as an adapter may not."""
        if self._model is not None:
            return self._model.config
        options = self._options
        try:
            return _from_pretrained(_transformers().AutoConfig, self.name, options.revision, options.trust_remote_code)
        except FimError:  # loading the model reports any fault
            return None

    @cached_property
    def digests(self) -> dict[str, str]:
        """Hashes of the content, so that a copy of a folder, or a Hub commit of only the card, is the same model."""
        if self.loaded is not None:
            return {"loaded weights' hash": _loaded_weights_digest(self.loaded)}
        weights, configs = _checkpoint_files(self.name, self._options.revision)
        self._hashed_files = _modification_times([*weights, *configs])
        if not weights:
            return {}
        return {
            "weights' hash": _digest(_checksums(weights)),
            "configuration's hash": _digest([_without_version(path) for path in configs]),
        }

    def _files_now(self) -> dict[Path, int]:
        weights, configs = _checkpoint_files(self.name, self._options.revision)
        return _modification_times([*weights, *configs])


@contextlib.contextmanager
def eval_mode(model: Any, generation_config: Any = None) -> Iterator[None]:
    """Puts a model in eval mode without gradients, and afterwards restores it and every random state.

    So a model can be used in the middle of its training. A `generation_config` stands in for the model's own.
    """
    import numpy as np
    import torch

    modes = {module: module.training for module in model.modules()}
    configs = {module: module.generation_config for module in modes if "generation_config" in vars(module)}
    gpus = {parameter.device.index for parameter in model.parameters() if parameter.is_cuda}
    python_state = random.getstate()
    numpy_state = np.random.get_state()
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
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def context_length(model_config: Any) -> int:
    return getattr(model_config, "max_position_embeddings", None) or sys.maxsize


def _unwrapped(model: Any) -> Any:
    """Returns the module that generates. A PEFT model does so itself, with its adapters."""
    while inner := [child for name, child in model.named_children() if name in _WRAPPED_AS]:
        model = inner[0]
    if not hasattr(model, "generate"):
        raise FimError(f"A {type(model).__name__} cannot generate text. Give a transformers causal language model.")
    return model


def _name_of_loaded(model: Any, tokenizer: Any) -> str:
    name = getattr(model, "name_or_path", "")
    if not name and tokenizer is None:
        raise FimError("The model does not say where it came from, so its tokenizer is unknown. Give `tokenizer`.")
    return str(name or type(model).__name__)


def _load_model(name: str, options: LoadingOptions) -> Any:
    auto_class = _transformers().AutoModelForCausalLM
    import torch

    device = options.device or ("cuda" if torch.cuda.is_available() else "cpu")
    dtype = options.dtype or ("float32" if device == "cpu" else "auto")
    model, found = _from_pretrained(
        auto_class, name, options.revision, options.trust_remote_code, dtype=dtype, output_loading_info=True
    )
    _require_all_weights(name, sorted(found["missing_keys"]), sorted(found["unexpected_keys"]))
    try:
        model.to(device).eval()
    except (RuntimeError, AssertionError) as error:
        raise FimError(f"The model cannot go on device {device!r} ({str(error)[:200]}). Check --device.") from None
    return model


def _require_all_weights(name: str, missing: list[str], unused: list[str]) -> None:
    """Refuses a checkpoint that lacks weights, which transformers would draw at random."""
    if not missing:
        return
    remedy = "Save the whole model with save_pretrained."
    if unused:
        remedy = (
            f"It has others, such as {unused[0]}. If it was saved from torch.compile or another wrapper, save the "
            "model within that, or rename the keys."
        )
    raise FimError(f"{name} lacks {len(missing)} weights, such as {missing[0]}, which would be random. {remedy}")


def _load_tokenizer(name: str, revision: str | None, trust_remote_code: bool) -> Any:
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


def _checkpoint_files(model: str, revision: str | None) -> tuple[list[Path], list[Path]]:
    """Returns the weight files and the config files that transformers loads, with an adapter's base model."""
    weights = _weights(model, revision, _WEIGHTS)
    configs = [_find(model, revision, "config.json"), _find(model, revision, "generation_config.json")]
    adapter = _find(model, revision, "adapter_config.json")
    if adapter:
        if not weights:
            base = str(read_model_json(adapter).get("base_model_name_or_path"))
            weights = _weights(base, None, _WEIGHTS)
            configs.append(_find(base, None, "config.json"))
        weights += _weights(model, revision, _ADAPTER_WEIGHTS)
        configs.append(adapter)
    return weights, [path for path in configs if path]


def _weights(model: str, revision: str | None, names: tuple[str, ...]) -> list[Path]:
    for name in names:
        path = _find(model, revision, name)
        if path and name.endswith(".index.json"):
            shards = read_model_json(path).get("weight_map")
            files = sorted(set(shards.values())) if isinstance(shards, dict) else []
            found = [_find(model, revision, shard) for shard in files]
            return [shard for shard in found if shard]
        if path:
            return [path]
    return []


def _find(model: str, revision: str | None, name: str) -> Path | None:
    """Returns a file of the model, fetched if need be, or None. Loading the model reports one that is needed."""
    from transformers.utils import cached_file

    try:
        path = cached_file(model, name, revision=revision)
    except (OSError, ValueError):
        return None
    return Path(path) if path else None


def _modification_times(paths: list[Path]) -> dict[Path, int]:
    return {path.resolve(): path.stat().st_mtime_ns for path in paths}


def _checksums(paths: list[Path]) -> list[str]:
    advance = start_stage("hashing weights", len(paths))
    checksums = {}
    for path, digest in in_threads(lambda path, _thread: (path, checksum(path)), paths, _THREADS):
        checksums[path] = digest
        advance()
    return [checksums[path] for path in paths]


def _without_version(path: Path) -> dict[str, object]:
    return {name: value for name, value in read_model_json(path).items() if name != "transformers_version"}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _loaded_weights_digest(model: Any) -> str:
    import torch

    digest = hashlib.sha256()
    for parameter in model.parameters():
        if not parameter.is_meta:  # an offloaded one holds nothing
            digest.update(parameter.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest()
