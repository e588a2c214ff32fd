"""Problems from a file or from Python, checked."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fim._base.errors import FimError, brief, suggestion
from fim._base.jsonl import read_records
from infilling_eval._records import Problem

_FIELDS = [field.name for field in dataclasses.fields(Problem)]
_OPTIONAL = ("suffix", "canonical_solution")

Source = str | os.PathLike[str] | Iterable[Any]


def located(source: Source, what: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The records of a file or an iterable, each with its place for messages."""
    if isinstance(source, str | os.PathLike):
        yield from ((f"{source}, line {line}", record) for line, record in read_records(source))
        return
    for index, record in enumerate(source):
        record = record.to_dict() if isinstance(record, Problem) else record
        if not isinstance(record, Mapping):
            raise FimError(f"{what}[{index}] is {brief(record)}; give a dict.")
        yield f"{what}[{index}]", record


def task_id_of(record: Mapping[str, Any], place: str) -> str:
    """A whole number serves too, as some problem sets number their tasks."""
    task_id = record.get("task_id")
    return str(task_id) if type(task_id) is int else text_field(record, "task_id", place)


def text_field(record: Mapping[str, Any], name: str, place: str) -> str:
    if name not in record:
        raise FimError(f"{place}: there is no {name!r} field.{suggestion(name, map(str, record))} Add it.")
    if not isinstance(value := record[name], str):
        raise FimError(f"{place}: {name!r} is {'null' if value is None else brief(value)}; give a string.")
    return value


def read_problems(source: Source) -> list[Problem]:
    problems: dict[str, Problem] = {}
    for place, record in located(source.values() if isinstance(source, Mapping) else source, "problems"):
        task_id = task_id_of(record, place)
        given = [name for name in _FIELDS[1:] if name not in _OPTIONAL or record.get(name) is not None]
        problem = Problem(task_id=task_id, **{name: text_field(record, name, place) for name in given})
        if task_id in problems:
            raise FimError(f"{place}: task {task_id!r} is there twice. Give each problem its own id.")
        # Anything else would let every sample pass or fail without a test having run.
        if not problem.entry_point.strip() or "check" not in problem.test:
            raise FimError(f"{place}: `test` must define check(candidate), and `entry_point` must name the function.")
        problems[task_id] = problem
    if not problems:
        raise FimError(
            f"{source if isinstance(source, str | os.PathLike) else 'The list'} holds no problems. Check it."
        )
    return list(problems.values())
