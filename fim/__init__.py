"""Fill-in-the-middle training data.

>>> import fim
>>> "".join(fim.Transform("starcoder", rate=1.0).split("return a + b")[:3])
'return a + b'
"""

import importlib
from typing import TYPE_CHECKING

from fim._base.errors import FimError
from fim._core.families import PRESETS
from fim._core.preset import Preset
from fim._core.repository import Repository
from fim._core.splitter import Split
from fim._core.transform import Transform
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
    "Transform",
    "inspect_output",
    "make_pairs",
    "transform_corpus",
    "verify",
]

# These load other libraries, so they wait until first used.
_LAZY = {
    "Decontaminator": "fim._inputs.problem_search",
    "Encoder": "fim._packing.encoder",
    "Packer": "fim._packing.packer",
    "inspect_output": "fim._audit.inspect",
    "make_pairs": "fim._corpus.make_pairs",
    "transform_corpus": "fim._corpus.transform_corpus",
    "verify": "fim._audit.verify",
}

if TYPE_CHECKING:
    from fim._audit.inspect import inspect_output
    from fim._audit.verify import verify
    from fim._corpus.make_pairs import make_pairs
    from fim._corpus.transform_corpus import transform_corpus
    from fim._inputs.problem_search import Decontaminator
    from fim._packing.encoder import Encoder
    from fim._packing.packer import Packer
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'fim' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
