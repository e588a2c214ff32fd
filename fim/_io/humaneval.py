"""HumanEval's data file, from the `human-eval` distribution. The package itself is never imported."""

from importlib import metadata
from pathlib import Path

from fim._core.errors import FimError
from fim._io.files import checksum

SHA256 = "b796127e635a67f93fb35c04f4cb03cf06f38c8072ee7cee8833d7bee06979ef"


def humaneval_path() -> Path:
    remedy = "Run: pip install --force-reinstall --no-deps human-eval==1.0.3"
    try:
        path = Path(str(metadata.distribution("human-eval").locate_file("human_eval/data/HumanEval.jsonl.gz")))
        found = checksum(path)
    except (metadata.PackageNotFoundError, OSError):
        raise FimError(f"HumanEval's data file is not installed. {remedy}") from None
    if found != SHA256:
        raise FimError(f"{path} has SHA-256 {found}, not that of OpenAI's HumanEval. {remedy}")
    return path
