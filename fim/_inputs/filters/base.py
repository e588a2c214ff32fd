"""What a filter does: it looks at one document, and may object to it."""

from abc import ABC, abstractmethod
from typing import Any

from fim._base.records import Record
from fim._core.documents import Document
from fim._inputs.options import InputOptions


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
