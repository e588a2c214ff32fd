"""The names that pairs are stored under."""

import pyarrow as pa

from fim._core.presets import Preset

PROMPT = "prompt"
UNUSED = "unused"  # the list of files that gave no pair
LLAMA_SERVER_NAMES = {"repo": "myproject", "path": "filename"}  # which its /infill gives every repository and file

_TEXTS = ("completion", "prefix", "middle", "suffix")
_ORIGIN = ("repo", "path", "language", "kind")
_FILES = pa.list_(pa.struct([("path", pa.string()), ("text", pa.string())]))


def has_llama_servers_layout(preset: Preset) -> bool:
    """Returns whether the preset lays a repository out as /infill does, which is Qwen's way."""
    return bool(preset.repo and preset.file) and preset.repo_newline and preset.path == "outside"


def other_columns(has_ids: bool) -> pa.Schema:
    """Returns the columns that follow the prompt."""
    fields = [*((name, pa.string()) for name in _TEXTS), ("files", _FILES), *((name, pa.string()) for name in _ORIGIN)]
    if has_ids:
        fields += [("input_ids", pa.list_(pa.int32())), ("completion_mask", pa.list_(pa.int8()))]
    return pa.schema(fields)
