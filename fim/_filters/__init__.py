"""The filters."""

from fim._core.input_options import DUPLICATES, InputOptions
from fim._filters import paths, secrets
from fim._filters.base import Filter, NamedFilter
from fim._filters.content import Generated, Hidden, Minified, Notebooks, Sentinels
from fim._filters.decontamination import Contamination
from fim._filters.paths import Lockfiles, Vendored

# The first to object to a document drops it. All of them see its path before any sees its text.
FILTERS: list[type[Filter]] = [
    paths.Paths,
    Hidden,
    Lockfiles,
    Generated,
    Vendored,
    Notebooks,
    Minified,
    secrets.Secrets,
    Sentinels,
    Contamination,
]

# What `--filter` takes. Duplicates are found across the whole run, so no Filter does that.
FILTER_NAMES = (*(kind.name for kind in FILTERS if issubclass(kind, NamedFilter)), DUPLICATES)
# The default of `fim transform` for records, which someone has chosen already. Source files get every filter.
RECORD_FILTERS = ("hidden", "lockfiles", "vendored", "notebooks", "secrets", "sentinels")
PATH_FILTERS = tuple(kind.name for kind in FILTERS if issubclass(kind, NamedFilter) and kind.needs_path)


def filters_for(options: InputOptions) -> list[Filter]:
    filters = [kind(options) for kind in FILTERS]
    return [each for each in filters if each.is_on()]
