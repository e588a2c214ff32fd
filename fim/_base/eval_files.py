"""Knowing the files that fim-eval writes. They hold the answers, so no training data and no task may come from them."""

import os
from pathlib import Path

from fim._base.errors import FimError
from fim._base.jsonl import scan

_BESIDE_RECORDS = (".settings.json", ".summary.json")  # of samples, and of results
_HEAD = 1024  # bytes
_MARKS = ("task_id", "custom_id", "filtered_resps")  # ours, a batch's, and lm-evaluation-harness's


def is_eval_file(path: str) -> bool:
    """Returns whether it is problems, samples or results under any name, a record beside them, or a report page."""
    for ending in _BESIDE_RECORDS:
        if path.endswith(ending):
            stem = path.removesuffix(ending)
            if _has_tasks(stem) or _has_tasks(stem + ".jsonl"):
                return True
    return _has_tasks(path)


def is_page(path: str | Path) -> bool:
    head = _head(path)
    return head.startswith(b"<!doctype html>") and b"<title>Infilling report</title>" in head


def _head(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(_HEAD)


def _has_tasks(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        if _head(path).startswith(b'{"') or path.endswith(".jsonl.gz"):
            _line, record = next(scan(path), (0, None))
            return isinstance(record, dict) and any(mark in record for mark in _MARKS)
        return is_page(path)
    except (OSError, FimError):  # whoever reads such a file reports it
        return False
