"""The interface of an importer, which reads one tool's samples."""

from collections.abc import Iterable, Mapping
from typing import Any

from infilling_eval._score.importers.programs import Programs
from infilling_eval._score.tasks import Tasks

Item = Mapping[str, Any] | list[Any]  # a line of a file, or an element of its one array
Located = tuple[str, Mapping[str, Any]]  # a place for messages, and a record with `task_id` and `completion`


class Importer:
    """Reads one tool's format, for one source. It may hold something for each task, but nothing for each sample."""

    def __init__(self, name: str, tasks: Tasks, programs: Programs) -> None:
        self.name = name
        self.tasks = tasks
        self.programs = programs

    def accepts(self, item: Item) -> bool:
        """Returns whether an item is in this format."""
        raise NotImplementedError

    def read(self, item: Any, place: str) -> Iterable[Located]:
        """Returns the samples in an item that it accepts."""
        raise NotImplementedError

    def finish(self) -> Iterable[Located]:
        """Returns the samples that had to wait for the source's end, or refuses the source."""
        return ()

    def warnings(self) -> Iterable[str]:
        """Returns what it assumed or left out."""
        return ()

    def require_whole(self) -> None:
        """Raises FimError if the samples can be scored only with --partial."""

    def close(self) -> None:
        """Frees what it holds, however the reading ended."""
