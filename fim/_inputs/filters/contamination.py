"""Dropping documents that hold a benchmark's problems."""

import functools
import os
from typing import Any

from fim._base.errors import brief
from fim._base.records import Record
from fim._core.documents import Document
from fim._inputs.filters.base import Filter
from fim._inputs.problems.search import Coverage, ProblemSearch
from fim._inputs.problems.texts import DESCRIPTION_LEAST, SOLUTION_LEAST

_IDS_SHOWN = 3


class Contamination(Filter):
    listing = "contaminated"
    statistic = "contaminated_documents"
    description = "documents with benchmark problems"

    def is_on(self) -> bool:
        return bool(self.options.problem_sets)

    def objection(self, document: Document) -> Record | None:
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
            for each in self._search.coverage
        }

    def warnings(self) -> list[str]:
        return [_without_texts(each) for each in self._search.coverage if each.without_texts]

    def missing_file(self) -> str | None:
        missing = (name for name in self.options.problem_sets if name != "humaneval" and not os.path.exists(name))
        return next(missing, None)

    @functools.cached_property
    def _search(self) -> ProblemSearch:
        names = self.options.problem_sets
        return _search_for(names, tuple(map(_stamp, names)))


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
def _search_for(names: tuple[str, ...], stamps: object) -> ProblemSearch:
    """Built once in each process, for as long as the files stay the same."""
    return ProblemSearch(names)
