"""What defines a protocol, the `plain` one, and the edit similarities that protocols share. They count code points."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from fim._base.text import with_lf
from infilling_eval._benchmarks.prompting import Prompting
from infilling_eval._records import Problem

EXACT_MATCH = "exact_match"
EDIT_SIMILARITY = "edit_similarity"


class Match(NamedTuple):
    """A protocol's figures for one completion. Each runs from 0 to 1."""

    scored: str  # the completion as the protocol cut it
    exact_match: bool
    edit_similarity: float
    extras: Mapping[str, float] = {}  # by the names in `Protocol.extras`

    def figures(self) -> dict[str, float]:
        return {EXACT_MATCH: self.exact_match, EDIT_SIMILARITY: self.edit_similarity, **self.extras}


class Protocol(NamedTuple):
    """A benchmark's way of prompting, of cutting a completion, and of comparing it with the reference."""

    name: str
    compare: Callable[[str, Problem], Match]  # given a completion, and a problem that has a reference
    prompting: Prompting = Prompting()
    extras: Mapping[str, str] = {}  # its own figures: each one's key, and its name for people
    counts_any_sample: bool = False  # whether a task is an exact match once one of its samples is
    is_by_repository: bool = False  # whether its figures are published for each repository
    cuts_what_runs: bool = False  # whether a problem's tests get the completion as it is cut
    # Before any work, it raises FimError if it cannot score these problems here.
    check: Callable[[Collection[Problem]], None] = lambda problems: None

    def labels(self) -> dict[str, str]:
        """Each figure's name for people, by its key."""
        exact = "Exact match, any sample" if self.counts_any_sample else "Exact match"
        return {EXACT_MATCH: exact, EDIT_SIMILARITY: "Edit similarity", **self.extras}


_LONG_TEXT = 10_000  # characters


def indel_ratio(given: str, reference: str) -> float:
    """1 less the insertions and deletions between two texts, as a share of their lengths together."""
    if given == reference:
        return 1.0
    from rapidfuzz import process
    from rapidfuzz.distance import Indel

    if len(given) <= max(_LONG_TEXT, len(reference)):
        return Indel.normalized_similarity(given, reference)
    # The same figure. That call builds its tables, of 32 bytes per character, for the longer text; this for the first.
    _text, similarity, _index = process.extractOne(reference, [given], scorer=Indel.normalized_similarity)
    return similarity


def rounded_ratio(given: str, reference: str) -> float:
    """Returns `indel_ratio` to a whole percent, as fuzzywuzzy gives it to the benchmarks: a half goes to the even."""
    return round(100 * indel_ratio(given, reference)) / 100


def levenshtein_ratio(given: str, reference: str) -> float:
    """1 less the Levenshtein distance between two texts, as a share of the longer one."""
    if given == reference:
        return 1.0
    from rapidfuzz.distance import Levenshtein

    return 1 - Levenshtein.distance(given, reference) / max(len(given), len(reference))


def plain_compare(completion: str, problem: Problem) -> Match:
    """Compares the whole completion, ignoring only the kind of line end and the whitespace at the two ends."""
    given = with_lf(completion).strip()
    reference = with_lf(problem.canonical_solution or "").strip()
    return Match(completion, given == reference, indel_ratio(given, reference))


PLAIN = Protocol("plain", plain_compare)
