"""What defines a kind of published record."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from infilling_eval._benchmarks.fields import Entry
from infilling_eval._records import Problem


class RecordKind(NamedTuple):
    title: str
    read: Callable[[Entry], Problem]
    marks: tuple[str, ...]  # its records have all of these fields; `a.b` is a field of the field `a`
    lacks: tuple[str, ...] = ("task_id", "test", "entry_point")  # and none of these, which keeps our own records out
    id_pattern: str = ""  # if its records have a `task_id` as ours do, all of that matches this
    benchmark: str | None = None  # the name of the set that they are from
    # Where several files hold the same tasks: what their names start with, and the one to read.
    usual_files: Mapping[str, str] = {}
    # Whether a problem's id is of our making, so that its record is not at fault if another has the same.
    has_made_id: Callable[[Problem], bool] = lambda problem: False
    # Why the id that a sample has is not one of ours, if that is the kind's doing.
    explain_id: Callable[[str], str | None] = lambda task_id: None
    caution: Callable[[Problem], str | None] = lambda problem: None  # for every score on that problem

    def fits(self, record: Mapping[str, Any]) -> bool:
        return all(_has(record, name) for name in self.marks) and self.could_be(record)

    def could_be(self, record: Mapping[str, Any]) -> bool:
        """Whether it would fit if it had all the marks."""
        if self.id_pattern and not re.fullmatch(self.id_pattern, str(record.get("task_id"))):
            return False
        # CrossCodeEval's scripts copy the id out of `metadata` when they add their `pred`.
        is_a_prediction = "pred" in record and _has(record, "metadata.task_id")
        return all(record.get(name) is None for name in self.lacks if not (is_a_prediction and name == "task_id"))


def _has(record: object, name: str) -> bool:
    outer, _, inner = name.partition(".")
    if not isinstance(record, Mapping) or outer not in record:
        return False
    return not inner or _has(record[outer], inner)
