"""Dropping documents that hold a benchmark's problems."""

import functools
import os
from typing import Any

from fim._base.records import Record
from fim._core.documents import Document
from fim._inputs.filters.base import Filter
from fim._inputs.problem_search import ProblemSearch


class Contamination(Filter):
    listing = "contaminated"
    statistic = "contaminated_documents"
    description = "documents with benchmark problems"
    warning = "held benchmark problems"

    def is_on(self) -> bool:
        return bool(self.options.decontaminate)

    def objection(self, document: Document) -> Record | None:
        task_id = self._search.match(document.text)
        return {"task_id": task_id} if task_id else None

    def identity(self) -> dict[str, Any]:
        return {"problems_content": self._search.digest}

    def missing_file(self) -> str | None:
        problems = str(self.options.decontaminate)
        return None if problems == "humaneval" or os.path.exists(problems) else problems

    @functools.cached_property
    def _search(self) -> ProblemSearch:
        problems = str(self.options.decontaminate)
        modified = os.stat(problems).st_mtime_ns if os.path.exists(problems) else None
        return _search_for(problems, modified)


@functools.lru_cache(maxsize=1)
def _search_for(problems: str, modified: int | None) -> ProblemSearch:
    """Built once in each process, for as long as the file stays the same."""
    return ProblemSearch(problems)
