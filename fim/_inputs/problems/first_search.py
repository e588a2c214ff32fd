"""The search under reading 1, which sees through whitespace alone.

Stored runs are resumed and verified by it, so its verdicts and its digest must not change.
"""

import ast
import hashlib
import os
import warnings
from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick

from fim._base.errors import FimError, brief
from fim._base.humaneval import humaneval_path
from fim._base.jsonl import read_records
from fim._base.records import Record
from fim._base.values import fold

# The fewest characters, whitespace aside, that identify a problem. Shorter solutions are everyone's idioms.
_DOCSTRING_LEAST = 30
_SOLUTION_LEAST = 60

_WHITESPACE = b" \t\n\r\x0b\x0c\x1c\x1d\x1e\x1f"  # all that `str.split` knows in ASCII
_OPTIONAL_FIELDS = {"canonical_solution": "", "suffix": ""}


class FirstSearch:
    def __init__(self, problems: str | os.PathLike[str]) -> None:
        path = humaneval_path() if fold(str(problems)) == "humaneval" else problems
        task_ids: dict[bytes, str] = {}  # by pattern
        for line, record in read_records(path):
            problem = _OPTIONAL_FIELDS | record
            _check_fields(problem, f"{path}, line {line}")
            for pattern in _patterns(problem):
                task_ids.setdefault(pattern, str(problem["task_id"]))
        if not task_ids:
            raise FimError(f"{path} has no docstring or solution long enough to search for. Check the file.")
        self.digest = hashlib.sha256(repr(task_ids).encode()).hexdigest()[:16]
        self._task_ids = list(task_ids.values())
        self._matcher = BytesAhoCorasick(list(task_ids))

    def match(self, text: str) -> str | None:
        matches = self._matcher.find_matches_as_indexes(_squeezed(text))
        if not matches:
            return None
        pattern_number, _start, _stop = matches[0]
        return self._task_ids[pattern_number]


def _check_fields(problem: Record, place: str) -> None:
    for field in ("task_id", "prompt", *_OPTIONAL_FIELDS):
        value = problem.get(field)
        is_numbered_task = field == "task_id" and isinstance(value, int)
        if not isinstance(value, str) and not is_numbered_task:
            raise FimError(f"{place}: {field!r} is {brief(value)}; give it as a string.")


def _squeezed(text: str) -> bytes:
    if text.isascii():
        return text.encode().translate(None, _WHITESPACE)
    return "".join(text.split()).encode(errors="surrogatepass")


def _patterns(problem: Record) -> Iterator[bytes]:
    program = problem["prompt"] + problem["canonical_solution"] + problem["suffix"]
    docstrings = list(_docstrings(program, problem.get("entry_point"))) or [problem["prompt"]]
    for docstring in map(_squeezed, docstrings):
        if len(docstring) >= _DOCSTRING_LEAST:
            yield docstring
    solution = _squeezed(problem["canonical_solution"])
    if len(solution) >= _SOLUTION_LEAST:
        yield solution


def _docstrings(program: str, entry_point: object) -> Iterator[str]:
    """The entry point's string statements, both as they evaluate and as they are written."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(program)
    except (SyntaxError, ValueError, RecursionError):
        return
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
    entry_points = [function for function in functions if function.name == entry_point]
    for function in entry_points or functions:
        for statement in function.body:
            match statement:
                case ast.Expr(value=ast.Constant(value=str(docstring)) as literal):
                    yield docstring
                    written = ast.get_source_segment(program, literal) or ""
                    yield written.lstrip("rRuU").strip("'\"")
