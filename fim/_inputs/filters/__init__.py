"""The filters."""

from fim._inputs.filters import contamination, generated, lockfiles, minified, not_code, paths, secrets, vendored
from fim._inputs.filters.base import Filter
from fim._inputs.filters.named import NamedFilter
from fim._inputs.options import DUPLICATES, InputOptions

# The first to object to a document drops it. All of them see its path before any sees its text.
FILTERS: list[type[Filter]] = [
    paths.Paths,
    not_code.Hidden,
    lockfiles.Lockfiles,
    generated.Generated,
    vendored.Vendored,
    not_code.Notebooks,
    minified.Minified,
    secrets.Secrets,
    not_code.Sentinels,
    contamination.Contamination,
]

# What `--filter` takes. Duplicates are found across the whole run, so no Filter does that.
FILTER_NAMES = (*(kind.name for kind in FILTERS if issubclass(kind, NamedFilter)), DUPLICATES)
# The default of `fim transform` for records, which someone has chosen already. Source files get every filter.
RECORD_FILTERS = ("hidden", "lockfiles", "vendored", "notebooks", "secrets", "sentinels")
PATH_FILTERS = tuple(kind.name for kind in FILTERS if issubclass(kind, NamedFilter) and kind.needs_path)


def filters_for(options: InputOptions) -> list[Filter]:
    filters = [kind(options) for kind in FILTERS]
    return [each for each in filters if each.is_on()]
