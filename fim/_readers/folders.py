"""Telling a folder of data files from a source tree, and one split from another. docs/transform.md has the rules."""

import io
import os
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.records import RECORD_LIMIT
from fim._base.streams import COMPRESSED, compression, is_lfs_pointer, is_url, open_raw, open_utf8
from fim._readers.formats import INPUT_FORMATS
from fim._readers.sources import LeftOutPath, Source
from fim._readers.trees import PROJECT_FILES, is_clone
from fim._syntax.languages import language_of_path

# --- Telling a file's format, by its name or its content.

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar", ".xlsx", ".xls", ".orc", ".avro", ".tfrecord")
_OTHER_PACKED = (".lz4", ".br", ".lzma", ".snappy", ".db", ".sqlite", ".sqlite3", ".duckdb", ".h5", ".pkl")
_TABLE = re.compile(r".*\.[ctp]sv(\.(\d+|gz|zstd?|bz2|xz))*", re.IGNORECASE | re.DOTALL)
_PART = re.compile(r"part-(\w-)?\d{5}[-\w]*(\.txt)?")  # as Spark and Hadoop name what they write
_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
_OPENS_A_RECORD = re.compile(rb'\s*(?P<array>\[\s*)?\{\s*"')
_HAS_TEXT = re.compile(rb'[{,]\s*"(text|content|code)"\s*:')
_PROBE = 2**16


def kind_by_name(path: str) -> str | None:
    """The data format that a file's name announces."""
    name = path.lower()
    for kind, input_format in INPUT_FORMATS.items():
        if name.endswith(input_format.suffixes):
            return kind
    return None


def kind_of(path: str, is_data: bool) -> str:
    """A file's format, by its name or else its content. With `is_data`, it is never taken for source code."""
    without_query = path.partition("?")[0] if is_url(path) else path
    kind = kind_by_name(without_query)
    if kind:
        return kind
    unreadable = (*_ARCHIVES, *_OTHER_PACKED) if is_data else _ARCHIVES
    if is_table(without_query) or without_query.lower().endswith(unreadable):
        raise FimError(f"{path} is not JSONL, Parquet or Arrow. Convert or unpack it, or add --read-as source.")
    if language_of_path(path) and not is_data:
        return "source"
    head = _head(path)
    kind = _kind_by_magic(head)
    if kind:
        return kind
    if is_data or is_part(path) or compression(head) or path.lower().endswith(COMPRESSED):
        return "jsonl"
    if is_lfs_pointer(head):
        return "source"
    with open_utf8(path) as stream:
        return "jsonl" if _OPENS_A_RECORD.match(stream.read(256)) else "source"


def is_table(path: str) -> bool:
    """Whether it is named as delimited text, which no format reads."""
    return bool(_TABLE.fullmatch(path))


def is_part(path: str) -> bool:
    return bool(_PART.fullmatch(os.path.basename(path)))


def is_packed(path: str) -> bool:
    return path.lower().endswith((*COMPRESSED, *_ARCHIVES, *_OTHER_PACKED))


def is_pointer(path: str) -> bool:
    """Whether Git LFS left it in place of the real file."""
    try:
        return is_lfs_pointer(_head(path))
    except FimError:  # whoever reads this one reports it
        return False


def holds_records(path: str) -> bool:
    """Returns whether the content is Parquet, Arrow or JSON records."""
    shape = _shape(path)
    return shape.has_text_field or shape.has_several_records


def holds_documents(path: str) -> bool:
    """Returns whether the content is Parquet, Arrow, or several JSON records with a text field."""
    shape = _shape(path)
    return shape.has_text_field and shape.has_several_records


class _Shape(NamedTuple):
    has_text_field: bool = False
    has_several_records: bool = False


def _shape(path: str) -> _Shape:
    if language_of_path(path) or path.lower().endswith(".ipynb"):
        return _Shape()
    try:
        if _kind_by_magic(_head(path)):
            return _Shape(has_text_field=True, has_several_records=True)
        with open_utf8(path) as stream:
            head = stream.peek(_PROBE)[:_PROBE]
            opening = _OPENS_A_RECORD.match(head)
            if opening is None:
                return _Shape()
            stream.read(opening.end())
            return _Shape(bool(_HAS_TEXT.search(head)), bool(opening["array"]) or _goes_on_as_lines(path, stream))
    except FimError:  # a source tree may hold any file; whoever reads this one reports it
        return _Shape()


def _goes_on_as_lines(path: str, stream: io.BufferedReader) -> bool:
    """From within a first object. One alone, as in settings.json or a.js.map, is no record unless nothing names it."""
    if not stream.readline(RECORD_LIMIT).rstrip().endswith(b"}"):
        return False
    return bool(_OPENS_A_RECORD.match(stream.read(256))) or not _EXTENSION.search(os.path.basename(path))


def _head(path: str) -> bytes:
    with open_raw(path) as raw:
        return raw.read(1024)


def _kind_by_magic(head: bytes) -> str | None:
    for kind, input_format in INPUT_FORMATS.items():
        if input_format.magic and head.startswith(input_format.magic):
            return kind
    return None


# --- Telling a folder of data files from a source tree, and one split from another. docs/transform.md has the rules.

_ABOUT_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|_success|_(common_)?metadata|.*\.crc", re.IGNORECASE)
_DATASET_INFOS = ("dataset_info.json", "dataset_infos.json")
_TRAINING = re.compile(r"(?<![a-z])train(ing)?(set|data)?(?![a-z])")
_HELD_OUT = re.compile(
    r"(?<![a-z])(test(ing)?|val|valid(ation)?|dev|evals?|evaluation|hold[-_]?out|held[-_]?out)(set|data)?(?![a-z])"
)
_UNCOMMITTED = re.compile(r"[/\\]_temporary[/\\]")
_LARGE_JSON = 2**20  # from here, a .json file is taken for data whatever its shape

Sizes = Mapping[str, int]  # a folder's files in reading order, each with its size


def is_uncommitted(folder: str, file: str) -> bool:
    """Whether it lies where Spark and Hadoop keep the output of tasks that have not finished."""
    return bool(_UNCOMMITTED.search(file, len(folder.rstrip("/\\"))))


def data_files(folder: str, sizes: Sizes) -> list[str]:
    """Returns the files to read if the folder holds nothing but data, and otherwise none."""
    files = _contents(folder, sizes)
    if not files or _is_project(folder, files) or not all(_may_be_data(file, sizes[file]) for file in files):
        return []
    named = next(filter(_is_named_records, files), None)
    unnamed = [file for file in files if named and not kind_by_name(file) and holds_records(file)]
    if unnamed:
        raise FimError(
            f"{folder} holds files that are named as data ({named}), and others with records that may be copies or "
            f"leftovers ({unnamed[0]}). Add --read-as data to read only the named ones, or name each file to read."
        )
    return files


def chosen_data_files(folder: str, sizes: Sizes) -> list[str]:
    """Returns the files to read, where the user has said that the folder is no source tree."""
    files = _contents(folder, sizes)
    chosen = set(filter(kind_by_name, files))
    if not any(map(_is_named_records, chosen)):
        chosen |= {file for file in files if holds_records(file) or is_pointer(file)}
    if not chosen:
        raise FimError(f"{folder} holds no JSONL, Parquet or Arrow file. Convert the data, or leave out --read-as.")
    return [file for file in files if file in chosen]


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
    """The innermost name that has a split's word decides, as in train_test_split/test.jsonl.

    Within a folder that is called train, a name must open with its word: train/web-dev.jsonl is for training.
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


def data_in_tree(tree: Sequence[Source]) -> list[str]:
    """Returns the files of a source tree that hold records, and so are no single documents."""
    paths = [source.path for source in tree if source.size]
    return [path for path in paths if is_named_data(path) or is_table(path) or is_part(path) or holds_documents(path)]


def refuse_mixed_folder(folder: str, tree: Sequence[Source], data: Sequence[str]) -> None:
    """Refuses a source tree with data files that may be what the user wants read.

    Within a project, data files are its fixtures, unless they lie at the top and hold documents.
    """
    projects = {source.root for source in tree if is_clone(source.root)}
    projects |= {os.path.dirname(source.path) for source in tree if os.path.basename(source.path) in PROJECT_FILES}
    within_projects = tuple(os.path.join(project, "") for project in projects)
    loose = {source.path: source.size for source in tree if not source.path.startswith(within_projects)}
    in_doubt = [file for file in data if file in loose and not is_table(file)]
    in_doubt += [file for file in data if os.path.dirname(file) == folder and holds_documents(file)]
    bulk = [file for file, size in loose.items() if size and (is_packed(file) or _is_other_data(file, size))]
    if 2 * sum(loose[file] for file in bulk) >= sum(source.size for source in tree):
        in_doubt += bulk
    if in_doubt:
        other = min({source.path for source in tree} - set(in_doubt), default=in_doubt[0])
        raise FimError(
            f"{folder} holds both data files ({in_doubt[0]}) and other files ({other}). "
            "Add --read-as data for the records in the data files, or --read-as source for a source tree."
        )


def refuse_stray_part(source: Source, data: Sequence[str]) -> None:
    """Refuses a file in no known language beside data files, since it may be a shard that opens in mid-record."""
    if source.size and not language_of_path(source.path):
        raise FimError(
            f"{source.path} is given beside data files ({data[0]}), and is neither records nor code in a known "
            "language. Leave it out, or add --read-as data if it holds records."
        )


def is_about_data(file: str) -> bool:
    """Returns whether it is a README, a licence or a mark that a tool leaves beside its data."""
    name = os.path.basename(file)
    return name in _DATASET_INFOS if kind_by_name(file) else bool(_ABOUT_DATA.fullmatch(name))


def may_hold_documents(left_out: LeftOutPath) -> bool:
    """For a data folder, where `.git` and `.DS_Store` are not worth listing."""
    return left_out.statistic != "hidden" or bool(kind_by_name(left_out.path))


def _contents(folder: str, sizes: Sizes) -> list[str]:
    """The files that say what the folder is."""
    return [file for file in sizes if not (is_uncommitted(folder, file) or _is_incidental(file, sizes[file]))]


def _is_incidental(file: str, size: int) -> bool:
    return is_about_data(file) or (size == 0 and not kind_by_name(file) and not language_of_path(file))


def _is_project(folder: str, files: list[str]) -> bool:
    return any(file[len(folder) :].lstrip("/\\") in PROJECT_FILES for file in files)


def is_named_data(file: str) -> bool:
    return bool(kind_by_name(file)) and not file.lower().endswith(".json")  # source trees have .json files


def _is_named_records(file: str) -> bool:
    return is_named_data(file) or (bool(kind_by_name(file)) and holds_records(file))


def _is_other_data(file: str, size: int) -> bool:
    if os.path.basename(file) in PROJECT_FILES:
        return False
    is_large_json = file.lower().endswith(".json") and (size >= _LARGE_JSON or is_pointer(file))
    return is_large_json or is_table(file) or is_part(file) or holds_records(file)


def _may_be_data(file: str, size: int) -> bool:
    """Among other files, a .json file or an archive need not be data. With nothing else there, it is."""
    return bool(kind_by_name(file)) or is_packed(file) or _is_other_data(file, size)
