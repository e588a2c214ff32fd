"""Nothing is cut, and only the kind of line end and the whitespace at the two ends are ignored."""

from fim._base.text import with_lf
from infilling_eval._protocols.protocol import Match, Protocol
from infilling_eval._protocols.similarity import indel_ratio
from infilling_eval._records import Problem


def compare(completion: str, problem: Problem) -> Match:
    given = with_lf(completion).strip()
    reference = with_lf(problem.canonical_solution or "").strip()
    return Match(completion, given == reference, indel_ratio(given, reference))


PROTOCOL = Protocol("plain", compare)
