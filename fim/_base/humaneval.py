"""HumanEval's data file, from the `human-eval` distribution. The package itself is never imported."""

import importlib.util
from pathlib import Path

from fim._base.errors import FimError
from fim._base.files import checksum

SHA256 = "b796127e635a67f93fb35c04f4cb03cf06f38c8072ee7cee8833d7bee06979ef"

# From the package's folder: the wheel has the file inside it, and a clone of OpenAI's repository beside it.
_PLACES = ("data/HumanEval.jsonl.gz", "../data/HumanEval.jsonl.gz")
_REMEDY = "Run: pip install --force-reinstall --no-deps human-eval==1.0.3"


def humaneval_path() -> Path:
    path = _installed_file()
    found = checksum(path)
    if found != SHA256:
        raise FimError(f"{path} has SHA-256 {found}, not that of OpenAI's HumanEval. {_REMEDY}")
    return path


def _installed_file() -> Path:
    package = importlib.util.find_spec("human_eval")
    folders = package.submodule_search_locations if package else None
    for folder in folders or ():
        for place in _PLACES:
            if Path(folder, place).is_file():
                return Path(folder, place)
    raise FimError(f"HumanEval's data file is not installed. {_REMEDY}")
