"""Telling a folder of data files from a source tree. docs/transform.md states the rule."""

import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from fim._base.errors import FimError
from fim._inputs.recognise import holds_records, is_packed, is_part, is_pointer, is_table, kind_by_name
from fim._syntax.languages import language_of_path

_ABOUT_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|_success|_(common_)?metadata|.*\.crc", re.IGNORECASE)
_DATASET_INFOS = ("dataset_info.json", "dataset_infos.json")
_HELD_OUT = re.compile(r"[/\\](test|valid|validation)[-_./\\]")
_UNCOMMITTED = re.compile(r"[/\\]_temporary[/\\]")
_PROJECT_FILES = {
    *("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "build.gradle"),
    *("CMakeLists.txt", "composer.json", "Gemfile", "package-lock.json"),
}
_LARGE_JSON = 2**20  # from here, a .json file is taken for data whatever its shape

Sizes = Mapping[str, int]  # a folder's files in reading order, each with its size


class DataFiles(NamedTuple):
    paths: list[str]
    notes: list[str]  # for the user


def is_uncommitted(folder: str, file: str) -> bool:
    """Whether it lies where Spark and Hadoop keep the output of tasks that have not finished."""
    return bool(_UNCOMMITTED.search(file, len(folder.rstrip("/\\"))))


def data_files(folder: str, sizes: Sizes) -> DataFiles | None:
    """The files to read, if the folder holds nothing but data."""
    files = _contents(folder, sizes)
    if not files or _is_project(folder, files) or not all(_may_be_data(file, sizes[file]) for file in files):
        return None
    named = next(filter(_is_named_records, files), None)
    unnamed = [file for file in files if named and not kind_by_name(file) and holds_records(file)]
    if unnamed:
        raise FimError(
            f"{folder} holds files that are named as data ({named}), and others with records that may be copies or "
            f"leftovers ({unnamed[0]}). Add --read-as data to read only the named ones, or name each file to read."
        )
    return DataFiles(files, _held_out(folder, files))


def chosen_data_files(folder: str, sizes: Sizes) -> DataFiles:
    """The files to read, where the user has said that the folder is no source tree."""
    files = _contents(folder, sizes)
    chosen = set(filter(kind_by_name, files))
    if not any(map(_is_named_records, chosen)):
        chosen |= {file for file in files if holds_records(file) or is_pointer(file)}
    if not chosen:
        raise FimError(f"{folder} holds no JSONL, Parquet or Arrow file. Convert the data, or leave out --read-as.")
    paths = [file for file in files if file in chosen]
    notes = _held_out(folder, paths)
    unread = [file for file in files if file not in chosen and (_may_be_data(file, sizes[file]) or is_pointer(file))]
    if unread:
        notes.append(f"{_count(unread)} passed over, such as {unread[0]}. To read one, convert it or name it.")
    return DataFiles(paths, notes)


def check_source_tree(folder: str, sizes: Sizes, tree: Collection[str], is_settled: bool = False) -> list[str]:
    """Refuses a folder whose data files leave in doubt that it is a source tree, of which `tree` would be read.

    Returns notes for the user. With `is_settled`, a run has begun to read it as one, and nothing is refused.
    """
    files = _contents(folder, sizes)
    data = [file for file in files if _is_named_data(file) or (file in tree and _is_other_data(file, sizes[file]))]
    counted = list(filter(_is_named_data, data)) if _is_project(folder, files) else data
    has_most_files = 2 * len(counted) >= len(files)
    has_most_bytes = 2 * sum(sizes[file] for file in counted) >= sum(sizes[file] for file in files)
    is_in_doubt = has_most_files or (has_most_bytes and not any(map(language_of_path, files)))
    if counted and is_in_doubt and not is_settled:
        other = min(set(files) - set(counted), default=files[0])
        raise FimError(
            f"{folder} holds both data files ({counted[0]}) and other files ({other}). "
            "Add --read-as data for the records in the data files, or --read-as source for a source tree."
        )
    packed = [file for file in files if file in tree and is_packed(file)]
    if not data and 2 * sum(sizes[file] for file in packed) >= sum(sizes[file] for file in files):
        data = packed
    if not data:
        return []
    return [
        f"{folder} is read as a source tree, so {_count(data)} not read as records, such as "
        f"{max(data, key=sizes.__getitem__)}: each is one document, unless it is binary or ignored. For their "
        "records, add --read-as data. If this is meant, add --read-as source."
    ]


def _contents(folder: str, sizes: Sizes) -> list[str]:
    """The files that say what the folder is."""
    return [file for file in sizes if not (is_uncommitted(folder, file) or _is_incidental(file, sizes[file]))]


def _is_incidental(file: str, size: int) -> bool:
    name = os.path.basename(file)
    if kind_by_name(file):
        return name in _DATASET_INFOS
    return bool(_ABOUT_DATA.fullmatch(name)) or (size == 0 and not language_of_path(file))


def _is_project(folder: str, files: list[str]) -> bool:
    return any(file[len(folder) :].lstrip("/\\") in _PROJECT_FILES for file in files)


def _is_named_data(file: str) -> bool:
    return bool(kind_by_name(file)) and not file.lower().endswith(".json")  # source trees have .json files


def _is_named_records(file: str) -> bool:
    return _is_named_data(file) or (bool(kind_by_name(file)) and holds_records(file))


def _is_other_data(file: str, size: int) -> bool:
    if os.path.basename(file) in _PROJECT_FILES:
        return False
    is_large_json = file.lower().endswith(".json") and (size >= _LARGE_JSON or is_pointer(file))
    return is_large_json or is_table(file) or is_part(file) or holds_records(file)


def _may_be_data(file: str, size: int) -> bool:
    """Among other files, a .json file or an archive need not be data. With nothing else there, it is."""
    return bool(kind_by_name(file)) or is_packed(file) or _is_other_data(file, size)


def _held_out(folder: str, files: list[str]) -> list[str]:
    held_out = [file for file in files if _HELD_OUT.search(file, len(folder))]
    if held_out:
        return [f"Every data file is read, {held_out[0]} too. To take one split, add --split train."]
    return []


def _count(files: list[str]) -> str:
    return "1 data file is" if len(files) == 1 else f"{len(files):,} data files are"
