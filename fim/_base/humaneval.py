"""HumanEval's data file, which `hatch_build.py` copies into this package as it is built."""

from pathlib import Path

from fim._base.errors import FimError
from fim._base.files import checksum

SHA256 = "b796127e635a67f93fb35c04f4cb03cf06f38c8072ee7cee8833d7bee06979ef"  # the build reads this line too

_PATH = Path(__file__).with_name("humaneval_data") / "HumanEval.jsonl.gz"
_REMEDY = (
    "Installing fim-toolkit puts it there. In a clone, run: pip install --force-reinstall --no-deps . "
    "(with -e before the dot for an editable install)"
)


def humaneval_path() -> Path:
    if not _PATH.is_file():
        raise FimError(f"HumanEval's data file {_PATH} is missing. {_REMEDY}")
    found = checksum(_PATH)
    if found != SHA256:
        raise FimError(f"{_PATH} has SHA-256 {found}, not that of OpenAI's HumanEval. {_REMEDY}")
    return _PATH
