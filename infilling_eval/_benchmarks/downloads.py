"""Finding or downloading a benchmark's published file. Its hash is checked every time."""

import hashlib
import os
from pathlib import Path
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.files import checksum, publishing


class PublishedFile(NamedTuple):
    benchmark: str
    name: str
    url: str
    sha256: str


def fetch(file: PublishedFile) -> Path:
    """From FIM_DATA_DIR, else from the cache, else downloaded into the cache."""
    own_copy = _in_data_folder(file)
    if own_copy:
        return own_copy
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    cached = Path(cache, "fim-toolkit", file.name)
    if not cached.is_file() or checksum(cached) != file.sha256:
        data = _download(file)
        with publishing(cached) as stream:
            stream.write(data)
    return cached


def _in_data_folder(file: PublishedFile) -> Path | None:
    folder = os.environ.get("FIM_DATA_DIR")
    if not folder:
        return None
    for path in (Path(folder, file.name), Path(folder, "benchmarks", file.name)):
        if not path.is_file():
            continue
        found = checksum(path)
        if found != file.sha256:
            raise FimError(f"{path} has SHA-256 {found}, not the published {file.sha256}. Replace it from {file.url}")
        return path
    return None


def _download(file: PublishedFile) -> bytes:
    import httpx

    remedy = f"Fetch {file.url} another way, and set FIM_DATA_DIR to the folder that holds it."
    try:
        data = httpx.get(file.url, follow_redirects=True, timeout=30).raise_for_status().content
    except httpx.HTTPError as error:
        raise FimError(f"Cannot download {file.benchmark} ({type(error).__name__}). {remedy}") from None
    found = hashlib.sha256(data).hexdigest()
    if found != file.sha256:
        raise FimError(f"The download of {file.benchmark} has SHA-256 {found}, not the published one. {remedy}")
    return data
