"""The base class of the filters."""

from typing import Any

from fim._base.records import Record
from fim._core.documents import Document
from fim._core.input_options import InputOptions

FILTERED = "filtered"  # the list that most filters share


class Filter:
    """Looks at one document, and may drop it.

    Most filters set `name`, `statistic` and `description`, and override `reason_by_path` or `reason_by_text`. A reason
    is a short phrase, such as "it lies in node_modules". It never quotes the text, which may hold a secret.

    A filter with an option of its own, such as `--exclude`, has no name. It overrides `is_on`, and `check_path` or
    `check_document`.
    """

    name = ""  # as `--filter` takes it
    statistic: str  # the manifest counts the dropped documents under this key
    description: str  # what the summary calls them
    listing = FILTERED  # they are listed in the output folder's `<listing>.jsonl`
    needs_path = False  # whether it can drop nothing that has no path
    # A run's identity holds its filters, so making one a default needs a migration for unfinished runs.
    is_default_for_source = False  # for source files, and in `fim pairs` for any input
    is_default_for_records = False  # in `fim transform`

    def __init__(self, options: InputOptions) -> None:
        self.options = options

    def reason_by_path(self, path: str) -> str | None:
        """Returns why to drop the document at this path, or None. A source file that is dropped here is not read.

        `path` is relative to the repository, and is not empty.
        """
        return None

    def reason_by_text(self, document: Document) -> str | None:
        """Returns why to drop this document, or None."""
        return None

    def is_on(self) -> bool:
        return self.name in self.options.filter

    def check_path(self, path: str) -> Record | None:
        """Returns the list entry for a document that is dropped by its path, or None. An unknown path is empty."""
        return self._entry(path, self.reason_by_path(path) if path else None)

    def check_document(self, document: Document) -> Record | None:
        """Returns the list entry for a document that is dropped once it has been read, or None."""
        return self._entry(document.path, self.reason_by_text(document))

    def identity(self) -> dict[str, Any]:
        """Returns whatever decides its verdicts besides the options, such as a file's checksum."""
        return {}

    def report(self) -> dict[str, Any]:
        """Returns what it looks for, as JSON for the manifest and the summary. It may be empty."""
        return {}

    def warnings(self) -> list[str]:
        """Returns what a user should know of the way that it was set up, whatever the documents are."""
        return []

    def missing_file(self) -> str | None:
        """Returns a file that it needs and that is gone, so that the run cannot be repeated."""
        return None

    def _entry(self, path: str, reason: str | None) -> Record | None:
        if reason is None:
            return None
        return {"path": path, "filter": self.name, "reason": reason}
