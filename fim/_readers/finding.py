"""Lists the files that the user's paths, globs, URLs and Hub names stand for, and divides them into units of work."""

import glob
import itertools
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.git import Git
from fim._base.streams import is_url, without_file_scheme
from fim._core.input_options import ALL_SPLITS, InputOptions
from fim._filters.paths import vendored_folder
from fim._readers import folders, hub
from fim._readers.file_types import holds_documents, is_metadata_file, is_named_data, kind_by_name, kind_of
from fim._readers.formats import INPUT_FORMATS
from fim._readers.sources import LeftOutPath, Source, SourceRange, Unit, describe_source, list_url
from fim._readers.trees import STATE_FOLDER, TreeFile, Walk, is_clone, is_project, work_tree
from fim._syntax.languages import language_of_path

_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")
_MIN_UNIT_SIZE = 4 * 2**20
_MAX_UNIT_SIZE = 256 * 2**20


class _LocalInput(NamedTuple):
    """A file or folder that was named, or that a glob matched."""

    path: str
    glob_root: str | None = None  # the folder at which that glob starts

    @property
    def root(self) -> str:
        return self.glob_root or os.path.dirname(self.path)


_Input = _LocalInput | str  # a string is a URL or a Hub dataset


class InputFinder:
    """Lists the inputs in reading order, and keeps what was left out and notes for the user.

    The shell expands `repo/*` before we see it, so named paths get the rules that matched ones do.
    `recorded` are the sources of the run that is being resumed. It keeps their commits and their trees.
    """

    def __init__(self, options: InputOptions, output: Path, recorded: Sequence[Source] = ()) -> None:
        self._options = options
        self._output = os.path.realpath(output)
        self._recorded = {source.path: source for source in recorded}
        self._recorded_trees = {source.root for source in recorded if source.kind == "source"}
        self._dataset_kinds: set[str] = set()  # the kinds among the inputs: "hub", "local" and "saved"
        self._walk = Walk(self._output)
        self._tree_entries: dict[_LocalInput, TreeFile | LeftOutPath] = {}
        self._single_files: list[Source] = []  # that were named or matched
        self.left_out = self._walk.left_out
        self.notes: list[str] = []

    def find(self, inputs: Sequence[str]) -> list[Source]:
        """Returns each file to read once, with its format. Raises FimError if there is none."""
        expanded = self._merge_whole_trees([each for typed in inputs for each in self._expand(typed)])
        self._apply_tree_rules([each for each in expanded if isinstance(each, _LocalInput)])
        sources = [source for each in expanded for source in self._sources(each)]
        self._apply_data_rules()
        self._refuse_unused_dataset_options()
        found = self._without_repeats_or_left_out(sources)
        if self._options.until:
            found = self._as_committed(found, self._options.until)
        if not found:
            example = f" Left out: {self.left_out[-1].path}, as {self.left_out[-1].reason}." if self.left_out else ""
            raise FimError(f"{', '.join(inputs)} holds no files to read.{example} Check the path and any .gitignore.")
        if not any(INPUT_FORMATS[source.kind].has_fields for source in found):
            self._refuse_field_options()
        return found

    def _as_committed(self, sources: list[Source], until: str) -> list[Source]:
        """Returns the files that these sources' trees had then, in place of today's."""
        for source in [*self._single_files, *sources]:
            if source.kind != "source" or source in self._single_files or is_url(source.path):
                raise FimError(f"--until reads the history of whole folders, and not {source.path}. Give git clones.")
        self.left_out.clear()
        clones = [Git(root, "--until") for root in dict.fromkeys(source.root for source in sources)]
        young = [git for git in clones if git.top() and git.began_after(until)]
        if len(young) < len(clones):  # or the first of them names the fault
            self.notes += [f"{git.folder} began after {until}, so it gives no pairs and no tasks." for git in young]
            clones = [git for git in clones if git not in young]
        return [source for git in clones for source in self._committed_files(git, git.ancestor(until))]

    def _committed_files(self, git: Git, commit: str) -> Iterator[Source]:
        blobs = list(git.blobs(commit))
        state = f"/{STATE_FOLDER}/"
        outputs = tuple({blob.path.partition(state)[0] + "/" for blob in blobs if state in blob.path})
        for blob in blobs:
            path = os.path.join(git.folder, blob.path)
            if any(name.startswith(".") for name in blob.path.split("/")):
                self.left_out.append(LeftOutPath(path, "hidden"))
            elif blob.is_link:
                self.left_out.append(LeftOutPath(path, "links"))
            elif blob.path.startswith(outputs):
                self.left_out.append(LeftOutPath(path, "output_folders"))
            elif is_named_data(path):
                self.left_out.append(LeftOutPath(path, "data_files"))
            else:
                yield Source(path, "committed", blob.size, blob.object_id, git.folder)

    def _without_repeats_or_left_out(self, sources: list[Source]) -> list[Source]:
        left_out = {each.path for each in self.left_out} & {source.path for source in self._single_files}
        found: dict[str, Source] = {}
        for source in sources:
            if source.path in found:
                self.left_out.append(LeftOutPath(source.path, "repeated"))
            elif source.path not in left_out:
                found[source.path] = source
        return list(found.values())

    def _expand(self, typed: str) -> Sequence[_Input]:
        given = without_file_scheme(typed)
        if is_url(given):
            return [given]
        if os.path.lexists(given):
            return [_LocalInput(os.path.abspath(given))]
        if re.search(r"[*?[]", given):
            return self._glob(given)
        owner, _, _ = given.partition("/")
        if _HUB_NAME.fullmatch(typed) and not kind_by_name(given) and not os.path.isdir(owner):
            return [given]
        raise FimError(f"The input {typed} does not exist. Check the path; a Hub dataset is owner/name.")

    def _glob(self, pattern: str) -> list[_LocalInput]:
        # The leading folders that exist are names, not patterns, whatever brackets they hold.
        base = next(folder for folder in Path(pattern).parents if folder.is_dir())
        below_base = Path(pattern).relative_to(base).as_posix()
        if below_base in ("**", "**/*") and is_project(str(base)):
            return [_LocalInput(os.path.abspath(base))]
        names = sorted(glob.glob(below_base, root_dir=base, recursive=True))
        paths = [os.path.abspath(base / name) for name in names]
        paths = [path for path in paths if not self._is_output(path)]
        if not paths:
            raise FimError(f"Nothing matches {pattern}. Check the pattern.")
        if "**" in pattern:  # it matches the folders' files too
            paths = [path for path in paths if not os.path.isdir(path)]
        return [_LocalInput(path, os.path.abspath(base)) for path in paths]

    def _is_output(self, path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self._output)

    def _merge_whole_trees(self, inputs: list[_Input]) -> list[_Input]:
        """Replaces all the entries of one source tree, as `repo/*` gives them, by that tree."""
        by_parent: dict[str, list[_LocalInput]] = defaultdict(list)
        for each in inputs:
            if isinstance(each, _LocalInput) and each.root == os.path.dirname(each.path):
                by_parent[each.root].append(each)
        replacements: dict[_Input, list[_Input]] = {}
        for parent, entries in by_parent.items():
            if self._are_a_whole_tree(parent, {entry.path for entry in entries}):
                replacements |= {entry: [] for entry in entries}
                replacements[entries[0]] = [_LocalInput(parent)]
        return [new for each in inputs for new in replacements.get(each, [each])]

    def _are_a_whole_tree(self, folder: str, paths: set[str]) -> bool:
        if len(paths) < 2 or self._options.read_as == "data":
            return False
        has_only_code = any(map(language_of_path, paths)) and not any(map(is_named_data, paths))
        if not (has_only_code or is_project(folder)):
            return False
        visible = glob.glob(os.path.join(glob.escape(folder), "*"))
        return all(path in paths or self._is_output(path) for path in visible)

    def _apply_tree_rules(self, inputs: list[_LocalInput]) -> None:
        """Notes in `_tree_entries` whether its source tree's rules keep each input or leave it out.

        Where they would leave out all that was named of a tree, it is those very paths that the user wants.
        """
        groups: dict[str, list[_LocalInput]] = defaultdict(list)
        for each in inputs:
            if self._options.read_as != "data" and not self._is_output(each.path):
                groups[each.glob_root or work_tree(each.root) or each.root].append(each)
        for group in groups.values():
            has_code = any(language_of_path(each.path) for each in group)
            members = [each for each in group if self._has_tree_rules(each, has_code)]
            if not members:
                continue
            root = os.path.commonpath([member.root for member in members])
            found = {member: self._tree_entry(root, member.path) for member in members}
            if members[0].glob_root or any(isinstance(each, TreeFile) for each in found.values()):
                self._tree_entries |= {
                    each: entry for each, entry in found.items() if each.glob_root or len(members) > 1
                }

    def _tree_entry(self, root: str, path: str) -> TreeFile | LeftOutPath:
        """Returns what the tree at `root` makes of one path.

        A vendored folder is left out here: it would become a root, and the filter could then not see its name.
        """
        if "vendored" in self._options.filter and os.path.isdir(path) and vendored_folder(path[len(root) :] + "/"):
            return LeftOutPath(path, "vendored_files")
        return self._walk.find(root, path)

    def _has_tree_rules(self, given: _LocalInput, is_among_code: bool) -> bool:
        """Returns whether a source tree's rules, such as .gitignore, apply to an input.

        A clone is read wherever it lies, and so is data that is not given among code.
        """
        if os.path.isdir(given.path):
            files = Walk(self._output).data_files(given.path)
            is_data = (kind_by_name(file) or is_metadata_file(file) for file in files)
            is_in_a_project = bool(work_tree(given.root)) or is_project(given.root)
            return not is_clone(given.path) and is_in_a_project and not all(is_data)
        return (
            self._options.read_as == "source"
            or is_among_code
            or not (is_named_data(given.path) or holds_documents(given.path))
        )

    def _has_code(self, folder: str) -> bool:
        return any(map(language_of_path, Walk(self._output).data_files(folder)))

    def _sources(self, given: _Input) -> list[Source]:
        if isinstance(given, str):
            return self._url_sources(given) if is_url(given) else self._hub_sources(given)
        if self._is_output(given.path):
            raise FimError(f"The input {given.path} is, or lies in, the output folder. Choose another -o.")
        entry = self._tree_entries.get(given)
        if isinstance(entry, LeftOutPath):
            self.left_out.append(entry)
            return []
        if os.path.isdir(given.path):
            sources = self._folder_sources(given.path)
            return self._without_uncommitted(given.root, sources) if given.glob_root else sources
        root = entry.repository if entry else given.root
        if self._options.is_grouped and not is_clone(root):
            root = self._walk.enclosing_repository(root) or root
        return self._single_file_sources(given.path, root)

    def _single_file_sources(self, path: str, root: str, info: dict[str, Any] | None = None) -> list[Source]:
        sources = self._without_uncommitted(root, [self._file_source(path, root, info)])
        self._single_files += sources
        return sources

    def _apply_data_rules(self) -> None:
        """Applies a data folder's rules to the files that `data/*` gives."""
        data = [source.path for source in self._single_files if source.kind != "source"]
        if not data:
            return
        has_code = any(language_of_path(source.path) for source in self._single_files)
        for source in self._single_files:
            if is_metadata_file(source.path):
                self.left_out.append(LeftOutPath(source.path, "not_data"))
            elif source.kind == "source" and not has_code and source.path not in self._recorded:
                folders.refuse_stray_file(source, data)
        if self._options.split != ALL_SPLITS:
            self._leave_out("other_splits", folders.held_out_beside_training(data))

    def _without_uncommitted(self, root: str, sources: list[Source]) -> list[Source]:
        uncommitted = [
            each.path for each in sources if each.kind != "source" and folders.is_uncommitted(root, each.path)
        ]
        return self._without(sources, "not_data", uncommitted)

    def _folder_sources(self, path: str) -> list[Source]:
        """Returns a local folder's files: as a dataset, or else as data files, or else as a source tree."""
        options = self._options
        if options.read_as == "source":
            return self._tree_sources(path)
        saved = hub.saved_sources(Path(path), options.split)
        if saved:
            self._dataset_kinds.add("saved")
            return saved
        names_a_split = options.split not in (None, ALL_SPLITS)
        if options.dataset_config or names_a_split or options.data_dir or hub.has_configs(Path(path)):
            self._dataset_kinds.add("local")
            return self._without_uncommitted(path, hub.folder_sources(path, options))
        is_a_tree = path in self._recorded_trees or (options.read_as != "data" and self._has_code(path))
        if not is_a_tree:
            walk = Walk(self._output)
            data = self._data_files(path, {file: _size(file) for file in walk.data_files(path)})
            if data:
                self.left_out += [each for each in walk.left_out if folders.may_hold_documents(each)]
                return [self._file_source(file, path, is_data=True) for file in data]
        return self._without_fixtures(path, self._tree_sources(path))

    def _data_files(self, folder: str, sizes: folders.Sizes) -> list[str]:
        """Returns the files to read as data, or none if the folder may be a source tree."""
        choose = folders.forced_data_files if self._options.read_as == "data" else folders.data_files
        data = choose(folder, sizes)
        if not data:
            return []
        self._leave_out("not_data", sorted(sizes.keys() - data))
        held_out = set() if self._options.split == ALL_SPLITS else set(folders.other_splits(folder, data))
        self._leave_out("other_splits", sorted(held_out))
        return [file for file in data if file not in held_out]

    def _tree_sources(self, root: str) -> list[Source]:
        return [describe_source(file.path, "source", file.repository) for file in self._walk.source_files(root)]

    def _without_fixtures(self, folder: str, tree: list[Source]) -> list[Source]:
        if not any(source.path in self._recorded for source in tree):
            folders.refuse_mixed_folder(folder, tree)
        return self._without(tree, "data_files", folders.fixture_files(tree)) if self._options.filter else tree

    def _file_source(self, path: str, root: str, info: dict[str, Any] | None = None, is_data: bool = False) -> Source:
        source = describe_source(path, "source", root, info)
        read_as = self._options.read_as
        kind = "source" if read_as == "source" else kind_of(path, is_data or read_as == "data")
        return source if kind == "source" else source._replace(kind=kind, root="")

    def _url_sources(self, url: str) -> list[Source]:
        root, is_folder, files = list_url(url)
        if not is_folder:
            return [source for name, info in files.items() for source in self._single_file_sources(name, root, info)]
        tree = [describe_source(name, "source", root, info) for name, info in files.items()]
        if self._options.read_as == "source":
            return tree
        data = [] if root in self._recorded_trees else self._data_files(root, {each.path: each.size for each in tree})
        if data:
            return [self._file_source(name, root, files[name], is_data=True) for name in data]
        return self._without_fixtures(root, tree)

    def _hub_sources(self, name: str) -> list[Source]:
        self._dataset_kinds.add("hub")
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
        if (options.split not in (None, ALL_SPLITS) or options.dataset_config) and not self._dataset_kinds:
            raise FimError("--split and --dataset-config apply to datasets, and no input is one. Leave them out.")
        if options.revision and "hub" not in self._dataset_kinds:
            raise FimError(
                f"--revision {options.revision} applies to a Hub dataset given as owner/name, and no input is one. "
                "Leave it out; an hf:// URL names its own, as in hf://datasets/owner/name@REV."
            )
        if options.data_dir and not self._dataset_kinds - {"saved"}:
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
    """Returns a file's size, or 1 for a broken link, so that it is reported and not taken for an empty file."""
    try:
        return os.path.getsize(path)
    except OSError:
        return 1


def plan_units(sources: Sequence[Source], size: int | None) -> list[Unit]:
    """Divides the sources into units of about `size` bytes. The plan never depends on the number of workers.

    A large file is divided where its format allows. Other files are put together until they fill a unit.
    """
    weights = [INPUT_FORMATS[source.kind].weight(source) for source in sources]
    if not size:
        size = unit_size(int(sum(weight for weight in weights if math.isfinite(weight))))
    units: list[Unit] = []
    room: float = 0  # in the last unit
    for source, weight in zip(sources, weights, strict=True):
        bounds = INPUT_FORMATS[source.kind].bounds(source, size) if weight > size * 1.5 else []
        if len(bounds) > 2:
            units += [[SourceRange(source, start, stop)] for start, stop in itertools.pairwise(bounds)]
            room = 0
            continue
        if room <= 0:
            units.append([])
            room = size
        units[-1].append(SourceRange(source))
        room -= weight
    return units


def unit_size(total: int) -> int:
    """Returns the default bytes per unit: few enough to use all workers, and enough to keep the shards few."""
    return min(max(total // 32, _MIN_UNIT_SIZE), _MAX_UNIT_SIZE)
