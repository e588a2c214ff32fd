"""Finding benchmark problems in documents, whatever their whitespace."""

import ast
import functools
import hashlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

from ahocorasick_rs import BytesAhoCorasick

from fim._base.errors import FimError, brief
from fim._base.humaneval import humaneval_path
from fim._base.jsonl import read_records
from fim._base.records import Record
from fim._base.values import fold

# The fewest characters, whitespace aside, that identify a problem. Shorter solutions are everyone's idioms.
DOCSTRING_LEAST = 30
SOLUTION_LEAST = 60

_WHITESPACE = b" \t\n\r\x0b\x0c\x1c\x1d\x1e\x1f"


class Decontaminator:
    """Finds a problem's docstring, or its solution if that is distinctive, in a text.

    `problems` is "humaneval", or a JSON Lines file whose records have `task_id`, `prompt` and optionally
    `canonical_solution`.

    >>> Decontaminator("humaneval").match("def add(x, y):\\n    return x + y\\n") is None
    True
    """

    def __init__(self, problems: str | os.PathLike[str] = "humaneval") -> None:
        self._problems = problems
        path = humaneval_path() if fold(str(problems)) == "humaneval" else problems
        owners: dict[bytes, str] = {}
        for line, problem in read_records(path):
            for field in ("task_id", "prompt", "canonical_solution", "suffix"):
                value = problem.get(field, "" if field in ("canonical_solution", "suffix") else None)
                if not isinstance(value, str | int if field == "task_id" else str):
                    raise FimError(f"{path}, line {line}: {field!r} is {brief(value)}; give it as a string.")
            for pattern in _patterns(problem):
                owners.setdefault(pattern, str(problem["task_id"]))
        if not owners:
            raise FimError(f"{path} has no docstring or solution long enough to search for. Check the file.")
        self._owners = list(owners.values())
        self._digest = hashlib.sha256(repr(owners).encode()).hexdigest()[:16]
        self._matcher = BytesAhoCorasick(list(owners))

    def match(self, text: str) -> str | None:
        """The id of a problem that `text` contains, or None."""
        found = self._matcher.find_matches_as_indexes(_squeezed(text))
        return self._owners[found[0][0]] if found else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Decontaminator, (self._problems,)


def decontaminator_for(problems: str) -> Decontaminator:
    """Built once in each process, for as long as the file stays the same."""
    return _cached(problems, os.path.exists(problems) and os.stat(problems).st_mtime_ns)


@functools.lru_cache(maxsize=1)
def _cached(problems: str, changed: int) -> Decontaminator:
    return Decontaminator(problems)


def _squeezed(text: str) -> bytes:
    if text.isascii():
        return text.encode().translate(None, _WHITESPACE)
    return "".join(text.split()).encode(errors="surrogatepass")


def _patterns(problem: Record) -> Iterator[bytes]:
    prompt, solution = problem["prompt"], problem.get("canonical_solution", "")
    program = prompt + solution + problem.get("suffix", "")
    docstrings = list(_docstrings(program, problem.get("entry_point"))) or [prompt]
    yield from (pattern for pattern in map(_squeezed, docstrings) if len(pattern) >= DOCSTRING_LEAST)
    if len(pattern := _squeezed(solution)) >= SOLUTION_LEAST:
        yield pattern


def _docstrings(program: str, entry_point: object) -> Iterator[str]:
    """The entry point's string statements, both as they are written and as they evaluate."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(program)
    except (SyntaxError, ValueError, RecursionError):
        return
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    for function in [f for f in functions if f.name == entry_point] or functions:
        for node in (statement.value for statement in function.body if isinstance(statement, ast.Expr)):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
                yield (ast.get_source_segment(program, node) or "").lstrip("rRuU").strip("'\"")
