"""Recognises files by their content, so that no command overwrites an input or a file of another kind.

`is_eval_file` also keeps what fim-eval wrote out of training data and tasks, since those files hold the answers.
"""

import json
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.jsonl import scan
from fim._base.records import Record

_SIDECAR_SUFFIXES = (".settings.json", ".summary.json")  # of samples, and of results
_HEAD = 1024  # bytes
_TASK_KEYS = ("task_id", "custom_id", "filtered_resps")  # ours, a batch's, and lm-evaluation-harness's


class FileKind(NamedTuple):
    name: str  # with its article
    is_one: Callable[[Path], bool]


def refuse_to_replace(output: Path, kind: FileKind, inputs: Iterable[object] = ()) -> None:
    """Raises FimError if writing `output` would replace an input, or a file that is not of this kind.

    Inputs that are not paths are passed over. A pipe, a device and an empty file hold nothing to lose.
    """
    if output.is_dir():
        raise FimError(f"{output} is a folder, and would have to be {kind.name}. Choose another -o.")
    if not output.is_file():
        return
    for source in inputs:
        if is_same_file(output, source):
            raise FimError(f"Writing {output} would replace the input {source}. Choose another -o.")
    if output.stat().st_size and not kind.is_one(output):
        raise FimError(
            f"Writing {output} would replace a file that is not {kind.name}. Choose another -o, or remove that file."
        )


def is_same_file(path: Path, source: object) -> bool:
    """Returns whether `source` names the same file, through a link, a hard link or another spelling."""
    return isinstance(source, str | os.PathLike) and path.exists() and os.path.exists(source) and path.samefile(source)


def holds_only(path: Path, is_of_the_kind: Callable[[Record], bool]) -> bool:
    """Returns whether a file has records, all of one kind. Its last line may be cut off."""
    has_records = False
    has_a_bad_line = False
    try:
        for _line, record in scan(path):
            if record is None:
                continue
            if has_a_bad_line:
                return False
            if not isinstance(record, dict):
                has_a_bad_line = True
            elif is_of_the_kind(record):
                has_records = True
            else:
                return False
    except FimError:  # it is not JSON Lines
        return False
    return has_records


def is_eval_file(path: str) -> bool:
    """Returns whether a file is problems, samples or results under any name, a sidecar of those, or a report."""
    for ending in _SIDECAR_SUFFIXES:
        if path.endswith(ending):
            stem = path.removesuffix(ending)
            if _has_tasks(stem) or _has_tasks(stem + ".jsonl"):
                return True
    return _has_tasks(path)


def is_report_page(path: str | Path) -> bool:
    """Returns whether a file is an HTML report that fim-eval wrote."""
    return _opens_a_report(_head(path))


def is_eval_text(text: str) -> bool:
    """Returns whether a file's text is problems, samples, results or a report."""
    if not text.startswith('{"'):
        return _opens_a_report(text[:_HEAD].encode(errors="replace"))
    try:
        return any(key in json.loads(text.partition("\n")[0]) for key in _TASK_KEYS)
    except (ValueError, RecursionError):
        return False


def _opens_a_report(head: bytes) -> bool:
    return head.startswith(b"<!doctype html>") and b"<title>Infilling report</title>" in head


def _has_tasks(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        if _head(path).startswith(b'{"') or path.endswith(".jsonl.gz"):
            _line, record = next(scan(path), (0, None))
            return isinstance(record, dict) and any(key in record for key in _TASK_KEYS)
        return is_report_page(path)
    except (OSError, FimError):  # whoever reads such a file reports it
        return False


def _head(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(_HEAD)
