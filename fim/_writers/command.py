"""Which command wrote a folder. It loads no library, so that `--help` stays quick."""

from typing import Any


def makes_pairs(run: dict[str, Any]) -> bool:
    """`run` is a manifest, or a summary with its settings."""
    return bool(run["settings"].get("command") == "pairs")
