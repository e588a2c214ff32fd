"""Input files as a run records them (`Source`), the parts that it reads (`SourceRange`), and what it leaves out."""

import os
import stat
from collections.abc import Sequence
from typing import Any, NamedTuple

from fim._base.errors import FimError
from fim._base.streams import fetching, is_url

_VERSION_TAGS = ("ETag", "etag", "blob_id", "generation", "mtime", "Last-Modified")  # as file systems call them
_CHANGES_SHOWN = 3


class Source(NamedTuple):
    """One input file. Output folders store these fields in this order."""

    path: str
    kind: str  # its format's name
    size: int
    changed: str  # its modification time or entity tag
    root: str = ""  # the tree that a source file belongs to


class SourceRange(NamedTuple):
    """A file, or a range of it in its format's own measure: bytes of JSONL, rows of Parquet."""

    source: Source
    start: int = 0
    stop: int | None = None


Unit = list[SourceRange]

# Why a path or a record is no document, by the statistic that counts it.
REASONS = {
    "hidden": "it is hidden",
    "ignored": "git ignores it",
    "links": "it is a symbolic link",
    "vendored_files": "it is a folder of other people's code. To read it, name it on its own",
    "output_folders": "it is the output of another run",
    "eval_files": "fim-eval wrote it, so it holds a benchmark's answers",
    "not_data": "it is not one of the data files",
    "data_files": "it is a data file in a source tree. To read it, name it, or add --read-as source",
    "other_splits": "its name puts it in a held-out split. To read it, give --split",
    "repeated": "it was given more than once, and is read once",
    "binary_files": "it is binary",
    "empty_documents": "it is null or empty",
}


class LeftOutPath(NamedTuple):
    """A file or a folder among the inputs that is not read."""

    path: str
    statistic: str

    @property
    def reason(self) -> str:
        return REASONS[self.statistic]


def describe_source(path: str, kind: str, root: str = "", info: dict[str, Any] | None = None) -> Source:
    """Returns a file's `Source` as it is now. `info` is fsspec's description of a URL, if a listing gave one."""
    if is_url(path):
        return _describe_url(path, kind, root, info)
    try:
        status = os.stat(path)
    except (OSError, ValueError) as error:
        raise FimError(f"Cannot read {path}: {getattr(error, 'strerror', error)}. Check the path.") from None
    if not stat.S_ISREG(status.st_mode):
        raise FimError(f"{path} is a pipe or a device; a run reads its input more than once. Give a file.")
    return Source(path, kind, status.st_size, str(status.st_mtime_ns), root)


def refresh_source(source: Source) -> Source:
    return describe_source(source.path, source.kind, source.root)


def describe_change(before: Sequence[Source], now: Sequence[Source]) -> str | None:
    """Returns how two lists of sources differ, in words, or None if they are the same."""
    old = {source.path: source for source in before}
    new = {source.path: source for source in now}
    changes = [f"{path} is new" for path in new if path not in old]
    changes += [f"{path} is gone" for path in old if path not in new]
    changes += [f"{path} was modified" for path in old if path in new and new[path] != old[path]]
    if not changes:
        return None if list(old) == list(new) else "they are in another order"
    shown = ", ".join(changes[:_CHANGES_SHOWN])
    if len(changes) > _CHANGES_SHOWN:
        return f"{shown} and {len(changes) - _CHANGES_SHOWN} more"
    return shown


class UrlListing(NamedTuple):
    root: str
    is_folder: bool
    files: dict[str, dict[str, Any]]  # fsspec's description of each, by URL, in name order and without hidden ones


def list_url(url: str) -> UrlListing:
    import fsspec

    with fetching(url):
        system, path = fsspec.core.url_to_fs(url)
        is_folder = not url.startswith("http") and system.isdir(path)
        if is_folder:
            entries = system.find(path, detail=True)
        elif "*" in path:
            entries = system.glob(path, detail=True)
        else:
            entries = {path: system.info(path)}
    if is_folder:
        root = system.unstrip_protocol(path)
    else:
        before_pattern, _, _ = url.partition("*")
        root, _, _ = before_pattern.rpartition("/")
    files = {system.unstrip_protocol(name): info for name, info in entries.items() if info["type"] == "file"}
    return UrlListing(root, is_folder, {name: files[name] for name in sorted(files) if "/." not in name[len(root) :]})


def _describe_url(url: str, kind: str, root: str, info: dict[str, Any] | None) -> Source:
    import fsspec

    if not info:
        with fetching(url):
            system, path = fsspec.core.url_to_fs(url)
            info = system.info(path)
    tags = [info[name] for name in _VERSION_TAGS if info.get(name)]
    return Source(url, kind, info.get("size") or 0, str(tags[0]) if tags else "", root)
