"""Which documents are held out. A draw depends on a name alone, so no seed, edit or new file moves it."""

from typing import NamedTuple

from fim._core.documents import Document
from fim._core.draws import draw, fingerprint, happens

HOLDOUT_BY = ("repository", "file")

_FEWEST_REPOSITORIES = 5


class Lots(NamedTuple):
    """Whether a document is held out, under each way of dividing the corpus."""

    by_repository: bool
    by_file: bool


def lots_of(document: Document, share: float) -> Lots:
    """A path falls on one side in every repository, so a fork's edited files stay with their originals."""
    by_file = _is_drawn("file", document.path or document.text, share)
    if not document.repo:
        return Lots(by_file, by_file)
    return Lots(_is_drawn("repository", document.repo, share), by_file)


def way_to_divide(repositories: int, drawn: int, share: float) -> str:
    """`drawn` of the repositories would be held out. Once a corpus has enough, it keeps enough as it grows."""
    has_enough = repositories >= _FEWEST_REPOSITORIES and repositories * share >= 1
    return "repository" if has_enough and 0 < drawn < repositories else "file"


def _is_drawn(kind: str, name: str, share: float) -> bool:
    return share > 0 and happens(draw(fingerprint(0, ("holdout", kind), name)).apply, share)
