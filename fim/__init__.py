"""Fill-in-the-middle training data.

>>> import fim
>>> "".join(fim.Transform("starcoder", rate=1.0).split("return a + b")[:3])
'return a + b'
"""

import importlib
import os
from typing import TYPE_CHECKING

from fim._base.errors import FimError
from fim._core.families import PRESETS
from fim._core.presets import Preset
from fim._core.repositories import Repository
from fim._core.transform import Split, Transform
from fim._version import __version__ as __version__

__all__ = [
    "PRESETS",
    "Decontaminator",
    "Encoder",
    "FimError",
    "Packer",
    "Preset",
    "Repository",
    "Split",
    "Task",
    "TaskOptions",
    "TaskSet",
    "Transform",
    "cut_tasks",
    "inspect_output",
    "make_pairs",
    "mix",
    "preset_for",
    "transform_corpus",
    "tune",
    "verify",
]

# These load other libraries, so they wait until first used.
_LAZY = {
    "Decontaminator": "fim._filters.decontamination",
    "Encoder": "fim._packing.encoder",
    "Packer": "fim._loaders.stream",
    "Task": "fim._tasks.cutting",
    "TaskOptions": "fim._tasks.options",
    "TaskSet": "fim._tasks.cutting",
    "cut_tasks": "fim._tasks.cutting",
    "inspect_output": "fim._verify.inspect",
    "make_pairs": "fim._pipeline.api",
    "mix": "fim._mixing.run",
    "transform_corpus": "fim._pipeline.api",
    "tune": "fim._tuning.run",
    "verify": "fim._verify.verify",
}

if TYPE_CHECKING:
    from fim._filters.decontamination import Decontaminator
    from fim._loaders.stream import Packer
    from fim._mixing.run import mix
    from fim._packing.encoder import Encoder
    from fim._pipeline.api import make_pairs, transform_corpus
    from fim._tasks.cutting import Task, TaskSet, cut_tasks
    from fim._tasks.options import TaskOptions
    from fim._tuning.run import tune
    from fim._verify.inspect import inspect_output
    from fim._verify.verify import verify
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'fim' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})


def preset_for(tokenizer: str | os.PathLike[str]) -> Preset | None:
    """Return the built-in preset of a tokenizer's model family, or None if its vocabulary has no preset's sentinels.

    Args:
        tokenizer: The name of a tiktoken encoding or a Hub model, or a tokenizer.json or its folder.

    Raises:
        FimError: The tokenizer cannot be loaded, or several presets fit it equally well.
    """
    from fim._tokenizers import loading

    return loading.preset_for(loading.load_vocabulary(tokenizer))
