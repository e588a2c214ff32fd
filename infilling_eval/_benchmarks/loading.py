"""Loading a published set by name: from FIM_DATA_DIR, else from the cache, else downloaded into the cache."""

import contextlib
import functools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fim._base.errors import FimError
from fim._base.files import checksum, publishing
from fim._base.progress import start_stage
from infilling_eval._benchmarks import copies
from infilling_eval._benchmarks.benchmark import Definition
from infilling_eval._benchmarks.downloads import cache_folder, get_each
from infilling_eval._benchmarks.problems import read_published_files
from infilling_eval._benchmarks.published import PublishedSet, differences, missing_tasks
from infilling_eval._records import Problem


def definition_of(
    published: PublishedSet, id_pattern: str, languages: tuple[str, ...], protocol: str, has_tests: bool = False
) -> Definition:
    return Definition(
        id_prefix="",
        id_pattern=id_pattern,
        load=functools.partial(load, published),
        whereabouts=functools.partial(copies.whereabouts, published),
        check=functools.partial(differences, published),
        missing_tasks=functools.partial(missing_tasks, published),
        tasks=published.tasks(),
        languages=languages,
        protocol=protocol,
        has_tests=has_tests,
    )


def load(published: PublishedSet) -> list[Problem]:
    own_copy = copies.in_data_folder(published)
    if own_copy and own_copy.files:
        return _read(own_copy.files, published)
    if own_copy:
        folder = cache_folder() / published.name / checksum(own_copy.place)
    else:
        folder = copies.cached_folder(published)
    cached = copies.unpacked_in(folder, published)
    if cached:
        with contextlib.suppress(FimError):  # a damaged copy is replaced
            return _read(cached.files, published)
    with _filling(folder) as scratch:
        if own_copy:
            return _unpack(own_copy.place, published, scratch)
        return _download(published, scratch)


@contextlib.contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """A new folder, which takes the name `folder` only if the work within ends well."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as parent:
        scratch = Path(parent, "files")
        scratch.mkdir()
        is_damaged = folder.exists()
        yield scratch
        if is_damaged:
            shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(OSError):  # another process was first
            scratch.rename(folder)


def _download(published: PublishedSet, folder: Path) -> list[Problem]:
    url = copies.download_url(published)
    what = f"the files under {url}" if url == published.url else url
    remedy = f"Fetch {what} another way, and set FIM_DATA_DIR to the folder that you put that in."
    names = (published.archive,) if published.archive else published.files
    advance = start_stage("downloads", len(names))
    urls = [f"{published.url}/{name}" for name in names]
    for name, data in zip(names, get_each(urls, published.name, remedy), strict=True):
        with publishing(folder / name) as stream:
            stream.write(data)
        advance()
    try:
        if not published.archive:
            return _read([folder / name for name in names], published)
        problems = _unpack(folder / published.archive, published, folder)
    except FimError as error:
        raise FimError(f"The download of {published.name} cannot be used. {remedy} The fault: {error}") from None
    (folder / published.archive).unlink()
    return problems


def _unpack(archive: Path, published: PublishedSet, folder: Path) -> list[Problem]:
    from infilling_eval._benchmarks.archives import unpack

    unpack(archive, published.files, folder)
    try:
        return _read([folder / name for name in published.files if (folder / name).exists()], published)
    except FimError as error:  # the folder is about to go, so the archive is the place to name
        raise FimError(str(error).replace(str(folder), str(archive))) from None


def _read(files: list[Path], published: PublishedSet) -> list[Problem]:
    return list(read_published_files(files, published.kind).problems.values())
