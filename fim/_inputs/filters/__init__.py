"""The filters, one file each."""

from fim._inputs.filters import contamination
from fim._inputs.filters.base import Filter
from fim._inputs.options import InputOptions

# The first to object to a document drops it.
FILTERS: list[type[Filter]] = [
    contamination.Contamination,
]


def filters_for(options: InputOptions) -> list[Filter]:
    filters = [kind(options) for kind in FILTERS]
    return [each for each in filters if each.is_on()]
