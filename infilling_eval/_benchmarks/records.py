"""What a benchmark's record reader is made of: `RecordKind`, and functions that read and check one field."""

import json
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError, short_repr, suggestion
from infilling_eval._records import HOLE, Problem


class Entry(NamedTuple):
    """A record, and where it was read."""

    record: Mapping[str, Any]
    place: str  # for messages
    file: Path | None = None
    is_one_of_many: bool = False  # whether its file was found in a folder, or by a benchmark's name


_STDIO_TESTS_WANTED = 'a list of tests, or its JSON, such as [{"input": "1 2", "output": ["3"]}]'


class RecordKind(NamedTuple):
    """How to recognize and read the records that a benchmark publishes."""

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
    warning_for: Callable[[Problem], str | None] = lambda problem: None  # shown with every score on that problem

    def fits(self, record: Mapping[str, Any]) -> bool:
        return all(_has(record, name) for name in self.marks) and self.could_be(record)

    def could_be(self, record: Mapping[str, Any]) -> bool:
        """Whether it would fit if it had all the marks."""
        if self.id_pattern and not re.fullmatch(self.id_pattern, str(record.get("task_id"))):
            return False
        # CrossCodeEval's scripts copy the id out of `metadata` when they add their `pred`.
        is_a_prediction = "pred" in record and _has(record, "metadata.task_id")
        return all(record.get(name) is None for name in self.lacks if not (is_a_prediction and name == "task_id"))


def text_field(record: Mapping[str, Any], name: str, place: str) -> str:
    value = _required(record, name, place)
    if not isinstance(value, str):
        raise wrong_type(name, value, place, "a string")
    return value


def filled_text(record: Mapping[str, Any], name: str, place: str) -> str:
    value = text_field(record, name, place)
    if not value.strip():
        raise wrong_type(name, value, place, "a string that is not blank")
    return value


def optional_text(record: Mapping[str, Any], name: str, place: str) -> str | None:
    if record.get(name) is None:
        return None
    return text_field(record, name, place)


def identifier(record: Mapping[str, Any], name: str, place: str) -> str:
    """Returns a field as an id. An integer serves too, as some problem sets number their tasks."""
    if type(record.get(name)) is int:
        return str(record[name])
    return text_field(record, name, place)


def metadata_of(entry: Entry) -> tuple[Mapping[str, Any], str]:
    """The record's `metadata`, and the place of that."""
    value = _required(entry.record, "metadata", entry.place)
    if not isinstance(value, Mapping):
        raise wrong_type("metadata", value, entry.place, "an object")
    return value, f"{entry.place}, metadata"


def wrong_type(name: str, value: object, place: str, wanted: str) -> FimError:
    shown = "null" if value is None else short_repr(value)
    return FimError(f"{place}: {name!r} is {shown}; give {wanted}.")


def _required(record: Mapping[str, Any], name: str, place: str) -> object:
    if name not in record:
        raise FimError(f"{place}: there is no {name!r} field.{suggestion(name, map(str, record))} Add it.")
    return record[name]


def stdio_test(record: Mapping[str, Any], name: str, place: str, adapt_input: Callable[[str], str] = str) -> str:
    """Returns a field of tests by input and output as canonical JSON, or an empty string if it lists none."""
    cases = record.get(name)
    if isinstance(cases, str):
        try:
            cases = json.loads(cases)
        except (ValueError, RecursionError):
            raise wrong_type(name, cases, place, _STDIO_TESTS_WANTED) from None
    if not isinstance(cases, list | tuple):
        raise wrong_type(name, cases, place, _STDIO_TESTS_WANTED)
    checked = [_case(case, f"{place}, {name}[{index}]", adapt_input) for index, case in enumerate(cases)]
    return sys.intern(json.dumps(checked)) if checked else ""  # many tasks share their tests, which can be long


def frame_of(record: Mapping[str, Any], name: str, place: str) -> str:
    frame = optional_text(record, name, place) or ""
    if frame and HOLE not in frame:
        raise FimError(f"{place}: {name!r} has no {HOLE}, so no completion would run. Put that where the middle goes.")
    return frame


def _case(case: object, place: str, adapt_input: Callable[[str], str]) -> dict[str, Any]:
    if not isinstance(case, Mapping):
        raise FimError(f"{place} is {short_repr(case)}; give an object with an `input` and an `output`.")
    given, outputs = case.get("input"), case.get("output")
    if not isinstance(given, str):
        raise wrong_type("input", given, place, "a string")
    if isinstance(outputs, str):
        outputs = [outputs]
    if not isinstance(outputs, list | tuple) or not outputs or not all(isinstance(one, str) for one in outputs):
        raise wrong_type("output", outputs, place, "a list of the one or more strings that are right")
    return {"input": adapt_input(given), "output": list(outputs)}


def _has(record: object, name: str) -> bool:
    outer, _, inner = name.partition(".")
    if not isinstance(record, Mapping) or outer not in record:
        return False
    return not inner or _has(record[outer], inner)
