"""The filters that `--filter` turns on by name. They share one list, which gives each file's reason."""

from fim._base.records import Record
from fim._core.documents import Document
from fim._inputs.filters.base import Filter

FILTERED = "filtered"


class NamedFilter(Filter):
    """A reason is a short phrase, such as "it lies in node_modules". It never quotes the file's text."""

    name: str
    listing = FILTERED
    needs_path = False  # whether it can drop nothing that has no path

    def is_on(self) -> bool:
        return self.name in self.options.filter

    def reason_by_path(self, path: str) -> str | None:
        """`path` lies within its repository, and is not empty. A source file that is dropped here is not read."""
        return None

    def reason_by_text(self, document: Document) -> str | None:
        return None

    def objection_to_path(self, path: str) -> Record | None:
        reason = self.reason_by_path(path) if path else None
        return self._entry(path, reason)

    def objection(self, document: Document) -> Record | None:
        return self._entry(document.path, self.reason_by_text(document))

    def _entry(self, path: str, reason: str | None) -> Record | None:
        if reason is None:
            return None
        return {"path": path, "filter": self.name, "reason": reason}
