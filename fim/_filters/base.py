"""What a filter does: it looks at one document, and may object to it."""

from abc import ABC, abstractmethod
from typing import Any

from fim._base.records import Record
from fim._core.documents import Document
from fim._core.input_options import InputOptions

# --- What a filter does: it looks at one document, and may object to it.


class Filter(ABC):
    listing: str  # what it drops is listed in the output folder's `<listing>.jsonl`
    statistic: str  # and counted under this name in the manifest
    description: str  # what the summary calls those documents

    def __init__(self, options: InputOptions) -> None:
        self.options = options

    def is_on(self) -> bool:
        return True

    def objection_to_path(self, path: str) -> Record | None:
        """As `objection`, before the text is looked at. `path` is empty where it is not known."""
        return None

    @abstractmethod
    def objection(self, document: Document) -> Record | None:
        """What to list about a document that is to be dropped, or None to keep it."""

    def identity(self) -> dict[str, Any]:
        """Whatever decides its verdicts besides the options, such as a file's content."""
        return {}

    def report(self) -> dict[str, Any]:
        """What it looks for, as JSON for the manifest and the summary. Empty if there is nothing to say."""
        return {}

    def warnings(self) -> list[str]:
        """What a user should know of the way that it was set up, whatever the documents are."""
        return []

    def missing_file(self) -> str | None:
        """A file that it needs and that is gone, so that a run cannot be repeated."""
        return None


# --- The filters that `--filter` turns on by name. They share one list, which gives each file's reason.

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
