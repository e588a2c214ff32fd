"""The documents of a folder whose rules have been corrected since: its inputs, less what it lists as left out."""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fim._base.jsonl import lines_before, read_records
from fim._core.documents import Document
from fim._corpus.job import Job
from fim._corpus.selection import split_of_document
from fim._corpus.task import Task
from fim._inputs.reader import Reader
from fim._outputs.folder import list_names

_Position = tuple[str, int | None]  # a file, and a line or a row in it


@dataclass(frozen=True)
class ListedJob(Job):
    """No filter runs, since today's might judge a document in another way."""

    holdout: float = 0.0
    holdout_by: str | None = None

    @property
    def needs_selection(self) -> bool:
        return False

    def from_inputs(self, task: Task, reader: Reader) -> Iterator[Document]:
        listed = self._listed({piece.source.path for piece in task.pieces})
        for piece in task.pieces:
            earlier_lines = lines_before(piece.source.path, piece.start) if piece.source.kind == "jsonl" else 0
            for _key, place, document in reader.sifted([piece]):
                entry = place.to_json()
                number = entry["line"] + earlier_lines if "line" in entry else entry.get("row")
                paths = listed.get((piece.source.path, number))
                is_listed = paths is not None and (not place.path or place.path in paths)
                if not is_listed and split_of_document(document, self.holdout, self.holdout_by) == task.split:
                    yield document

    def _listed(self, files: set[str]) -> dict[_Position, set[str]]:
        """Returns the paths that are listed at each position. A record may hold several files."""
        listed: dict[_Position, set[str]] = defaultdict(set)
        for name in list_names():
            path = self.folder.path / f"{name}.jsonl"
            for _line, entry in read_records(path) if path.exists() else ():
                if entry.get("file") in files:
                    listed[entry["file"], entry.get("line", entry.get("row"))].add(entry.get("path", ""))
        return listed


def listed_job(job: Job, manifest: dict[str, Any]) -> ListedJob:
    settings = dataclasses.replace(
        job.settings,
        filter=(),
        decontaminate=None,
        include=(),
        exclude=(),
        path_field=job.settings.path_field or "path",  # the only one that format version 1 knew
    )
    holdout = manifest.get("holdout", {})
    share = settings.holdout
    if "stretched_to" in holdout:  # where nothing was drawn, version 1 held out the nearest
        share = math.nextafter(holdout["stretched_to"], 1)
    return ListedJob(job.folder, settings, job.name, holdout=share, holdout_by=holdout.get("by"))


def missing_list(job: Job, manifest: dict[str, Any]) -> str | None:
    """Returns a list that the run wrote and that is gone."""
    names = [f"{name}.jsonl" for name in list_names() if (job.folder.state / name).exists()]
    paths = (job.folder.path / name for name in manifest.get("lists", names))
    return next((str(path) for path in paths if not path.exists()), None)
