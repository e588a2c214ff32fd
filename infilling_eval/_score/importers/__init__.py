"""Samples as other tools write them, made into records with `task_id` and `completion`.

A new format is a subclass of `Importer`, and an entry in IMPORTERS.
"""

import os
from collections.abc import Iterator
from typing import cast

from fim._base.errors import FimError, short_repr
from fim._base.jsonl import read_records_or_lists
from fim._base.records import Record
from infilling_eval._benchmarks.problems import Source, given_record
from infilling_eval._score.importers.bigcode import BigcodeGenerations
from infilling_eval._score.importers.importer import Importer, Item, Located
from infilling_eval._score.importers.programs import Programs
from infilling_eval._score.importers.records import BatchOutput, EvalplusSolutions, LmEvalSamples, Predictions
from infilling_eval._score.tasks import Tasks

IMPORTERS: tuple[type[Importer], ...] = (BigcodeGenerations, LmEvalSamples, BatchOutput, EvalplusSolutions, Predictions)


class Converter:
    """Reads one source, once. A record that has a `completion`, or that no importer accepts, is left as it is."""

    def __init__(self, name: str, tasks: Tasks) -> None:
        self._programs = Programs(name, tasks)
        self._importers = [importer(name, tasks, self._programs) for importer in IMPORTERS]

    def samples(self, source: Source) -> Iterator[Located]:
        try:
            for place, item in _of_one_shape(_items(source)):
                if not isinstance(item, list) and "completion" in item:
                    yield place, item
                elif importer := next((importer for importer in self._importers if importer.accepts(item)), None):
                    yield from importer.read(item, place)
                else:
                    yield place, cast(Record, item)  # every list has an importer
            for importer in self._importers:
                yield from importer.finish()
        finally:
            for importer in self._importers:
                importer.close()

    def warnings(self) -> list[str]:
        return [
            *(warning for importer in self._importers for warning in importer.warnings()),
            *self._programs.warnings(),
        ]

    def require_whole(self) -> None:
        """Refuses what only --partial allows."""
        for importer in self._importers:
            importer.require_whole()


def _items(source: Source) -> Iterator[tuple[str, Item]]:
    """Yields each item of a source, after its place for messages."""
    if isinstance(source, str | os.PathLike):
        for line, value in read_records_or_lists(source):
            yield f"{source}, line {line}", value
        return
    for index, item in enumerate(source):
        place = f"samples[{index}]"
        yield place, item if isinstance(item, list) else given_record(item, place)


def _of_one_shape(items: Iterator[tuple[str, Item]]) -> Iterator[tuple[str, Item]]:
    """Refuses a mix of lists and objects, since an object among lists would shift their positions."""
    are_lists = None
    for place, item in items:
        if are_lists is None:
            are_lists = isinstance(item, list)
        elif isinstance(item, list) != are_lists:
            raise FimError(f"{place}: {short_repr(item, 50)} mixes lists and objects. Write one object a sample.")
        yield place, item
