"""Which documents are held out. A lot depends on a name alone, so no seed, edit or new file changes it."""

from typing import NamedTuple

from fim._core.documents import Document
from fim._core.draws import below, draw, fingerprint

HOLDOUT_BY = ("repository", "file")
LOTS = 2**62  # how many there are

_FEWEST_REPOSITORIES = 5
_FEWEST_FILES = 10  # from here, a corpus always gets a validation split


class Lots(NamedTuple):
    """A document's, under each way of dividing the corpus. The lowest are held out."""

    by_repository: int
    by_file: int


class Census(NamedTuple):
    files: int
    repositories: int
    lowest_by_repository: int
    lowest_by_file: int


class Division(NamedTuple):
    by: str
    limit: int  # a lower lot is held out
    is_stretched: bool  # no lot was within the share, so the lowest was taken


def lots_of(document: Document) -> Lots:
    """A path falls on one side in every repository, so a fork's edited files stay with their originals."""
    by_file = _lot("file", document.path or document.text)
    return Lots(_lot("repository", document.repo) if document.repo else by_file, by_file)


def divide(census: Census, share: float, by: str | None) -> Division:
    has_enough = census.repositories >= _FEWEST_REPOSITORIES and census.repositories * share >= 1
    if by is None:
        by = "repository" if has_enough else "file"
    if by == "repository":
        lowest, may_stretch = census.lowest_by_repository, census.repositories >= _FEWEST_REPOSITORIES
    else:
        lowest, may_stretch = census.lowest_by_file, census.files >= _FEWEST_FILES
    limit = int(share * LOTS)
    if share and may_stretch and lowest >= limit:
        return Division(by, lowest + 1, is_stretched=True)
    return Division(by, limit, is_stretched=False)


def _lot(kind: str, name: str) -> int:
    return below(draw(fingerprint(0, ("holdout", kind), name)).apply, LOTS)
