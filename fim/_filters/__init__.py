"""The filters, which drop documents by their path or their text.

To add one, write a class like this in paths.py or content.py, and add it to `FILTERS` below:

    class TodoFilter(Filter):
        name = "todo"
        statistic = "todo_files"
        description = "files with a TODO"

        def reason_by_text(self, document: Document) -> str | None:
            return "it has a TODO" if "TODO" in document.text else None

`--filter todo` then turns it on. What it drops is counted in the manifest and listed in filtered.jsonl.
"""

from fim._core.input_options import DUPLICATES, InputOptions
from fim._filters import content, decontamination, paths, secrets
from fim._filters.base import Filter

# The first that has a reason drops a document. All of them see its path before any sees its text.
FILTERS: list[type[Filter]] = [
    paths.GlobFilter,
    paths.HiddenFilter,
    paths.LockfileFilter,
    content.GeneratedFilter,
    paths.VendoredFilter,
    paths.NotCodeFilter,
    content.NotebookFilter,
    content.MinifiedFilter,
    secrets.SecretFilter,
    content.SentinelFilter,
    decontamination.ContaminationFilter,
]

# What `--filter` takes. Duplicates are found across the whole run, so no Filter does that.
FILTER_NAMES = (*(kind.name for kind in FILTERS if kind.name), DUPLICATES)
SOURCE_FILTERS = (*(kind.name for kind in FILTERS if kind.is_default_for_source), DUPLICATES)
# Records get fewer filters by default than source files, since someone has chosen them already.
RECORD_FILTERS = tuple(kind.name for kind in FILTERS if kind.is_default_for_records)
PATH_FILTERS = tuple(kind.name for kind in FILTERS if kind.needs_path)


def filters_for(options: InputOptions) -> list[Filter]:
    """Returns the filters that the options turn on, in order."""
    filters = [kind(options) for kind in FILTERS]
    return [each for each in filters if each.is_on()]
