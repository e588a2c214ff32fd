"""Dropping documents that hold a benchmark's problems."""

import functools
import os
from typing import Any

from fim._base.errors import brief
from fim._base.records import Record
from fim._core.documents import Document
from fim._inputs.filters.base import Filter
from fim._inputs.problems.first_search import FirstSearch
from fim._inputs.problems.search import Coverage, ProblemSearch
from fim._inputs.problems.texts import DESCRIPTION_LEAST, SOLUTION_LEAST

_IDS_SHOWN = 3


class Contamination(Filter):
    listing = "contaminated"
    statistic = "contaminated_documents"
    description = "documents with benchmark problems"
    warning = "held benchmark problems"

    def is_on(self) -> bool:
        return bool(self.options.problem_sets)

    def objection(self, document: Document) -> Record | None:
        if isinstance(self._search, FirstSearch):
            task_id = self._search.match(document.text)
            return {"task_id": task_id} if task_id else None
        found = self._search.match(document.text)
        if found is None:
            return None
        if len(self.options.problem_sets) > 1:  # their ids may be alike
            return {"task_id": found.task_id, "problems": found.problem_set}
        return {"task_id": found.task_id}

    def identity(self) -> dict[str, Any]:
        return {"problems_content": self._search.digest}

    def report(self) -> dict[str, Any]:
        return {
            each.name: {
                "problems": each.problems,
                "texts": sum(each.texts.values()),
                "fields": each.texts,
                "problems_without_texts": len(each.without_texts),
            }
            for each in self._coverage
        }

    def warnings(self) -> list[str]:
        return [_without_texts(each) for each in self._coverage if each.without_texts]

    def missing_file(self) -> str | None:
        missing = (name for name in self.options.problem_sets if name != "humaneval" and not os.path.exists(name))
        return next(missing, None)

    @property
    def _coverage(self) -> list[Coverage]:
        return [] if isinstance(self._search, FirstSearch) else self._search.coverage

    @functools.cached_property
    def _search(self) -> FirstSearch | ProblemSearch:
        names = self.options.problem_sets
        return _search_for(names, self.options.reading, tuple(map(_stamp, names)))


def _without_texts(coverage: Coverage) -> str:
    ids = ", ".join(map(brief, coverage.without_texts[:_IDS_SHOWN]))
    if len(coverage.without_texts) > _IDS_SHOWN:
        ids += ", ..."
    return (
        f"{len(coverage.without_texts):,} of the {coverage.problems:,} problem(s) in {coverage.name} gave no text to "
        f"search for, so their copies stay: {ids}. A description needs {DESCRIPTION_LEAST} characters and a solution "
        f"{SOLUTION_LEAST}, whitespace aside."
    )


def _stamp(name: str) -> tuple[int, int] | None:
    if not os.path.exists(name):
        return None
    status = os.stat(name)
    return status.st_mtime_ns, status.st_size


@functools.lru_cache(maxsize=1)
def _search_for(names: tuple[str, ...], reading: int, stamps: object) -> FirstSearch | ProblemSearch:
    """Built once in each process, for as long as the files stay the same."""
    if reading == 1 and len(names) == 1:  # no stored run under reading 1 has several
        return FirstSearch(names[0])
    return ProblemSearch(names)
