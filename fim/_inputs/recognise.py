"""Telling a file's format, and a folder of data files from a source tree."""

import os
import re
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.streams import compression, is_url, open_raw, open_utf8
from fim._inputs.formats import INPUT_FORMATS
from fim._syntax.languages import language_of_path

_UNREADABLE = (".csv", ".tsv", ".zip", ".tar", ".tgz", ".tar.gz", ".xlsx")
_OPENS_A_RECORD = re.compile(rb'\s*(\[\s*)?\{\s*"')
_ABOUT_DATA = re.compile(r"(readme|licen[cs]e)(\.\w+)?|_success|_(common_)?metadata|.*\.crc", re.IGNORECASE)
_DATASET_INFOS = ("dataset_info.json", "dataset_infos.json")
_HELD_OUT = re.compile(r"[/\\](test|valid|validation)[-_./\\]")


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
    if path.lower().endswith(_UNREADABLE):
        raise FimError(f"{path} is not JSONL, Parquet or Arrow. Convert or unpack it, or add --read-as source.")
    if language_of_path(path) and not is_data:
        return "source"
    with open_raw(path) as raw:
        head = raw.read(16)
    for kind, input_format in INPUT_FORMATS.items():
        if input_format.magic and head.startswith(input_format.magic):
            return kind
    if is_data or compression(head):
        return "jsonl"
    with open_utf8(path) as stream:
        return "jsonl" if _OPENS_A_RECORD.match(stream.read(256)) else "source"


class DataFiles(NamedTuple):
    paths: list[str]  # none where the folder is a source tree
    note: str | None = None  # for the user


def data_files(folder: str, files: list[str], is_data: bool) -> DataFiles:
    """Which of a folder's files to read as data. With `is_data`, the user has said that it is no source tree."""
    data = []
    others = []
    for file in files:
        name = os.path.basename(file)
        if kind_by_name(file):
            if name not in _DATASET_INFOS:
                data.append(file)
        elif not _ABOUT_DATA.fullmatch(name):
            others.append(file)
    if others and not is_data:
        return _source_tree(folder, data, others)
    if others and not data:
        raise FimError(f"{folder} holds no JSONL, Parquet or Arrow file. Leave out --read-as data.")
    held_out = [file for file in data if _HELD_OUT.search(file[len(folder) :])]
    if held_out:
        return DataFiles(data, f"Every data file is read, {held_out[0]} too. To take one split, add --split train.")
    return DataFiles(data)


def _source_tree(folder: str, data: list[str], others: list[str]) -> DataFiles:
    """A folder with other files is a source tree, unless its data files leave that in doubt."""
    surely_data = [file for file in data if not file.lower().endswith(".json")]  # source trees have .json files
    if any(map(language_of_path, others)):
        is_in_doubt = bool(surely_data) and len(others) <= len(data)
    else:
        is_in_doubt = bool(data)
    if is_in_doubt:
        raise FimError(
            f"{folder} holds both data files ({(surely_data or data)[0]}) and other files ({others[0]}). "
            "Add --read-as data for the records in the data files, or --read-as source for a source tree."
        )
    if surely_data:
        return DataFiles(
            [],
            f"{folder} is read as a source tree, so a data file such as {surely_data[0]} is one document. "
            "For the records in its data files, add --read-as data.",
        )
    return DataFiles([])
