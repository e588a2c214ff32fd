"""The light random-span set, which cannot be rebuilt from HumanEval and so has to be fetched."""

import hashlib
import os
from pathlib import Path

from fim._base.errors import FimError
from fim._base.files import checksum, publishing

NAME = "HumanEval-RandomSpanInfillingLight.jsonl.gz"
URL = f"https://raw.githubusercontent.com/openai/human-eval-infilling/88062ff9859c875d04db115b698ed4b0f0395170/data/{NAME}"
SHA256 = "1432250ecac0cb56e6f97f8faf0970419ef892a98fda7e1f5aa4c4b87209b760"


def light_path() -> Path:
    """From FIM_DATA_DIR, else from the cache, else downloaded into the cache."""
    if folder := os.environ.get("FIM_DATA_DIR"):
        for path in filter(Path.is_file, (Path(folder, NAME), Path(folder, "benchmarks", NAME))):
            if (found := checksum(path)) != SHA256:
                raise FimError(f"{path} has SHA-256 {found}, not the published {SHA256}. Replace it from {URL}")
            return path
    cached = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fim-toolkit", NAME)
    if not cached.is_file() or checksum(cached) != SHA256:
        data = _download()
        with publishing(cached) as file:
            file.write(data)
    return cached


def _download() -> bytes:
    import httpx

    remedy = f"Fetch {URL} another way, and set FIM_DATA_DIR to the folder that holds it."
    try:
        data = httpx.get(URL, follow_redirects=True, timeout=30).raise_for_status().content
    except httpx.HTTPError as error:
        raise FimError(f"Cannot download random_span_light ({type(error).__name__}). {remedy}") from None
    if (found := hashlib.sha256(data).hexdigest()) != SHA256:
        raise FimError(f"The download of random_span_light has SHA-256 {found}, not the published one. {remedy}")
    return data
