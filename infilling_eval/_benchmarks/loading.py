"""Loading a `PublishedSet`: from FIM_DATA_DIR, else from the cache, else downloaded into the cache."""

import contextlib
import functools
import hashlib
import itertools
import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.files import atomic_write, cache_folder, checksum
from fim._base.streams import COMPRESSED
from fim._base.terminal import start_stage
from infilling_eval._benchmarks.benchmark import Definition, PublishedSet
from infilling_eval._benchmarks.download import (
    CACHE,
    DATA_FOLDER,
    DOWNLOAD,
    DataLocation,
    get_each,
    unpack,
)
from infilling_eval._benchmarks.problems import first_record, read_published_files
from infilling_eval._records import Problem


class _LocalCopy(NamedTuple):
    place: Path  # a folder, a file or an archive
    files: list[Path]  # none for an archive
    lacking: tuple[str, ...] = ()


def definition_of(published: PublishedSet) -> Definition:
    return Definition(
        id_prefix="",
        id_pattern=published.id_pattern,
        load=functools.partial(_load, published),
        locate=functools.partial(_locate, published),
        check=functools.partial(_differences, published),
        missing_tasks=functools.partial(_missing_tasks, published),
        tasks=published.tasks(),
        languages=published.languages or tuple(published.counts),
        protocol=published.protocol,
        has_tests=published.has_tests,
    )


def _load(published: PublishedSet) -> list[Problem]:
    own_copy = _in_data_folder(published)
    if own_copy and own_copy.files:
        return read_published_files(own_copy.files, published.kind)
    if own_copy:
        folder = cache_folder() / published.name / checksum(own_copy.place)
    else:
        folder = _cached_folder(published)
    cached = _unpacked_in(folder, published)
    if cached:
        with contextlib.suppress(FimError):  # a damaged copy is replaced
            return read_published_files(cached.files, published.kind)
    with _filling(folder) as scratch:
        if own_copy:
            return _unpack(own_copy.place, published, scratch)
        return _download(published, scratch)


def _locate(published: PublishedSet) -> DataLocation:
    cached = _unpacked_in(_cached_folder(published), published)
    for origin, copy in ((DATA_FOLDER, _in_data_folder(published)), (CACHE, cached)):
        if copy:
            return DataLocation(origin, str(copy.place), copy.lacking)
    return DataLocation(DOWNLOAD, _download_url(published))


@contextlib.contextmanager
def _filling(folder: Path) -> Iterator[Path]:
    """Yields a new folder, which is renamed to `folder` only if the block ends without an error."""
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
    url = _download_url(published)
    what = f"the files under {url}" if url == published.url else url
    remedy = f"Fetch {what} another way, and set FIM_DATA_DIR to the folder that you put that in."
    names = (published.archive,) if published.archive else published.files
    advance = start_stage("downloads", len(names))
    urls = [f"{published.url}/{name}" for name in names]
    for name, data in zip(names, get_each(urls, published.name, remedy), strict=True):
        with atomic_write(folder / name) as stream:
            stream.write(data)
        advance()
    try:
        if not published.archive:
            return read_published_files([folder / name for name in names], published.kind)
        problems = _unpack(folder / published.archive, published, folder)
    except FimError as error:
        raise FimError(f"The download of {published.name} cannot be used. {remedy} The fault: {error}") from None
    (folder / published.archive).unlink()
    return problems


def _unpack(archive: Path, published: PublishedSet, folder: Path) -> list[Problem]:
    unpack(archive, published.files, folder)
    try:
        return read_published_files(
            [folder / name for name in published.files if (folder / name).exists()], published.kind
        )
    except FimError as error:  # the folder is about to go, so the archive is the place to name
        raise FimError(str(error).replace(str(folder), str(archive))) from None


def _download_url(published: PublishedSet) -> str:
    """Returns the URL of the set's one file or archive, or else of its folder."""
    if published.archive or len(published.files) == 1:
        return f"{published.url}/{published.archive or published.files[0]}"
    return published.url


def _cached_folder(published: PublishedSet) -> Path:
    return cache_folder() / published.name / published.revision


def _in_data_folder(published: PublishedSet) -> _LocalCopy | None:
    """Returns the most complete copy in FIM_DATA_DIR. Of equals, files come before an archive."""
    data_folder = os.environ.get("FIM_DATA_DIR")
    if not data_folder:
        return None
    steps = itertools.product(("", "benchmarks"), (published.name, ""), ("", *published.folders))
    folders = list(filter(Path.is_dir, (Path(data_folder, *parts) for parts in steps)))
    copies = [copy for folder in folders if (copy := _unpacked_in(folder, published))]
    if published.archive:
        copies += [_LocalCopy(path, []) for folder in folders if (path := folder / published.archive).is_file()]
    best = min(copies, key=lambda copy: len(copy.lacking), default=None)
    if best and not best.lacking:
        return best
    return _under_another_name(folders, published) or best


def _unpacked_in(folder: Path, published: PublishedSet) -> _LocalCopy | None:
    found = {name: _maybe_compressed(folder / name) or _renamed(folder, name, published) for name in published.files}
    files = [file for file in found.values() if file]
    return _LocalCopy(folder, files, tuple(name for name in found if not found[name])) if files else None


def _maybe_compressed(path: Path) -> Path | None:
    return next(filter(Path.is_file, (Path(f"{path}{ending}") for ending in ("", *COMPRESSED))), None)


def _under_another_name(folders: list[Path], published: PublishedSet) -> _LocalCopy | None:
    file = _first_of_its_kind(folders, published.other_names, published)
    return _LocalCopy(file, [file]) if file else None


def _renamed(folder: Path, name: str, published: PublishedSet) -> Path | None:
    return _first_of_its_kind([folder], published.renamed.get(name, ()), published)


def _first_of_its_kind(folders: list[Path], patterns: tuple[str, ...], published: PublishedSet) -> Path | None:
    """Returns the first file that matches a pattern and opens with a record of the set, as such names are common."""
    for folder, pattern in itertools.product(folders, patterns):
        for file in sorted(filter(Path.is_file, folder.glob(pattern))):
            first = first_record(file)
            if first is not None and published.kind.fits(first):
                return file
    return None


def _differences(published: PublishedSet, problems: Sequence[Problem], as_whole: bool) -> Iterator[str]:
    """Yields a warning if the problems are not the published set, by their counts or their references."""
    found = _tasks_by_part(published, problems, as_whole)
    unequal = [part for part in found if found[part] != published.counts[part]]
    title = published.kind.title
    if unequal:
        counts = ", ".join(f"{found[part]:,} of {published.counts[part]:,} {part} tasks" for part in unequal)
        is_less = all(found[part] < published.counts[part] for part in unequal)
        yield (
            f"This is {'only part of' if is_less else 'not the same as'} {title}: it has {counts}. "
            "Do not set a score on it beside one on the published set."
        )
    elif _is_another_version(published, problems):
        yield (
            f"These tasks are not those of {title} at {published.revision[:7]}, whose other versions use the same "
            f"ids. For a score that compares with that version's, take its files from {published.url}"
        )


def _missing_tasks(published: PublishedSet, problems: Sequence[Problem], as_whole: bool) -> int:
    found = _tasks_by_part(published, problems, as_whole)
    return sum(max(published.counts[part] - count, 0) for part, count in found.items())


def _tasks_by_part(published: PublishedSet, problems: Sequence[Problem], as_whole: bool) -> dict[str, int]:
    """Counts the problems in each part that they are measured against.

    A user's own file may leave out whole parts, such as languages, since scores are published for each.
    """
    found = Counter(getattr(problem, published.part_field) for problem in problems)
    return {part: found[part] for part in published.counts if as_whole or part in found}


def _is_another_version(published: PublishedSet, problems: Sequence[Problem]) -> bool:
    if published.references_sha256 is None or len(problems) != published.tasks():
        return False
    references = sorted((problem.task_id, problem.canonical_solution) for problem in problems)
    return hashlib.sha256(json.dumps(references).encode()).hexdigest() != published.references_sha256
