"""Copies HumanEval's data file and its licence from the `human-eval` distribution into our package.

Only a build needs that distribution. Users do not get it, because it has a command that runs samples unconfined.
"""

import hashlib
import importlib.metadata
import shutil
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_FOLDER = "fim/_base/humaneval_data"
# Read as text, since importing `fim` needs dependencies that a build does not have.
_MODULE_WITH_HASH = "fim/_base/humaneval.py"


class CopyHumanEval(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        installed = {file.name: Path(file.locate()) for file in importlib.metadata.files("human-eval")}
        data = installed["HumanEval.jsonl.gz"]
        found = hashlib.sha256(data.read_bytes()).hexdigest()
        if f'SHA256 = "{found}"' not in Path(self.root, _MODULE_WITH_HASH).read_text(encoding="utf-8"):
            raise ValueError(
                f"{data} has SHA-256 {found}, not that of OpenAI's HumanEval in {_MODULE_WITH_HASH}. "
                "Build with the release of human-eval that pyproject.toml names."
            )
        for source in (data, installed["LICENSE"]):
            if version == "editable":  # such an install imports from the source tree
                Path(self.root, _FOLDER).mkdir(exist_ok=True)
                shutil.copyfile(source, Path(self.root, _FOLDER, source.name))
            else:
                build_data["force_include"][str(source)] = f"{_FOLDER}/{source.name}"
