"""Loading a published set by name: from FIM_DATA_DIR, else from the cache, else downloaded into the cache."""

import contextlib
import functools
import hashlib
import itertools
import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.files import atomic_write, checksum
from fim._base.streams import COMPRESSED
from fim._base.terminal import start_stage
from infilling_eval._benchmarks.benchmark import Definition
from infilling_eval._benchmarks.download import CACHE, DATA_FOLDER, DOWNLOAD, Whereabouts, cache_folder, get_each
from infilling_eval._benchmarks.problems import first_record, read_published_files
from infilling_eval._benchmarks.records import RecordKind
from infilling_eval._records import Problem

# --- What describes a set that others publish, and how some data falls short of it. No hash of its files is known.


class PublishedSet(NamedTuple):
    name: str
    kind: RecordKind
    revision: str
    url: str  # of the folder that holds its archive, or else its files, at that revision
    files: tuple[str, ...]  # those that its name stands for, in order
    counts: Mapping[str, int]  # the tasks in each part
    part_field: str  # the field of a problem that tells its part
    folders: tuple[str, ...]  # where a clone or an unpacked archive has its files
    archive: str | None = None
    other_names: tuple[str, ...] = ()  # globs for a file that holds all of it
    renamed: Mapping[str, tuple[str, ...]] = {}  # for each of `files`, globs for a copy of it under another name
    references_sha256: str | None = None  # of its sorted ids and references, as JSON

    def tasks(self) -> int:
        return sum(self.counts.values())


def differences(published: PublishedSet, problems: Sequence[Problem], as_whole: bool) -> Iterator[str]:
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


def missing_tasks(published: PublishedSet, problems: Sequence[Problem], as_whole: bool) -> int:
    found = _tasks_by_part(published, problems, as_whole)
    return sum(max(published.counts[part] - count, 0) for part, count in found.items())


def _tasks_by_part(published: PublishedSet, problems: Sequence[Problem], as_whole: bool) -> dict[str, int]:
    """A user's own file may leave out whole parts, such as languages, since scores are published for each."""
    found = Counter(getattr(problem, published.part_field) for problem in problems)
    return {part: found[part] for part in published.counts if as_whole or part in found}


def _is_another_version(published: PublishedSet, problems: Sequence[Problem]) -> bool:
    if published.references_sha256 is None or len(problems) != published.tasks():
        return False
    references = sorted((problem.task_id, problem.canonical_solution) for problem in problems)
    return hashlib.sha256(json.dumps(references).encode()).hexdigest() != published.references_sha256


# --- Finding a published set in FIM_DATA_DIR or the cache, without reading it.


class Copy(NamedTuple):
    place: Path  # a folder, a file or an archive
    files: list[Path]  # none for an archive
    lacking: tuple[str, ...] = ()


def whereabouts(published: PublishedSet) -> Whereabouts:
    for origin, copy in ((DATA_FOLDER, in_data_folder(published)), (CACHE, in_cache(published))):
        if copy:
            return Whereabouts(origin, str(copy.place), copy.lacking)
    return Whereabouts(DOWNLOAD, download_url(published))


def download_url(published: PublishedSet) -> str:
    """That of its one file or archive, or else of its folder."""
    if published.archive or len(published.files) == 1:
        return f"{published.url}/{published.archive or published.files[0]}"
    return published.url


def cached_folder(published: PublishedSet) -> Path:
    return cache_folder() / published.name / published.revision


def in_cache(published: PublishedSet) -> Copy | None:
    return unpacked_in(cached_folder(published), published)


def in_data_folder(published: PublishedSet) -> Copy | None:
    """The most complete copy. Of equals, files come before an archive."""
    data_folder = os.environ.get("FIM_DATA_DIR")
    if not data_folder:
        return None
    steps = itertools.product(("", "benchmarks"), (published.name, ""), ("", *published.folders))
    folders = list(filter(Path.is_dir, (Path(data_folder, *parts) for parts in steps)))
    copies = [copy for folder in folders if (copy := unpacked_in(folder, published))]
    if published.archive:
        copies += [Copy(path, []) for folder in folders if (path := folder / published.archive).is_file()]
    best = min(copies, key=lambda copy: len(copy.lacking), default=None)
    if best and not best.lacking:
        return best
    return _under_another_name(folders, published) or best


def unpacked_in(folder: Path, published: PublishedSet) -> Copy | None:
    found = {name: _maybe_compressed(folder / name) or _renamed(folder, name, published) for name in published.files}
    files = [file for file in found.values() if file]
    return Copy(folder, files, tuple(name for name in found if not found[name])) if files else None


def _maybe_compressed(path: Path) -> Path | None:
    return next(filter(Path.is_file, (Path(f"{path}{ending}") for ending in ("", *COMPRESSED))), None)


def _under_another_name(folders: list[Path], published: PublishedSet) -> Copy | None:
    file = _first_of_its_kind(folders, published.other_names, published)
    return Copy(file, [file]) if file else None


def _renamed(folder: Path, name: str, published: PublishedSet) -> Path | None:
    return _first_of_its_kind([folder], published.renamed.get(name, ()), published)


def _first_of_its_kind(folders: list[Path], patterns: tuple[str, ...], published: PublishedSet) -> Path | None:
    """Such names are common, so the first record must be of the set."""
    for folder, pattern in itertools.product(folders, patterns):
        for file in sorted(filter(Path.is_file, folder.glob(pattern))):
            first = first_record(file)
            if first is not None and published.kind.fits(first):
                return file
    return None


# --- Loading a published set by name: from FIM_DATA_DIR, else from the cache, else downloaded into the cache.


def definition_of(
    published: PublishedSet, id_pattern: str, languages: tuple[str, ...], protocol: str, has_tests: bool = False
) -> Definition:
    return Definition(
        id_prefix="",
        id_pattern=id_pattern,
        load=functools.partial(load, published),
        whereabouts=functools.partial(whereabouts, published),
        check=functools.partial(differences, published),
        missing_tasks=functools.partial(missing_tasks, published),
        tasks=published.tasks(),
        languages=languages,
        protocol=protocol,
        has_tests=has_tests,
    )


def load(published: PublishedSet) -> list[Problem]:
    own_copy = in_data_folder(published)
    if own_copy and own_copy.files:
        return _read(own_copy.files, published)
    if own_copy:
        folder = cache_folder() / published.name / checksum(own_copy.place)
    else:
        folder = cached_folder(published)
    cached = unpacked_in(folder, published)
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
    url = download_url(published)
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
            return _read([folder / name for name in names], published)
        problems = _unpack(folder / published.archive, published, folder)
    except FimError as error:
        raise FimError(f"The download of {published.name} cannot be used. {remedy} The fault: {error}") from None
    (folder / published.archive).unlink()
    return problems


def _unpack(archive: Path, published: PublishedSet, folder: Path) -> list[Problem]:
    from infilling_eval._benchmarks.download import unpack

    unpack(archive, published.files, folder)
    try:
        return _read([folder / name for name in published.files if (folder / name).exists()], published)
    except FimError as error:  # the folder is about to go, so the archive is the place to name
        raise FimError(str(error).replace(str(folder), str(archive))) from None


def _read(files: list[Path], published: PublishedSet) -> list[Problem]:
    return list(read_published_files(files, published.kind).problems.values())
