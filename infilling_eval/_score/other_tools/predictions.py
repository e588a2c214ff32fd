"""What a benchmark's own scripts write: each published record, with the model's text in one more field.

CrossCodeEval's add `pred`, RepoCoder's `choices`, and Qwen's for SantaCoder FIM `model_gen`.
"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError, brief
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.fields import Entry, text
from infilling_eval._benchmarks.kinds import kind_of
from infilling_eval._benchmarks.problems import task_id_of
from infilling_eval._benchmarks.registry import find_benchmark
from infilling_eval._records import Problem
from infilling_eval._score.other_tools.reader import Item, Reader, Sample

_FIELDS = ("pred", "choices", "model_gen")
_QWEN_PROTOCOL = "santacoder-qwen"


class _Line(NamedTuple):
    place: str
    record: Mapping[str, Any]


class Predictions(Reader):
    """Where no benchmark is given, the file's records are the problems, so its lines wait for its end."""

    _waiting: list[_Line] | None = None

    def knows(self, item: Item) -> bool:
        if isinstance(item, list) or not any(name in item for name in _FIELDS):
            return False
        return kind_of(item) is not None or ("pred" in item and "task_id" in item)

    def read(self, item: Mapping[str, Any], place: str) -> Iterable[Sample]:
        if kind_of(item) is None:  # some scripts keep only the id
            return _samples(_Line(place, item), self.tasks.find(task_id_of(item, place), place))
        if self.tasks.benchmark:
            return _samples(_Line(place, item), self.tasks.find_record(item, place))
        self._waiting = self._waiting or []
        self._waiting.append(_Line(place, item))
        return ()

    def finish(self) -> Iterable[Sample]:
        if not self._waiting:
            return
        self.tasks.benchmark = self.tasks.benchmark or self._benchmark_of(self._waiting)
        for line in self._waiting:
            yield from _samples(line, self.tasks.find_record(line.record, line.place))

    def _benchmark_of(self, lines: list[_Line]) -> Benchmark:
        """The file itself where it can serve, since a report can then read the problems from it again."""
        records = {_problem_of(line): line.record for line in lines}
        if os.path.isfile(self.name) and len(records) == len(lines):
            return find_benchmark(Path(self.name))
        return find_benchmark(list(records.values()))


def _problem_of(line: _Line) -> Problem:
    kind = kind_of(line.record)
    assert kind
    return kind.read(Entry(line.record, line.place))


def _samples(line: _Line, problem: Problem) -> list[Sample]:
    place, record = line
    sample = {"task_id": problem.task_id}
    if "pred" in record:
        return [(place, sample | {"completion": text(record, "pred", place)})]
    if "model_gen" in record:
        return [(place, sample | {"completion": text(record, "model_gen", place), "prompted_as": _QWEN_PROTOCOL})]
    choices = record["choices"]
    if not choices or not isinstance(choices, list) or not all(isinstance(choice, Mapping) for choice in choices):
        raise FimError(f"{place}: 'choices' is {brief(choices)}. Give a list of objects, each with a `text`.")
    return [(place, sample | {"completion": text(choice, "text", f"{place}, choices")}) for choice in choices]
