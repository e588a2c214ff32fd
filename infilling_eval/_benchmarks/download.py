"""Finding, downloading and unpacking benchmarks' files."""

import hashlib
import os
import shutil
import tarfile
import zipfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from fim._base.errors import FimError
from fim._base.files import atomic_write, cache_folder, checksum
from fim._base.streams import BLOCK, DAMAGE, open_raw, refuse_lfs_pointer

BUILT_IN = "built in"
DATA_FOLDER = "FIM_DATA_DIR"
CACHE = "cache"
DOWNLOAD = "download"


class PublishedFile(NamedTuple):
    """A single file whose checksum is known, and is checked every time that the file is used."""

    benchmark: str
    name: str
    url: str
    sha256: str


class DataLocation(NamedTuple):
    """Where a benchmark's data would be read from now."""

    origin: str  # one of the four above
    place: str = ""  # a path or a URL
    lacking: tuple[str, ...] = ()  # the published files that are not there


def fetch(file: PublishedFile) -> Path:
    """Returns the file's path: in FIM_DATA_DIR, else in the cache, into which it is downloaded if need be."""
    found = locate(file)
    if found.origin != DOWNLOAD:
        return Path(found.place)
    data = _download(file)
    cached = cache_folder() / file.name
    with atomic_write(cached) as stream:
        stream.write(data)
    return cached


def locate(file: PublishedFile) -> DataLocation:
    own_copy = _in_data_folder(file)
    if own_copy:
        return DataLocation(DATA_FOLDER, str(own_copy))
    cached = cache_folder() / file.name
    if cached.is_file() and checksum(cached) == file.sha256:
        return DataLocation(CACHE, str(cached))
    return DataLocation(DOWNLOAD, file.url)


def get_each(urls: Iterable[str], benchmark: str, remedy: str) -> Iterator[bytes]:
    """Yields the body of each URL. If one fails, the error names the benchmark and gives `remedy`."""
    import httpx

    try:
        with httpx.Client(follow_redirects=True, timeout=30) as client:
            for url in urls:
                yield client.get(url).raise_for_status().content
    except httpx.HTTPError as error:
        raise FimError(f"Cannot download {benchmark} ({type(error).__name__}). {remedy}") from None


def unpack(archive: Path, names: Collection[str], folder: Path) -> None:
    """Writes the members that have these names, at any depth. No path is taken from the archive."""
    with open_raw(archive) as raw:
        refuse_lfs_pointer(archive, raw.peek(BLOCK))
        try:
            for member, stream in _zip_members(raw) if archive.suffix == ".zip" else _tar_members(raw):
                for name in names:
                    if f"/{member}".endswith(f"/{name}"):
                        _write(stream, folder / name)
        except (*DAMAGE, tarfile.TarError, zipfile.BadZipFile) as error:
            reason = str(error).splitlines()[0].rstrip(":")
            raise FimError(f"{archive} is cut off or damaged ({reason}). Copy or download it again.") from None
    if not any((folder / name).exists() for name in names):
        raise FimError(f"{archive} holds none of {', '.join(names)}. Replace it with the published archive.")


def _in_data_folder(file: PublishedFile) -> Path | None:
    folder = os.environ.get("FIM_DATA_DIR")
    if not folder:
        return None
    for subfolder in ("", "benchmarks", file.benchmark):
        path = Path(folder, subfolder, file.name)
        if not path.is_file():
            continue
        found = checksum(path)
        if found != file.sha256:
            raise FimError(f"{path} has SHA-256 {found}, not the published {file.sha256}. Replace it from {file.url}")
        return path
    return None


def _download(file: PublishedFile) -> bytes:
    remedy = f"Fetch {file.url} another way, and set FIM_DATA_DIR to the folder that holds it."
    [data] = get_each([file.url], file.benchmark, remedy)
    found = hashlib.sha256(data).hexdigest()
    if found != file.sha256:
        raise FimError(f"The download of {file.benchmark} has SHA-256 {found}, not the published one. {remedy}")
    return data


def _zip_members(raw: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(raw) as archive:
        for name in archive.namelist():
            with archive.open(name) as stream:
                yield name, stream


def _tar_members(raw: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(fileobj=raw) as archive:
        for member in archive:
            stream = archive.extractfile(member) if member.isfile() else None
            if stream:
                yield member.name, stream


def _write(stream: IO[bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(stream, file, BLOCK)
