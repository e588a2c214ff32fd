"""Problems from a file or from Python, checked."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fim._base.errors import FimError, brief, suggestion
from fim._base.jsonl import read_records
from infilling_eval._records import Problem

Source = str | os.PathLike[str] | Iterable[Any]  # a file of records, or the records themselves


def read_problems(source: Source) -> list[Problem]:
    if isinstance(source, Mapping):  # by task id, as the reference harness holds them
        source = source.values()
    problems: dict[str, Problem] = {}
    for place, record in located(source, "problems"):
        problem = _problem_from(record, place)
        if problem.task_id in problems:
            raise FimError(f"{place}: task {problem.task_id!r} is there twice. Give each problem its own id.")
        # Anything else would let every sample pass or fail without a test having run.
        if not problem.entry_point.strip() or "check" not in problem.test:
            raise FimError(f"{place}: `test` must define check(candidate), and `entry_point` must name the function.")
        problems[problem.task_id] = problem
    if not problems:
        name = source if isinstance(source, str | os.PathLike) else "The list"
        raise FimError(f"{name} holds no problems. Check it.")
    return list(problems.values())


def located(source: Source, what: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The records of a file or an iterable, each after its place for messages."""
    if isinstance(source, str | os.PathLike):
        for line, record in read_records(source):
            yield f"{source}, line {line}", record
        return
    for index, item in enumerate(source):
        place = f"{what}[{index}]"
        if isinstance(item, Problem):
            yield place, item.to_dict()
        elif isinstance(item, Mapping):
            yield place, item
        else:
            raise FimError(f"{place} is {brief(item)}; give a dict.")


def task_id_of(record: Mapping[str, Any], place: str) -> str:
    """A whole number serves too, as some problem sets number their tasks."""
    if type(record.get("task_id")) is int:
        return str(record["task_id"])
    return _text(record, "task_id", place)


def _problem_from(record: Mapping[str, Any], place: str) -> Problem:
    return Problem(
        task_id=task_id_of(record, place),
        entry_point=_text(record, "entry_point", place),
        prompt=_text(record, "prompt", place),
        suffix=_optional_text(record, "suffix", place) or "",
        canonical_solution=_optional_text(record, "canonical_solution", place),
        test=_text(record, "test", place),
    )


def _optional_text(record: Mapping[str, Any], name: str, place: str) -> str | None:
    if record.get(name) is None:
        return None
    return _text(record, name, place)


def _text(record: Mapping[str, Any], name: str, place: str) -> str:
    if name not in record:
        raise FimError(f"{place}: there is no {name!r} field.{suggestion(name, map(str, record))} Add it.")
    value = record[name]
    if not isinstance(value, str):
        shown = "null" if value is None else brief(value)
        raise FimError(f"{place}: {name!r} is {shown}; give a string.")
    return value
