"""From what the user typed to a list of files, each with its format."""

import glob
import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.streams import is_url, without_file_scheme
from fim._core.input_options import ALL_SPLITS, InputOptions
from fim._filters.paths import vendored_folder
from fim._readers import folders, hub
from fim._readers.folders import holds_documents, kind_by_name, kind_of
from fim._readers.formats import INPUT_FORMATS
from fim._readers.sources import LeftOutPath, Piece, Source, Unit, describe, list_url
from fim._readers.trees import TreeFile, Walk, is_clone, is_project, work_tree
from fim._syntax.languages import language_of_path

# --- From what the user typed to a list of files, each with its format.

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


class _Local(NamedTuple):
    """A file or folder that was named, or that a glob matched."""

    path: str
    glob_root: str | None = None  # the folder at which that glob starts

    @property
    def root(self) -> str:
        return self.glob_root or os.path.dirname(self.path)


_Input = _Local | str  # a string is a URL or a Hub dataset


class Finder:
    """Lists the inputs in reading order, and keeps what was left out and notes for the user.

    The shell expands `repo/*` before we see it, so named paths get the rules that matched ones do.
    `recorded` are the sources of the run that is being resumed. It keeps their commits and their trees.
    """

    def __init__(self, options: InputOptions, output: Path, recorded: Sequence[Source] = ()) -> None:
        self._options = options
        self._output = os.path.realpath(output)
        self._recorded = {source.path: source for source in recorded}
        self._recorded_trees = {source.root for source in recorded if source.kind == "source"}
        self._datasets: set[str] = set()  # the kinds among the inputs: "hub", "local" and "saved"
        self._walk = Walk(self._output)
        self._in_trees: dict[_Local, TreeFile | LeftOutPath] = {}
        self._single_files: list[Source] = []  # that were named or matched
        self.left_out = self._walk.left_out
        self.notes: list[str] = []

    def find(self, inputs: Sequence[str]) -> list[Source]:
        expanded = self._with_whole_folders([each for typed in inputs for each in self._expanded(typed)])
        self._place_in_trees([each for each in expanded if isinstance(each, _Local)])
        sources = [source for each in expanded for source in self._sources(each)]
        self._leave_out_among_single_files()
        self._refuse_unused_dataset_options()
        left_out = {each.path for each in self.left_out} & {source.path for source in self._single_files}
        found: dict[str, Source] = {}
        for source in sources:
            if source.path in found:
                self.left_out.append(LeftOutPath(source.path, "repeated"))
            elif source.path not in left_out:
                found[source.path] = source
        if not found:
            example = f" Left out: {self.left_out[-1].path}, as {self.left_out[-1].reason}." if self.left_out else ""
            raise FimError(f"{', '.join(inputs)} holds no files to read.{example} Check the path and any .gitignore.")
        if not any(INPUT_FORMATS[source.kind].has_fields for source in found.values()):
            self._refuse_field_options()
        return list(found.values())

    def _expanded(self, typed: str) -> Sequence[_Input]:
        given = without_file_scheme(typed)
        if is_url(given):
            return [given]
        if os.path.lexists(given):
            return [_Local(os.path.abspath(given))]
        if re.search(r"[*?[]", given):
            return self._matches(given)
        owner, _, _ = given.partition("/")
        if _HUB_NAME.fullmatch(typed) and not kind_by_name(given) and not os.path.isdir(owner):
            return [given]
        raise FimError(f"The input {typed} does not exist. Check the path; a Hub dataset is owner/name.")

    def _matches(self, pattern: str) -> list[_Local]:
        # The leading folders that exist are names, not patterns, whatever brackets they hold.
        base = next(folder for folder in Path(pattern).parents if folder.is_dir())
        below_base = Path(pattern).relative_to(base).as_posix()
        if below_base in ("**", "**/*") and is_project(str(base)):
            return [_Local(os.path.abspath(base))]
        names = sorted(glob.glob(below_base, root_dir=base, recursive=True))
        paths = [os.path.abspath(base / name) for name in names]
        paths = [path for path in paths if not self._is_output(path)]
        if not paths:
            raise FimError(f"Nothing matches {pattern}. Check the pattern.")
        if "**" in pattern:  # it matches the folders' files too
            paths = [path for path in paths if not os.path.isdir(path)]
        return [_Local(path, os.path.abspath(base)) for path in paths]

    def _is_output(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._output)

    def _with_whole_folders(self, inputs: list[_Input]) -> list[_Input]:
        """Replaces all the entries of one source tree, as `repo/*` gives them, by that tree."""
        by_parent: dict[str, list[_Local]] = defaultdict(list)
        for each in inputs:
            if isinstance(each, _Local) and each.root == os.path.dirname(each.path):
                by_parent[each.root].append(each)
        replacements: dict[_Input, list[_Input]] = {}
        for parent, entries in by_parent.items():
            if self._are_a_whole_tree(parent, {entry.path for entry in entries}):
                replacements |= {entry: [] for entry in entries}
                replacements[entries[0]] = [_Local(parent)]
        return [new for each in inputs for new in replacements.get(each, [each])]

    def _are_a_whole_tree(self, folder: str, paths: set[str]) -> bool:
        if len(paths) < 2 or self._options.read_as == "data":
            return False
        has_only_code = any(map(language_of_path, paths)) and not any(map(folders.is_named_data, paths))
        if not (has_only_code or is_project(folder)):
            return False
        visible = glob.glob(os.path.join(glob.escape(folder), "*"))
        return all(path in paths or self._is_output(path) for path in visible)

    def _place_in_trees(self, inputs: list[_Local]) -> None:
        """Finds what the rules of their source trees say of the inputs.

        Where they would leave out all that was named of a tree, it is those very paths that the user wants.
        """
        groups: dict[str, list[_Local]] = defaultdict(list)
        for each in inputs:
            if self._options.read_as != "data" and not self._is_output(each.path):
                groups[each.glob_root or work_tree(each.root) or each.root].append(each)
        for group in groups.values():
            has_code = any(language_of_path(each.path) for each in group)
            members = [each for each in group if self._has_tree_rules(each, has_code)]
            if not members:
                continue
            root = os.path.commonpath([member.root for member in members])
            found = {member: self._in_tree(root, member.path) for member in members}
            if members[0].glob_root or any(isinstance(each, TreeFile) for each in found.values()):
                self._in_trees |= {each: place for each, place in found.items() if each.glob_root or len(members) > 1}

    def _in_tree(self, root: str, path: str) -> TreeFile | LeftOutPath:
        """A folder that is given becomes a root, and the filter could then not see its name."""
        if "vendored" in self._options.filter and os.path.isdir(path) and vendored_folder(path[len(root) :] + "/"):
            return LeftOutPath(path, "vendored_files")
        return self._walk.find(root, path)

    def _has_tree_rules(self, given: _Local, is_among_code: bool) -> bool:
        """A clone is read wherever it lies, and so is data that is not given among code."""
        if os.path.isdir(given.path):
            files = Walk(self._output).data_files(given.path)
            is_data = (kind_by_name(file) or folders.is_about_data(file) for file in files)
            is_in_a_project = bool(work_tree(given.root)) or is_project(given.root)
            return not is_clone(given.path) and is_in_a_project and not all(is_data)
        return (
            self._options.read_as == "source"
            or is_among_code
            or not (folders.is_named_data(given.path) or holds_documents(given.path))
        )

    def _has_code(self, folder: str) -> bool:
        return any(map(language_of_path, Walk(self._output).data_files(folder)))

    def _sources(self, given: _Input) -> list[Source]:
        if isinstance(given, str):
            return self._remote(given) if is_url(given) else self._hub_dataset(given)
        if self._is_output(given.path):
            raise FimError(f"The input {given.path} is, or lies in, the output folder. Choose another -o.")
        in_tree = self._in_trees.get(given)
        if isinstance(in_tree, LeftOutPath):
            self.left_out.append(in_tree)
            return []
        if os.path.isdir(given.path):
            return (
                self._committed(given.root, self._folder(given.path)) if given.glob_root else self._folder(given.path)
            )
        root = in_tree.repository if in_tree else given.root
        if self._options.is_grouped and not is_clone(root):
            root = self._walk.enclosing_repository(root) or root
        return self._single_file(given.path, root)

    def _single_file(self, path: str, root: str, info: dict[str, Any] | None = None) -> list[Source]:
        sources = self._committed(root, [self._file(path, root, info)])
        self._single_files += sources
        return sources

    def _leave_out_among_single_files(self) -> None:
        """Applies a data folder's rules to the files that `data/*` gives."""
        data = [source.path for source in self._single_files if source.kind != "source"]
        if not data:
            return
        has_code = any(language_of_path(source.path) for source in self._single_files)
        for source in self._single_files:
            if folders.is_about_data(source.path):
                self.left_out.append(LeftOutPath(source.path, "not_data"))
            elif source.kind == "source" and not has_code and source.path not in self._recorded:
                folders.refuse_stray_part(source, data)
        if self._options.split != ALL_SPLITS:
            self._leave_out("other_splits", folders.held_out_beside_training(data))

    def _committed(self, root: str, sources: list[Source]) -> list[Source]:
        uncommitted = [
            each.path for each in sources if each.kind != "source" and folders.is_uncommitted(root, each.path)
        ]
        return self._without(sources, "not_data", uncommitted)

    def _folder(self, path: str) -> list[Source]:
        options = self._options
        if options.read_as == "source":
            return self._tree(path)
        saved = hub.saved_sources(Path(path), options.split)
        if saved:
            self._datasets.add("saved")
            return saved
        names_a_split = options.split not in (None, ALL_SPLITS)
        if options.dataset_config or names_a_split or options.data_dir or hub.has_card(Path(path)):
            self._datasets.add("local")
            return self._committed(path, hub.folder_sources(path, options))
        is_a_tree = path in self._recorded_trees or (options.read_as != "data" and self._has_code(path))
        if not is_a_tree:
            walk = Walk(self._output)
            data = self._data_files(path, {file: _size(file) for file in walk.data_files(path)})
            if data:
                self.left_out += [each for each in walk.left_out if folders.may_hold_documents(each)]
                return [self._file(file, path, is_data=True) for file in data]
        return self._without_data_files(path, self._tree(path))

    def _data_files(self, folder: str, sizes: folders.Sizes) -> list[str]:
        """Returns the files to read as data, or none if the folder may be a source tree."""
        choose = folders.chosen_data_files if self._options.read_as == "data" else folders.data_files
        data = choose(folder, sizes)
        if not data:
            return []
        self._leave_out("not_data", sorted(sizes.keys() - data))
        held_out = set() if self._options.split == ALL_SPLITS else set(folders.other_splits(folder, data))
        self._leave_out("other_splits", sorted(held_out))
        return [file for file in data if file not in held_out]

    def _tree(self, root: str) -> list[Source]:
        return [describe(file.path, "source", file.repository) for file in self._walk.source_files(root)]

    def _without_data_files(self, folder: str, tree: list[Source]) -> list[Source]:
        data = folders.data_in_tree(tree)
        if not any(source.path in self._recorded for source in tree):
            folders.refuse_mixed_folder(folder, tree, data)
        return self._without(tree, "data_files", data) if self._options.filter else tree

    def _file(self, path: str, root: str, info: dict[str, Any] | None = None, is_data: bool = False) -> Source:
        source = describe(path, "source", root, info)
        read_as = self._options.read_as
        kind = "source" if read_as == "source" else kind_of(path, is_data or read_as == "data")
        return source if kind == "source" else source._replace(kind=kind, root="")

    def _remote(self, url: str) -> list[Source]:
        root, is_folder, files = list_url(url)
        if not is_folder:
            return [source for name, info in files.items() for source in self._single_file(name, root, info)]
        tree = [describe(name, "source", root, info) for name, info in files.items()]
        if self._options.read_as == "source":
            return tree
        data = [] if root in self._recorded_trees else self._data_files(root, {each.path: each.size for each in tree})
        if data:
            return [self._file(name, root, files[name], is_data=True) for name in data]
        return self._without_data_files(root, tree)

    def _hub_dataset(self, name: str) -> list[Source]:
        self._datasets.add("hub")
        sources, notes = hub.hub_sources(name, self._options, self._recorded)
        self.notes += notes
        return sources

    def _leave_out(self, statistic: str, paths: Iterable[str]) -> None:
        self.left_out += [LeftOutPath(path, statistic) for path in paths]

    def _without(self, sources: list[Source], statistic: str, paths: list[str]) -> list[Source]:
        self._leave_out(statistic, paths)
        unwanted = set(paths)
        return [source for source in sources if source.path not in unwanted]

    def _refuse_unused_dataset_options(self) -> None:
        options = self._options
        if (options.split not in (None, ALL_SPLITS) or options.dataset_config) and not self._datasets:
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

    def _refuse_field_options(self) -> None:
        options = self._options
        for flag, name, own in (
            ("--text-field", options.text_field, "text"),
            ("--path-field", options.path_field, "path"),
            ("--language-field", options.language_field, None),
        ):
            if name not in (None, own) and not self._recorded:
                raise FimError(
                    f"{flag} {short_repr(name)} applies to records, and every input is read as source files, each one "
                    "document. Leave it out, or add --read-as data if they hold records."
                )


def _size(path: str) -> int:
    """A broken link is not taken for an empty file: it is reported if it is read."""
    try:
        return os.path.getsize(path)
    except OSError:
        return 1


# --- Dividing the inputs into units of work. The plan never depends on the number of workers.

_SMALLEST = 4 * 2**20
_LARGEST = 256 * 2**20


def unit_size(total: int) -> int:
    """Small enough to spread a small corpus over workers, large enough to keep a large one to few files."""
    return min(max(total // 32, _SMALLEST), _LARGEST)


def plan(sources: Sequence[Source], size: int | None) -> list[Unit]:
    """A large file is divided where its format allows. Other files are put together until they fill a unit."""
    weights = [INPUT_FORMATS[source.kind].weight(source) for source in sources]
    if not size:
        size = unit_size(int(sum(weight for weight in weights if math.isfinite(weight))))
    units: list[Unit] = []
    room: float = 0  # in the last unit
    for source, weight in zip(sources, weights, strict=True):
        bounds = INPUT_FORMATS[source.kind].bounds(source, size) if weight > size * 1.5 else []
        if len(bounds) > 2:
            units += [[Piece(source, start, stop)] for start, stop in itertools.pairwise(bounds)]
            room = 0
            continue
        if room <= 0:
            units.append([])
            room = size
        units[-1].append(Piece(source))
        room -= weight
    return units
