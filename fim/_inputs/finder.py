"""From what the user typed to a list of files, each with its format."""

import functools
import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, brief
from fim._base.urls import is_url, without_file_scheme
from fim._inputs import folders, hub, recognise
from fim._inputs.formats import INPUT_FORMATS
from fim._inputs.options import InputOptions
from fim._inputs.remote import list_url
from fim._inputs.sources import Source, describe
from fim._inputs.trees import Walk, enclosing_repository
from fim._syntax.languages import language_of_path

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


class Finder:
    """Lists the inputs in reading order, with a count of what was left out and notes for the user.

    `recorded` are the sources of the run that is being resumed. It keeps their commits, repositories and trees.
    """

    def __init__(self, options: InputOptions, output: Path, recorded: Sequence[Source] = ()) -> None:
        self._options = options
        self._output = os.path.realpath(output)
        self._recorded = {source.path: source for source in recorded}
        self._recorded_trees = {source.root for source in recorded if source.kind == "source"}
        self._datasets: set[str] = set()  # the kinds among the inputs: "hub", "local" and "saved"
        self._enclosing_repository = functools.cache(enclosing_repository)
        self._without_repository: list[Source] = []
        self._loose_files: list[Source] = []  # source files that were named or matched, in no known language
        self.left_out: Counter[str] = Counter()
        self.notes: list[str] = []

    def find(self, inputs: Sequence[str]) -> list[Source]:
        found: dict[str, Source] = {}
        for given in inputs:
            for source in self._one(given):
                if source.path in found:
                    self.left_out["repeated"] += 1
                else:
                    found[source.path] = source
        self._refuse_unused_dataset_options()
        if not found:
            raise FimError(f"{', '.join(inputs)} holds no files to read. Check the path and any .gitignore.")
        if not any(INPUT_FORMATS[source.kind].has_fields for source in found.values()):
            self._note_unused_field_options()
        elif self._loose_files and self._options.read_as != "source":
            self.notes.append(
                f"Beside the data files, {self._loose_files[0].path} is read as a source file: one document, unless "
                "it is binary or a Git LFS pointer. Leave it out, or add --read-as data if it holds records."
            )
        if self._without_repository:
            source = self._without_repository[0]
            self.notes.append(
                f"No git repository is known for {source.path}, so it counts as a file of {source.root}. "
                "To say where each repository starts, give the folders themselves as inputs, such as 'repos/*'."
            )
        return list(found.values())

    def _refuse_unused_dataset_options(self) -> None:
        options = self._options
        if (options.split or options.dataset_config) and not self._datasets:
            raise FimError("--split and --dataset-config apply to datasets, and no input is one. Leave them out.")
        if options.revision and "hub" not in self._datasets:
            raise FimError(
                f"--revision {options.revision} applies to a Hub dataset given as owner/name, and no input is one. "
                "Leave it out; an hf:// URL names its own, as in hf://datasets/owner/name@REV."
            )
        if options.data_dir and not self._datasets - {"saved"}:
            raise FimError(
                f"--data-dir {options.data_dir} applies to a Hub dataset given as owner/name, or to a dataset's "
                "folder, and no input is one. Leave it out, and put the folder in the input's path."
            )

    def _note_unused_field_options(self) -> None:
        options = self._options
        for flag, name, own in (
            ("--text-field", options.text_field, "text"),
            ("--path-field", options.path_field, "path"),
            ("--language-field", options.language_field, None),
        ):
            if name not in (None, own):
                self.notes.append(
                    f"{flag} {brief(name)} has no effect: every input is read as source files, each one document. "
                    "Leave it out, or add --read-as data if they hold records."
                )

    def _one(self, typed: str) -> Iterable[Source]:
        given = without_file_scheme(typed)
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
        if _HUB_NAME.fullmatch(typed) and not recognise.kind_by_name(given) and not os.path.isdir(owner):
            return self._hub_dataset(given)
        raise FimError(f"The input {typed} does not exist. Check the path; a Hub dataset is owner/name.")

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
        root = os.path.abspath(base)
        for path in paths:
            if not os.path.isdir(path):
                yield from self._committed(root, [self._file(path, root)])
            elif "**" not in pattern:
                yield from self._committed(root, self._folder(path))

    def _committed(self, root: str, sources: Iterable[Source]) -> Iterator[Source]:
        for source in sources:
            if source.kind != "source" and folders.is_uncommitted(root, source.path):
                self.left_out["not_data"] += 1
            else:
                yield source

    def _folder(self, path: str) -> Iterable[Source]:
        options = self._options
        if options.read_as == "source":
            return self._tree(path)
        saved = hub.saved_sources(Path(path), options.split)
        if saved:
            self._datasets.add("saved")
            return saved
        if options.dataset_config or options.split or options.data_dir or hub.has_card(Path(path)):
            self._datasets.add("local")
            return self._committed(path, hub.folder_sources(path, options))
        walk = Walk(self._output, Counter())
        sizes = {file: _size(file) for file in walk.data_files(path)}
        is_settled = path in self._recorded_trees
        data = [] if is_settled else self._data_files(path, sizes)
        if data:
            self.left_out["output_folders"] += walk.left_out["output_folders"]
            return [self._file(file, path, is_data=True) for file in data]
        tree = self._tree(path)
        if options.is_grouped or options.holdout:
            self.notes += _about_inner_repositories(path)
        self.notes += folders.check_source_tree(path, sizes, {source.path for source in tree}, is_settled)
        return tree

    def _data_files(self, folder: str, sizes: folders.Sizes) -> list[str]:
        """The files to read as data, or none if the folder may be a source tree."""
        choose = folders.chosen_data_files if self._options.read_as == "data" else folders.data_files
        data = choose(folder, sizes)
        if data is None:
            return []
        self.notes += data.notes
        self.left_out["not_data"] += len(sizes) - len(data.paths)
        return data.paths

    def _tree(self, root: str) -> list[Source]:
        return [describe(file, "source", root) for file in Walk(self._output, self.left_out).source_files(root)]

    def _file(self, path: str, root: str, info: dict[str, Any] | None = None, is_data: bool = False) -> Source:
        source = describe(path, "source", root, info)
        read_as = self._options.read_as
        kind = "source" if read_as == "source" else recognise.kind_of(path, is_data or read_as == "data")
        if kind != "source":
            return source._replace(kind=kind, root="")
        if not language_of_path(path):
            self._loose_files.append(source)
        return self._in_its_repository(source) if self._options.is_grouped else source

    def _in_its_repository(self, source: Source) -> Source:
        """For a source file that was named or matched, and so came with no tree."""
        if source.path in self._recorded:
            return source._replace(root=self._recorded[source.path].root)
        repository = None if is_url(source.path) else self._enclosing_repository(os.path.dirname(source.path))
        if repository is None:
            self._without_repository.append(source)
            return source
        return source._replace(root=repository)

    def _remote(self, url: str) -> Iterable[Source]:
        root, is_folder, files = list_url(url)
        if not is_folder:
            return self._committed(root, [self._file(name, root, info) for name, info in files.items()])
        if self._options.read_as != "source":
            sizes = {name: info.get("size") or 0 for name, info in files.items()}
            is_settled = root in self._recorded_trees
            data = [] if is_settled else self._data_files(root, sizes)
            if data:
                return [self._file(name, root, files[name], is_data=True) for name in data]
            self.notes += folders.check_source_tree(root, sizes, files, is_settled)
        return [describe(name, "source", root, info) for name, info in files.items()]

    def _hub_dataset(self, name: str) -> list[Source]:
        self._datasets.add("hub")
        sources, notes = hub.hub_sources(name, self._options, self._recorded)
        self.notes += notes
        return sources


def _about_inner_repositories(folder: str) -> list[str]:
    inner = glob.glob(os.path.join(glob.escape(folder), "*", ".git"))
    if len(inner) < 2 or os.path.exists(os.path.join(folder, ".git")):
        return []
    return [
        f"{folder} holds {len(inner):,} git repositories, and is read as one. To keep them apart, give "
        f"'{os.path.join(folder, '*')}' as the input."
    ]


def _size(path: str) -> int:
    """A broken link is not taken for an empty file: it is reported if it is read."""
    try:
        return os.path.getsize(path)
    except OSError:
        return 1
