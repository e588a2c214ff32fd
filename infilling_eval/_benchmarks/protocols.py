"""What defines a protocol, and what it says of one completion."""

import re
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from fim._base.text import with_lf
from infilling_eval._records import Problem

# --- What defines a protocol, and what it says of one completion.

EXACT_MATCH = "exact_match"
EDIT_SIMILARITY = "edit_similarity"


class Match(NamedTuple):
    """Every figure runs from 0 to 1."""

    scored: str  # the completion as the protocol cut it
    exact_match: bool
    edit_similarity: float
    extras: Mapping[str, float] = {}  # by the names in `Protocol.extras`

    def figures(self) -> dict[str, float]:
        return {EXACT_MATCH: self.exact_match, EDIT_SIMILARITY: self.edit_similarity, **self.extras}


class Protocol(NamedTuple):
    name: str
    compare: Callable[[str, Problem], Match]  # given a completion, and a problem that has a reference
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


# --- Edit similarities. They count code points.

_LONG_TEXT = 10_000  # characters


def indel_ratio(given: str, reference: str) -> float:
    """1 less the insertions and deletions between two texts, as a share of their lengths together."""
    if given == reference:
        return 1.0
    from rapidfuzz import process
    from rapidfuzz.distance import Indel

    if len(given) <= max(_LONG_TEXT, len(reference)):
        return Indel.normalized_similarity(given, reference)
    # The same figure. That call builds its tables, of 32 bytes a character, for the longer text; this for the first.
    _text, similarity, _index = process.extractOne(reference, [given], scorer=Indel.normalized_similarity)
    return similarity


def rounded_ratio(given: str, reference: str) -> float:
    """What the benchmarks' scorers take from fuzzywuzzy: `indel_ratio` to a whole percent, a half going to the even."""
    return round(100 * indel_ratio(given, reference)) / 100


def levenshtein_ratio(given: str, reference: str) -> float:
    """1 less the Levenshtein distance between two texts, as a share of the longer one."""
    if given == reference:
        return 1.0
    from rapidfuzz.distance import Levenshtein

    return 1 - Levenshtein.distance(given, reference) / max(len(given), len(reference))


# --- Nothing is cut, and only the kind of line end and the whitespace at the two ends are ignored.


def plain_compare(completion: str, problem: Problem) -> Match:
    given = with_lf(completion).strip()
    reference = with_lf(problem.canonical_solution or "").strip()
    return Match(completion, given == reference, indel_ratio(given, reference))


PLAIN_PROTOCOL = Protocol("plain", plain_compare)


# --- Our names for the languages that benchmarks and users spell in their own ways.

# With the endings of their files.
SPELLINGS = {
    "python": ("python3", "py", "pyi"),
    "java": (),
    "javascript": ("js", "jsx"),
    "typescript": ("ts", "tsx"),
    "csharp": ("cs", "c_sharp", "c-sharp", "c#"),
    "cpp": ("cc", "cxx", "hpp", "c++"),
    "go": ("golang",),
    "rust": ("rs",),
}
_NAMES = {spelling: name for name, others in SPELLINGS.items() for spelling in (name, *others)}


def our_name(spelling: str) -> str | None:
    return _NAMES.get(spelling.strip().lower())


# --- CrossCodeEval and RepoEval as Qwen scores them: as many lines as the reference has, compared by tokens.

# A word goes on until a capital follows a small letter. Any other visible character stands alone.
_TOKEN = re.compile(r"[A-Za-z0-9_](?:[a-z0-9_]|(?<![a-z])[A-Z])*+|\S")


def qwen_lines_compare(completion: str, problem: Problem) -> Match:
    reference = problem.canonical_solution or ""
    scored = "\n".join(_filled_lines(completion)[: len(_filled_lines(reference))])
    given, reference = scored.strip(), reference.strip()
    levenshtein = levenshtein_ratio(given, reference) if reference else 0.0  # Qwen's scorer skips two empty texts
    is_equal = given == reference or _tokens(given) == _tokens(reference)
    return Match(scored, is_equal, rounded_ratio(given, reference), {"es_lev": levenshtein})


def _filled_lines(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip()]


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(text.replace("'", '"').replace("`", '"'))


QWEN_LINES_PROTOCOL = Protocol("qwen-lines", qwen_lines_compare, extras={"es_lev": "Levenshtein similarity"})
