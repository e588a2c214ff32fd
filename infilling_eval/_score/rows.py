"""Where a run's rows go, and what either way of scoring hands back."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.jsonl import write_records
from fim._base.records import Record
from infilling_eval._records import Result, TextResult
from infilling_eval._score.outputs import is_a_regular_file
from infilling_eval._score.tally import Tally

Collector = Callable[[Result | TextResult], None]


class Destination:
    def __init__(self, output: Path | None, collect: Collector | None) -> None:
        self.collect = collect
        self.results_file = output if output and is_a_regular_file(output) else None  # it has files beside it
        self._output = output

    def write(self, rows: Iterable[Record]) -> None:
        if self._output:
            write_records(self._output, rows)
            return
        for _row in rows:
            pass  # making a row is what counts it


class Scored(NamedTuple):
    tally: Tally
    settings: dict[str, Any]  # those that only this way of scoring has
    warnings: Sequence[str]
    left_out: dict[str, list[str]] | None = None  # the tasks that could not be scored, by the reason
    whole_size: int | None = None  # the tasks in a score that is not partial, if those are not all
    python: str | None = None  # the version that ran the samples, if any ran
    cache: dict[str, int] | None = None  # its hits and misses
