"""From what the user typed to a list of files, each with its format."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.streams import is_url
from fim._inputs import hub, recognise
from fim._inputs.options import InputOptions
from fim._inputs.remote import list_url
from fim._inputs.sources import Source, describe
from fim._inputs.trees import Walk

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


class Finder:
    """Lists the inputs in reading order, with a count of what was left out and notes for the user."""

    def __init__(self, options: InputOptions, output: Path) -> None:
        self._options = options
        self._output = os.path.realpath(output)
        self._has_dataset = False
        self.left_out: Counter[str] = Counter()
        self.notes: list[str] = []

    def find(self, inputs: Sequence[str]) -> list[Source]:
        found: dict[str, Source] = {}
        for given in inputs:
            for source in self._one(given.removeprefix("file://")):
                if source.path in found:
                    self.left_out["repeated"] += 1
                else:
                    found[source.path] = source
        if (self._options.split or self._options.dataset_config) and not self._has_dataset:
            raise FimError("--split and --dataset-config apply to datasets, and no input is one. Leave them out.")
        if not found:
            raise FimError(f"{', '.join(inputs)} holds no files to read. Check the path and any .gitignore.")
        return list(found.values())

    def _one(self, given: str) -> Iterable[Source]:
        if is_url(given):
            return self._remote(given)
        if os.path.exists(given):
            if self._is_output(given):
                raise FimError(f"The input {given} is, or lies in, the output folder. Choose another -o.")
            path = os.path.abspath(given)
            return self._folder(path) if os.path.isdir(path) else [self._file(path, os.path.dirname(path))]
        if re.search(r"[*?[]", given):
            return self._matches(given)
        owner, _, _ = given.partition("/")
        if _HUB_NAME.fullmatch(given) and not recognise.kind_by_name(given) and not os.path.isdir(owner):
            return self._dataset(given)
        raise FimError(f"The input {given} does not exist. Check the path; a Hub dataset is owner/name.")

    def _is_output(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._output)

    def _matches(self, pattern: str) -> Iterator[Source]:
        # The leading folders that exist are names, not patterns, whatever brackets they hold.
        base = next(folder for folder in Path(pattern).parents if folder.is_dir())
        names = sorted(glob.glob(str(Path(pattern).relative_to(base)), root_dir=base, recursive=True))
        paths = [os.path.abspath(base / name) for name in names]
        paths = [path for path in paths if not self._is_output(path)]
        if not paths:
            raise FimError(f"Nothing matches {pattern}. Check the pattern.")
        for path in paths:
            if not os.path.isdir(path):
                yield self._file(path, os.path.abspath(base))
            elif "**" not in pattern:
                yield from self._folder(path)

    def _folder(self, path: str) -> Iterable[Source]:
        options = self._options
        if options.read_as == "source":
            return self._tree(path)
        saved = hub.saved_sources(Path(path), options.split)
        if saved:
            self._has_dataset = True
            return saved
        if options.dataset_config or options.split or hub.has_card(Path(path)):
            return self._dataset(path)
        walk = Walk(self._output, Counter())
        data = self._data_files(path, list(walk.data_files(path)))
        if not data:
            return self._tree(path)
        self.left_out["output_folders"] += walk.left_out["output_folders"]
        return [self._file(file, path) for file in data]

    def _data_files(self, folder: str, files: list[str]) -> list[str]:
        """The files to read as data, or none if the folder is a source tree."""
        data, note = recognise.data_files(folder, files, is_data=self._options.read_as == "data")
        if note:
            self.notes.append(note)
        if data:
            self.left_out["not_data"] += len(files) - len(data)
        return data

    def _tree(self, root: str) -> list[Source]:
        return [describe(file, "source", root) for file in Walk(self._output, self.left_out).source_files(root)]

    def _file(self, path: str, root: str, info: dict[str, Any] | None = None) -> Source:
        source = describe(path, "source", root, info)
        if self._options.read_as == "source":
            return source
        kind = recognise.kind_of(path, is_data=self._options.read_as == "data")
        if kind == "source":
            return source
        return source._replace(kind=kind, root="")

    def _remote(self, url: str) -> list[Source]:
        root, is_folder, files = list_url(url)
        names = list(files)
        if is_folder:
            names = [] if self._options.read_as == "source" else self._data_files(url, names)
            if not names:
                return [describe(name, "source", root, info) for name, info in files.items()]
        return [self._file(name, root, files[name]) for name in names]

    def _dataset(self, name: str) -> list[Source]:
        self._has_dataset = True
        return hub.dataset_sources(name, self._options.dataset_config, self._options.split)
