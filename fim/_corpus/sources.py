"""From what the user typed to a list of files, each with the way to read it."""

import glob
import json
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError
from fim._base.streams import compression, is_url, open_raw, open_utf8
from fim._corpus import hub
from fim._corpus.settings import Settings
from fim._corpus.trees import walk
from fim._syntax.languages import language_of_path

_DATA = re.compile(
    r"\.(?:(?P<jsonl>jsonl|ndjson|json)(?:\.(?:gz|zstd?|bz2|xz))?|(?P<parquet>parquet|pq)|(?P<arrow>arrow|feather))$",
    re.I,
)
_ABOUT_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|_success|_(common_)?metadata|.*\.crc", re.I)
_HELD_OUT = re.compile(r"[/\\](test|valid|validation)[-_./\\]")
_UNREADABLE = (".csv", ".tsv", ".zip", ".tar", ".tgz", ".tar.gz", ".xlsx")


class Source(NamedTuple):
    path: str
    kind: str  # jsonl, parquet, arrow, source, or stream for a shard that `datasets` reads
    size: int
    changed: str  # its modification time or entity tag
    root: str = ""  # the tree that a source file belongs to


class Finder:
    """Lists the inputs in reading order, with a count of what was left out and notes for the user."""

    def __init__(self, settings: Settings, output: Path) -> None:
        self._settings = settings
        self._output = os.path.realpath(output)
        self._has_dataset = False
        self.left_out: Counter[str] = Counter()
        self.notes: list[str] = []

    def find(self, inputs: Sequence[str]) -> list[Source]:
        found: dict[str, Source] = {}
        for given in inputs:
            for source in self._one(given):
                self.left_out["repeated"] += source.path in found
                found.setdefault(source.path, source)
        if (self._settings.split or self._settings.dataset_config) and not self._has_dataset:
            raise FimError("--split and --dataset-config apply to datasets, and no input is one. Leave them out.")
        if not found:
            raise FimError(f"{', '.join(inputs)} holds no files to read. Check the path and any .gitignore.")
        return list(found.values())

    def _one(self, given: str) -> Iterator[Source]:
        if given.startswith("file://"):
            given = given.removeprefix("file://")
        if is_url(given):
            return self._remote(given)
        if os.path.exists(given):
            if self._is_output(given):
                raise FimError(f"The input {given} is, or lies in, the output folder. Choose another -o.")
            return self._local(os.path.abspath(given))
        if re.search(r"[*?[]", given):
            return self._matches(given)
        if _DATA.search(given) or os.path.isdir(given.split("/")[0]) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", given):
            raise FimError(f"The input {given} does not exist. Check the path; a Hub dataset is owner/name.")
        return self._dataset(given)

    def _is_output(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._output)

    def _matches(self, pattern: str) -> Iterator[Source]:
        # The leading folders that exist are names, not patterns, whatever brackets they hold.
        base = next(folder for folder in Path(pattern).parents if folder.is_dir())
        names = sorted(glob.glob(str(Path(pattern).relative_to(base)), root_dir=base, recursive=True))
        paths = [path for name in names if not self._is_output(path := os.path.abspath(base / name))]
        if not paths:
            raise FimError(f"Nothing matches {pattern}. Check the pattern.")
        for path in paths:
            if not os.path.isdir(path):
                yield self._file(path, os.path.abspath(base))
            elif "**" not in pattern:
                yield from self._local(path)

    def _local(self, path: str) -> Iterator[Source]:
        settings = self._settings
        if not os.path.isdir(path):
            yield self._file(path, os.path.dirname(path))
        elif settings.read_as == "source":
            yield from self._tree(path)
        elif saved := _saved_files(Path(path), settings.split):
            self._has_dataset = True
            yield from (describe(file, "arrow") for file in saved)
        elif settings.dataset_config or settings.split or _has_card(Path(path)):
            yield from self._dataset(path)
        else:
            passed_over: Counter[str] = Counter()
            data = self._data_files(path, list(walk(path, self._output, passed_over, as_source=False)))
            self.left_out["output_folders"] += passed_over["output_folders"] if data else 0
            yield from (self._file(file, path) for file in data) if data else self._tree(path)

    def _data_files(self, folder: str, files: list[str]) -> list[str]:
        """The files to read as data, or none if the folder is a source tree."""
        names = {file: os.path.basename(file) for file in files}
        data = [
            file
            for file in files
            if _DATA.search(file) and names[file] not in ("dataset_info.json", "dataset_infos.json")
        ]
        others = [file for file in files if not (_DATA.search(file) or _ABOUT_DATA.fullmatch(names[file]))]
        if self._settings.read_as == "data" or not others:
            if others and not data:
                raise FimError(f"{folder} holds no JSONL, Parquet or Arrow file. Leave out --read-as data.")
            self.left_out["not_data"] += len(files) - len(data) if data else 0
            if held_out := next((file for file in data if _HELD_OUT.search(file[len(folder) :])), None):
                self.notes.append(f"Every data file is read, {held_out} too. To take one split, add --split train.")
            return data
        certain = [file for file in data if not file.lower().endswith(".json")]
        has_code = any(map(language_of_path, others))
        if (certain or (data and not has_code)) and (len(others) <= len(data) or not has_code):
            raise FimError(
                f"{folder} holds both data files ({(certain or data)[0]}) and other files ({others[0]}). "
                "Add --read-as data for the records in the data files, or --read-as source for a source tree."
            )
        if certain:
            self.notes.append(
                f"{folder} is read as a source tree, so a data file such as {certain[0]} is one document. "
                "For the records in its data files, add --read-as data."
            )
        return []

    def _tree(self, root: str) -> Iterator[Source]:
        return (describe(file, "source", root) for file in walk(root, self._output, self.left_out, as_source=True))

    def _file(self, path: str, root: str, info: dict[str, Any] | None = None) -> Source:
        source = describe(path, "source", root, info)
        if self._settings.read_as == "source":
            return source
        kind = _kind(path, self._settings.read_as == "data")
        return source if kind == "source" else source._replace(kind=kind, root="")

    def _remote(self, url: str) -> Iterator[Source]:
        import fsspec

        try:
            system, path = fsspec.core.url_to_fs(url)
            is_web = url.startswith("http")
            is_folder = not is_web and system.isdir(path)
            if is_folder or "*" in path:
                listed = system.find(path, detail=True) if is_folder else system.glob(path, detail=True)
            else:
                listed = {path: system.info(path)}
        except Exception as error:  # each file system raises its own client's errors
            raise FimError(
                f"Cannot list {url}: {type(error).__name__} {error}. Check the URL and your access."
            ) from None
        infos = {system.unstrip_protocol(name): info for name, info in listed.items() if info["type"] == "file"}
        root = system.unstrip_protocol(path) if is_folder else url.split("*")[0].rpartition("/")[0]
        names = sorted(name for name in infos if "/." not in name[len(root) :])
        if is_folder and (self._settings.read_as == "source" or not (names := self._data_files(url, names))):
            yield from (describe(n, "source", root, infos[n]) for n in sorted(infos) if "/." not in n[len(root) :])
        else:
            yield from (self._file(name, root, infos[name]) for name in names)

    def _dataset(self, name: str) -> Iterator[Source]:
        self._has_dataset = True
        kind, paths, version = hub.resolve(name, self._settings.dataset_config, self._settings.split)
        return (Source(path, kind, 0, version) if kind == "stream" else describe(path, kind) for path in paths)


def describe(path: str, kind: str, root: str = "", info: dict[str, Any] | None = None) -> Source:
    """A file as it is now."""
    try:
        if not is_url(path):
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                raise FimError(f"{path} is a pipe or a device; a run reads its input more than once. Give a file.")
            return Source(path, kind, status.st_size, str(status.st_mtime_ns), root)
        import fsspec

        system, inner = fsspec.core.url_to_fs(path)
        info = info or system.info(inner)
    except OSError as error:
        raise FimError(f"Cannot read {path}: {error.strerror or 'not found'}. Check the path.") from None
    tags = (info.get(name) for name in ("ETag", "etag", "blob_id", "generation", "mtime", "Last-Modified"))
    return Source(path, kind, info.get("size") or 0, str(next(filter(None, tags), "")), root)


def _kind(path: str, is_data: bool) -> str:
    if match := _DATA.search(path.partition("?")[0] if is_url(path) else path):
        return str(match.lastgroup)
    if path.lower().endswith(_UNREADABLE):
        raise FimError(f"{path} is not JSONL, Parquet or Arrow. Convert or unpack it, or add --read-as source.")
    if language_of_path(path) and not is_data:
        return "source"
    with open_raw(path) as raw:
        head = raw.read(16)
    if head.startswith((b"PAR1", b"ARROW1")):
        return "parquet" if head.startswith(b"PAR1") else "arrow"
    if is_data or compression(head):
        return "jsonl"
    with open_utf8(path) as stream:
        return "jsonl" if re.match(rb'\s*(\[\s*)?\{\s*"', stream.read(256)) else "source"


def _saved_files(folder: Path, split: str | None) -> list[str]:
    """The Arrow files of a `save_to_disk` folder, in their order."""
    try:
        if (folder / "dataset_dict.json").is_file():
            splits = json.loads((folder / "dataset_dict.json").read_bytes())["splits"]
            folder /= hub.pick_split(str(folder), splits, split)
        if not ((folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()):
            return []
        files = json.loads((folder / "state.json").read_bytes())["_data_files"]
        return [str(folder / file["filename"]) for file in files]
    except (json.JSONDecodeError, KeyError, TypeError) as error:
        raise FimError(f"{folder} is a damaged save_to_disk folder ({error!r}). Save it again.") from None


def _has_card(folder: Path) -> bool:
    """Whether a dataset card says which files make up which split."""
    card = folder / "README.md"
    return card.is_file() and bool(re.match(rb"---\r?\n(?:(?!---).*\n)*?configs:", card.read_bytes()[: 2**16]))
