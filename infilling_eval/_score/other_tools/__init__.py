"""Samples as other tools write them, made into records with `task_id` and `completion`."""

import os
from collections.abc import Iterator
from typing import cast

from fim._base.errors import FimError, brief
from fim._base.jsonl import read_records_or_lists
from fim._base.records import Record
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.sources import given_record
from infilling_eval._score.other_tools.bigcode import Generations
from infilling_eval._score.other_tools.evalplus import Solutions
from infilling_eval._score.other_tools.lm_eval import LoggedSamples
from infilling_eval._score.other_tools.openai_batch import BatchOutput
from infilling_eval._score.other_tools.predictions import Predictions
from infilling_eval._score.other_tools.programs import Programs
from infilling_eval._score.other_tools.reader import Item, Reader, Sample
from infilling_eval._score.tasks import Tasks

READERS: tuple[type[Reader], ...] = (Generations, LoggedSamples, BatchOutput, Solutions, Predictions)


class Converter:
    """Reads one source, once. A record that has a `completion`, or that no reader knows, is left as it is."""

    def __init__(self, name: str, tasks: Tasks) -> None:
        self._programs = Programs(name, tasks)
        self._readers = [reader(name, tasks, self._programs) for reader in READERS]

    def samples(self, source: Source) -> Iterator[Sample]:
        try:
            for place, item in _of_one_shape(_items(source)):
                if not isinstance(item, list) and "completion" in item:
                    yield place, item
                elif reader := next((reader for reader in self._readers if reader.knows(item)), None):
                    yield from reader.read(item, place)
                else:
                    yield place, cast(Record, item)  # every list has a reader
            for reader in self._readers:
                yield from reader.finish()
        finally:
            for reader in self._readers:
                reader.close()

    def warnings(self) -> list[str]:
        return [*(warning for reader in self._readers for warning in reader.warnings()), *self._programs.warnings()]

    def require_whole(self) -> None:
        """Refuses what only --partial allows."""
        for reader in self._readers:
            reader.require_whole()


def _items(source: Source) -> Iterator[tuple[str, Item]]:
    """Each after its place for messages."""
    if isinstance(source, str | os.PathLike):
        for line, value in read_records_or_lists(source):
            yield f"{source}, line {line}", value
        return
    for index, item in enumerate(source):
        place = f"samples[{index}]"
        yield place, item if isinstance(item, list) else given_record(item, place)


def _of_one_shape(items: Iterator[tuple[str, Item]]) -> Iterator[tuple[str, Item]]:
    """An object among lists would shift their positions."""
    are_lists = None
    for place, item in items:
        if are_lists is None:
            are_lists = isinstance(item, list)
        elif isinstance(item, list) != are_lists:
            raise FimError(f"{place}: {brief(item, 50)} mixes lists and objects. Write one object a sample.")
        yield place, item
