"""Decides whether a folder is data or a source tree, and which data files belong to a held-out split.

A folder that holds only data files is data, and any other is a source tree. A source tree may hold data files only as
the fixtures of a project, which is a git clone or a folder with a file such as pyproject.toml. Otherwise it is refused
until `--read-as` says which is meant. A file of documents at the top of the folder is never a fixture, and a folder
with a dataset card is no project. A part of a clone, such as its `src`, may have fixtures in its subfolders, unless
they hold documents.

A README, a licence and the markers that Spark leaves count for neither side. See docs/transform.md.
"""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from fim._base.errors import FimError
from fim._base.streams import is_lfs_pointer
from fim._readers.file_types import (
    holds_documents,
    holds_records,
    is_container,
    is_metadata_file,
    is_named_data,
    is_spark_part,
    is_table,
    kind_by_name,
    read_head,
)
from fim._readers.hub import has_dataset_card
from fim._readers.sources import LeftOutPath, Source
from fim._readers.trees import PROJECT_FILES, is_clone
from fim._syntax.languages import language_of_path

_TRAINING = re.compile(r"(?<![a-z])train(ing)?(set|data)?(?![a-z])")
_HELD_OUT = re.compile(
    r"(?<![a-z])(test(ing)?|val|valid(ation)?|dev|evals?|evaluation|hold[-_]?out|held[-_]?out)(set|data)?(?![a-z])"
)
_UNCOMMITTED = re.compile(r"[/\\]_temporary[/\\]")
_LARGE_JSON = 2**20  # from here, a .json file is taken for data whatever its content

Sizes = Mapping[str, int]  # a folder's files in reading order, each with its size


def data_files(folder: str, sizes: Sizes) -> list[str]:
    """Returns the files to read if the folder holds nothing but data, and otherwise none."""
    files = _content_files(folder, sizes)
    if any(file[len(folder) :].lstrip("/\\") in PROJECT_FILES for file in files):
        return []
    # With nothing but data beside it, any .json file is data too.
    if not all(kind_by_name(file) or _is_data_file(file, sizes[file]) for file in files):
        return []
    named = next(filter(_is_named_records, files), None)
    unnamed = [file for file in files if named and not kind_by_name(file) and holds_records(file)]
    if unnamed:
        raise FimError(
            f"{folder} holds files that are named as data ({named}), and others with records that may be copies or "
            f"leftovers ({unnamed[0]}). Add --read-as data to read only the named ones, or name each file to read."
        )
    return files


def forced_data_files(folder: str, sizes: Sizes) -> list[str]:
    """Returns the files to read under `--read-as data`."""
    files = _content_files(folder, sizes)
    chosen = set(filter(kind_by_name, files))
    if not any(map(_is_named_records, chosen)):
        chosen |= {file for file in files if holds_records(file) or is_pointer(file)}
    if not chosen:
        raise FimError(f"{folder} holds no JSONL, Parquet or Arrow file. Convert the data, or leave out --read-as.")
    return [file for file in files if file in chosen]


def refuse_mixed_folder(folder: str, tree: Sequence[Source]) -> None:
    """Raises FimError if a source tree holds a data file that is not a project's fixture."""
    projects = {source.root for source in tree if is_clone(source.root)}
    projects |= {os.path.dirname(source.path) for source in tree if os.path.basename(source.path) in PROJECT_FILES}
    if has_dataset_card(Path(folder)):  # a clone of a Hub dataset, with its loading script
        projects.discard(folder)
    project_prefixes = tuple(os.path.join(project, "") for project in projects)
    is_part_of_a_clone = any(is_clone(str(above)) for above in Path(folder).parents)

    def may_be_the_corpus(source: Source) -> bool:
        if source.path.startswith(project_prefixes):
            return os.path.dirname(source.path) == folder and holds_documents(source.path)
        if is_part_of_a_clone and os.path.dirname(source.path) != folder:
            return holds_documents(source.path)
        return _is_data_file(source.path, source.size)

    data = [source.path for source in tree if source.size and may_be_the_corpus(source)]
    if data:
        other = min({source.path for source in tree} - set(data), default=data[0])
        raise FimError(
            f"{folder} holds both data files ({data[0]}) and other files ({other}). Add --read-as data to read the "
            "records in the data files, or --read-as source to read each file as one document."
        )


def refuse_stray_file(source: Source, data: Sequence[str]) -> None:
    """Refuses a file in no known language beside data files, since it may be a shard that opens in mid-record."""
    if source.size and not language_of_path(source.path):
        raise FimError(
            f"{source.path} is given beside data files ({data[0]}), and is neither records nor code in a known "
            "language. Leave it out, or add --read-as data if it holds records."
        )


def fixture_files(tree: Sequence[Source]) -> list[str]:
    """Returns the files of a source tree that hold records, and so are not one document each."""
    paths = [source.path for source in tree if source.size]
    return [
        path for path in paths if is_named_data(path) or is_table(path) or is_spark_part(path) or holds_documents(path)
    ]


def may_hold_documents(left_out: LeftOutPath) -> bool:
    """Returns whether a path left out of a data folder is worth listing, as `.git` and `.DS_Store` are not."""
    return left_out.statistic != "hidden" or bool(kind_by_name(left_out.path))


def is_uncommitted(folder: str, file: str) -> bool:
    """Returns whether a file lies where Spark and Hadoop keep the output of unfinished tasks."""
    return bool(_UNCOMMITTED.search(file, len(folder.rstrip("/\\"))))


def is_pointer(path: str) -> bool:
    """Returns whether Git LFS left a pointer in place of the real file."""
    try:
        return is_lfs_pointer(read_head(path))
    except FimError:  # whoever reads this one reports it
        return False


def _content_files(folder: str, sizes: Sizes) -> list[str]:
    """Returns the files that say what the folder is: all but metadata, empty markers and uncommitted output."""
    files = []
    for file, size in sizes.items():
        is_empty_marker = size == 0 and not kind_by_name(file) and not language_of_path(file)
        if not (is_metadata_file(file) or is_empty_marker or is_uncommitted(folder, file)):
            files.append(file)
    return files


def _is_data_file(file: str, size: int) -> bool:
    """Returns whether a file is data in any format, including those that we cannot read."""
    if os.path.basename(file) in PROJECT_FILES:
        return False
    if is_named_data(file) or is_table(file) or is_spark_part(file) or is_container(file):
        return True
    is_large_json = file.lower().endswith(".json") and (size >= _LARGE_JSON or is_pointer(file))
    return is_large_json or holds_records(file)


def _is_named_records(file: str) -> bool:
    return is_named_data(file) or (bool(kind_by_name(file)) and holds_records(file))


def other_splits(folder: str, files: Sequence[str]) -> list[str]:
    """Returns the data files whose names, within the folder, put them in a held-out split.

    A folder that has just one such split, and nothing else, is read.
    """
    splits = {file: _held_out_split(file[len(folder) :]) for file in files}
    held_out = [file for file in files if splits[file]]
    if len(held_out) < len(files):
        return held_out
    names = sorted(set(map(str, splits.values())))
    if len(names) > 1:
        raise FimError(f"{folder} has no training split, only {', '.join(names)}. Give --split with one, or with all.")
    return []


def held_out_beside_training(files: Sequence[str]) -> list[str]:
    """Returns, of files that were named or matched, those of a held-out split, if a training split is among them."""
    folder = os.path.dirname(os.path.commonprefix(files))  # noqa: RUF071 (these may be URLs)
    has_training = any(_TRAINING.search(file[len(folder) :].lower()) for file in files)
    return other_splits(folder, files) if has_training else []


def _held_out_split(name: str) -> str | None:
    """Returns the held-out split that a path names, if any.

    The innermost name that has a split's word decides, as in train_test_split/test.jsonl. Within a folder that is
    called train, a name must open with its word: train/web-dev.jsonl is for training.
    """
    parts = re.split(r"[/\\]", name.lower())
    find_held_out = _HELD_OUT.match if any(map(_TRAINING.fullmatch, parts)) else _HELD_OUT.search
    for part in reversed(parts):
        held_out = find_held_out(part)
        if held_out:
            return held_out.group()
        if _TRAINING.search(part):
            return None
    return None
