"""CrossCodeEval's own rule: the first statement without its comments, compared as lines and by its identifiers."""

import re
from collections.abc import Callable
from typing import NamedTuple

from fim._base.errors import FimError, brief
from infilling_eval._protocols import keywords
from infilling_eval._protocols.identifiers import identifiers
from infilling_eval._protocols.protocol import Match, Protocol
from infilling_eval._protocols.python_cut.statement import first_statement
from infilling_eval._protocols.similarity import rounded_ratio
from infilling_eval._protocols.spellings import our_name
from infilling_eval._records import Problem

_STATEMENT_END = re.compile(r"[;{}]")
_COMMENT = re.compile(r"(?:#|//).*")  # both kinds in every language, even in a string


class _Rules(NamedTuple):
    cut: Callable[[str, str], str]  # given the prefix and the completion
    keywords: frozenset[str]


def _through_first_mark(prefix: str, completion: str) -> str:
    mark = _STATEMENT_END.search(completion)
    if mark is None or mark.start() == 0:
        return completion
    return completion[: mark.end()]


_PYTHON = _Rules(first_statement, keywords.PYTHON)
_RULES = {
    "python": _PYTHON,
    "java": _Rules(_through_first_mark, keywords.JAVA),
    # CrossCodeEval has no JavaScript. TypeScript's rules hold for it as they are: the keywords are ECMAScript's.
    **dict.fromkeys(["typescript", "javascript"], _Rules(_through_first_mark, keywords.TYPESCRIPT)),
    "csharp": _Rules(_through_first_mark, keywords.CSHARP),
}


def compare(completion: str, problem: Problem) -> Match:
    rules = _rules_for(problem)
    scored = _COMMENT.sub("", rules.cut(problem.prompt, completion))
    reference = _COMMENT.sub("", problem.canonical_solution or "")
    given_names, reference_names = identifiers(scored, rules.keywords), identifiers(reference, rules.keywords)
    return Match(
        scored,
        _stripped_lines(scored) == _stripped_lines(reference),
        rounded_ratio(scored.strip(), reference.strip()),
        {"id_em": float(given_names == reference_names), "id_f1": _f1(set(given_names), set(reference_names))},
    )


def _rules_for(problem: Problem) -> _Rules:
    rules = _RULES.get(our_name(problem.language) or "")
    if rules is None:
        raise FimError(
            f"Task {problem.task_id!r} is in the language {brief(problem.language)}, and cceval has rules only for "
            "Python, Java, TypeScript, JavaScript and C#. Score by --protocol qwen-lines or plain, which suit any "
            "language, or take such tasks out of the problems and the samples."
        )
    return rules


def _stripped_lines(text: str) -> list[str]:
    return [stripped for line in text.split("\n") if (stripped := line.strip())]


def _f1(given: set[str], reference: set[str]) -> float:
    if not given and not reference:
        return 0.0
    return 2 * len(given & reference) / (len(given) + len(reference))


PROTOCOL = Protocol("cceval", compare, extras={"id_em": "Identifier exact match", "id_f1": "Identifier F1"})
