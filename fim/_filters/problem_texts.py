"""Reads a file of benchmark problems, and chooses the texts by which decontamination recognises each.

Fields are found by the names that the published benchmarks give them.
"""

import ast
import contextlib
import functools
import json
import os
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.humaneval import humaneval_path
from fim._base.jsonl import read_records
from fim._base.records import Record
from fim._base.streams import open_raw
from fim._base.tables import numbered_rows, open_parquet
from fim._base.validation import normalize_name

# Of each of these three, the first that a record has is used.
_IDS = ("task_id", "name", "id", "question_id", "problem_id")
_PROMPTS = (
    *("prompt", "prefix", "complete_prompt", "cropped_code", "text", "question", "question_content"),
    *("description", "problem", "problem_statement", "instruction"),
)
_SUFFIXES = ("suffix", "right_context")
# Of these two, all that it has.
_DESCRIPTIONS = ("docstring", "text")
_SOLUTIONS = (
    *("canonical_solution", "middle", "golden_completion", "groundtruth", "ground_truth", "next_line"),
    *("code", "solution", "reference_code", "solutions"),
)
# In a record with a `prompt`, a field of any other name may be the user's own, with a value of any type.
_ALWAYS_STRINGS = ("prompt", "suffix", "canonical_solution")
# `fim-eval build --from FOLDER` gives each task the content hash of its file.
CUT_FROM = "cut_from"
_CONTENT_HASH = re.compile(r"[0-9a-f]{32}")


# The fewest characters, whitespace aside, that identify a problem. Shorter solutions are everyone's idioms.
MIN_DESCRIPTION = 30
MIN_SOLUTION = 60
_MIN_MIDDLE = 200  # a part of a solution is often boilerplate, such as the arguments of a common call
_MIN_PASSAGE = 120
_PASSAGE_REACH = 400  # characters on each side of an infilling problem's middle
_SIGNATURE_LINES = 4  # the most that stand between a comment and the end of a prompt that it describes

_COMMENT = re.compile(
    r"""^[ \t]*+(?:
        /\*.*?(?:\*/|\Z) | \(\*.*?(?:\*\)|\Z) | "{3}.*?(?:"{3}|\Z)
        | (?://|--|;|%|\#(?![a-z!]))[^\n]*+ (?:\n[ \t]*+(?://|--|;|%|\#(?![a-z!]))[^\n]*+)*+
    )""",
    re.MULTILINE | re.DOTALL | re.VERBOSE,
)
_IMPORT = re.compile(
    r"^[ \t]*+(?:(?:import|from|use|using|package|#include|#pragma)\b|#!|.*\brequire\().*", re.MULTILINE
)
_LICENCE = re.compile(r"copyright|licen[cs]ed under|SPDX-|without (?:any )?warrant", re.IGNORECASE)
_ASSERTION = re.compile(r"^assert ", re.MULTILINE)


class TextField(NamedTuple):
    name: str
    text: str


class ProblemFields(NamedTuple):
    task_id: str
    prompt: TextField | None
    suffix: TextField | None
    descriptions: list[TextField]  # those besides the prompt
    solutions: list[TextField]  # the first stands between the prompt and the suffix
    entry_point: object
    cut_from: bytes | None


class SearchText(NamedTuple):
    field: str  # the one that it came from
    text: str
    min_length: int  # the fewest characters that a text of its kind must have


class _FunctionParts(NamedTuple):
    docstrings: list[str]  # as they evaluate, and as they are written
    body: str  # what follows them


def read_problems(name: str) -> Iterator[ProblemFields]:
    """Yields the problems of "humaneval", or of a file of JSON Lines, a JSON array or Parquet."""
    path = str(humaneval_path()) if normalize_name(name) == "humaneval" else name
    for place, record in _records(path):
        yield _problem(_flattened(record), path, place)


def texts_of(problem: ProblemFields) -> list[SearchText]:
    """Returns the texts of a problem that are distinctive enough to search for."""
    candidates = _around_the_middle(problem) if problem.cut_from else _candidates(problem)
    return [text for text in candidates if _length(text.text) >= text.min_length]


def _records(path: str) -> Iterator[tuple[str, Record]]:
    if not _is_parquet(path):
        for line, record in read_records(path):
            yield f"line {line}", record
        return
    with open_parquet(path) as file:
        known = {*_IDS, *_PROMPTS, *_SUFFIXES, *_DESCRIPTIONS, *_SOLUTIONS, "entry_point", "metadata", CUT_FROM}
        columns = [name for name in file.schema_arrow.names if name in known] or None
        for number, row in numbered_rows(file, path, columns):
            yield f"row {number}", row


def _is_parquet(path: str) -> bool:
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe can be read only once
        return False
    with open_raw(path) as raw:
        return raw.read(4) == b"PAR1"


def _flattened(record: Record) -> Record:
    """Returns the fields that are not null, with the two that RepoEval and CrossCodeEval keep under `metadata`."""
    fields = {name: value for name, value in record.items() if value is not None}
    metadata = fields.get("metadata")
    if isinstance(metadata, dict):
        for name in ("task_id", "ground_truth"):
            if metadata.get(name) is not None:
                fields.setdefault(name, metadata[name])
    return fields


def _problem(record: Record, path: str, place: str) -> ProblemFields:
    where = f"{path}, {place}"
    prompts = _fields(record, _PROMPTS, where)
    suffixes = _fields(record, _SUFFIXES, where)
    descriptions = _fields(record, _DESCRIPTIONS, where)
    solutions = _fields(record, _SOLUTIONS, where)
    if not (prompts or descriptions or solutions):
        raise FimError(
            f"{where}: no field holds a problem; its fields are {short_repr(list(record), 200)}. "
            "Put the description in 'prompt' and the solution in 'canonical_solution'."
        )
    if not isinstance(record.get("task_id", ""), str | int):
        raise FimError(f"{where}: 'task_id' is {short_repr(record['task_id'])}; give it as a string.")
    ids = [str(record[name]) for name in _IDS if isinstance(record.get(name), str | int) and record[name] != ""]
    return ProblemFields(
        task_id=ids[0] if ids else place,
        prompt=next((field for field in prompts if field.text), None),
        suffix=next((field for field in suffixes if field.text), None),
        descriptions=descriptions,
        solutions=solutions,
        entry_point=record.get("entry_point"),
        cut_from=_content_hash(record.get(CUT_FROM)),
    )


def _content_hash(value: object) -> bytes | None:
    return bytes.fromhex(value) if isinstance(value, str) and _CONTENT_HASH.fullmatch(value) else None


def _fields(record: Record, names: tuple[str, ...], where: str) -> list[TextField]:
    fields = []
    for name in names:
        if name not in record:
            continue
        value = record[name]
        if name in ("solution", "solutions"):
            fields += [TextField(name, text) for text in _listed_solutions(value)]
        elif isinstance(value, str):
            fields.append(TextField(name, value))
        elif name in _ALWAYS_STRINGS or "prompt" not in record:
            raise FimError(f"{where}: {name!r} is {short_repr(value)}; give it as a string.")
    return fields


def _listed_solutions(value: object) -> list[str]:
    """Returns a field's solutions. APPS has a list written as JSON, and CodeContests a table with a list in it."""
    if isinstance(value, str) and value.startswith('["'):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict):
        value = value.get("solution")
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]


def _candidates(problem: ProblemFields) -> Iterator[SearchText]:
    if problem.prompt:
        yield from _from_prompt(problem, problem.prompt)
    for field in problem.descriptions:
        yield SearchText(field.name, field.text, MIN_DESCRIPTION)
    for field in problem.solutions:
        if problem.suffix and _is_preamble(field.text):
            continue
        if _length(field.text) >= _MIN_MIDDLE or _is_whole(problem, field.text):
            yield SearchText(field.name, field.text, MIN_SOLUTION)


def _from_prompt(problem: ProblemFields, prompt: TextField) -> Iterator[SearchText]:
    middle = problem.solutions[0].text if problem.solutions else ""
    suffix = problem.suffix.text if problem.suffix else ""
    entry_point = _entry_point(problem)
    functions = _functions(prompt.text + middle + suffix, entry_point) or _functions(prompt.text, entry_point)
    docstrings = [docstring for function in functions for docstring in function.docstrings]
    for docstring in docstrings:
        yield SearchText(prompt.name, docstring, MIN_DESCRIPTION)

    is_described = any(docstring in prompt.text and _length(docstring) >= MIN_DESCRIPTION for docstring in docstrings)
    if not is_described and not (suffix and _is_preamble(prompt.text)):
        yield SearchText(prompt.name, prompt.text, MIN_DESCRIPTION)
        if not suffix:
            yield SearchText(prompt.name, _closing_comment(prompt.text), MIN_DESCRIPTION)

    if problem.suffix and entry_point and functions:  # the middle is only a part of this function's solution
        yield SearchText(problem.suffix.name, functions[-1].body, MIN_SOLUTION)
    elif problem.suffix:
        passage = _last_lines(prompt.text) + middle + _first_lines(suffix)
        if _is_preamble(passage) or _LICENCE.search(passage):
            passage = prompt.text + middle + suffix
        yield SearchText(problem.suffix.name, passage, _MIN_PASSAGE)


def _around_the_middle(problem: ProblemFields) -> Iterator[SearchText]:
    """Yields the texts of a task that was cut from anywhere in a file.

    Its prompt and docstrings describe nothing, and other files may share them, so each text holds the middle. One side
    is enough, so that an edit on the other hides no copy.
    """
    if not problem.solutions:
        return
    field, middle = problem.solutions[0]
    prefix = problem.prompt.text if problem.prompt else ""
    suffix = problem.suffix.text if problem.suffix else ""
    before, after = _last_lines(prefix), _first_lines(suffix)
    texts = [
        SearchText(field, middle, _MIN_MIDDLE),
        SearchText(field, before + middle, _MIN_PASSAGE),
        SearchText(field, middle + after, _MIN_PASSAGE),
        SearchText(field, before + middle + after, MIN_SOLUTION),  # it is this short only as the whole of a short file
    ]
    distinctive = list(filter(_is_distinctive, texts))
    yield from distinctive
    whole = prefix + middle + suffix
    if not distinctive and _length(_without_licence(whole)) >= _MIN_PASSAGE:
        yield SearchText(field, whole, _MIN_PASSAGE)


def _length(text: str) -> int:
    return len("".join(text.split()).encode(errors="surrogatepass"))


def _is_distinctive(text: SearchText) -> bool:
    return _length(text.text) >= text.min_length and not _is_preamble(text.text) and not _LICENCE.search(text.text)


def _is_whole(problem: ProblemFields, solution: str) -> bool:
    """Returns whether only closing brackets follow a solution, or it has all of a Python function's body."""
    if not problem.suffix or not any(map(str.isalnum, problem.suffix.text)):
        return True
    prompt = problem.prompt.text if problem.prompt else ""
    bodies = (function.body for function in _functions(prompt + solution + problem.suffix.text, _entry_point(problem)))
    return any(_length(body) >= MIN_SOLUTION // 2 and body.strip() in solution for body in bodies)


def _entry_point(problem: ProblemFields) -> str | None:
    return problem.entry_point if isinstance(problem.entry_point, str) else None


def _last_lines(text: str) -> str:
    """Returns the end of a text in whole lines, so that no escape is cut in two."""
    return text[text.rfind("\n", 0, max(len(text) - _PASSAGE_REACH, 0)) + 1 :]


def _first_lines(text: str) -> str:
    stop = text.find("\n", _PASSAGE_REACH)
    return text if stop < 0 else text[:stop]


def _is_preamble(text: str) -> bool:
    """Returns whether a text has little but a licence and imports, as many unrelated files start with."""
    return _length(_IMPORT.sub("", _without_licence(text))) < MIN_DESCRIPTION


def _without_licence(text: str) -> str:
    return _COMMENT.sub(lambda comment: "" if _LICENCE.search(comment[0]) else comment[0], text)


def _closing_comment(prompt: str) -> str:
    """Returns the comment above the signature that ends a prompt, without the assertion that MBPP+ adds."""
    comments = list(_COMMENT.finditer(prompt))
    if not comments or _LICENCE.search(comments[-1][0]):
        return ""
    signature = prompt[comments[-1].end() :].strip()
    if signature.count("\n") >= _SIGNATURE_LINES:
        return ""
    return _ASSERTION.split(comments[-1][0])[0]


@functools.lru_cache(maxsize=4)  # an infilling set has many problems in a row from one program
def _functions(program: str, entry_point: str | None) -> list[_FunctionParts]:
    """Returns the entry point of a Python program, or else all its functions."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(program)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    entry_points = [function for function in functions if function.name == entry_point]
    lines = program.encode().splitlines(keepends=True)
    return [_function(function, lines) for function in entry_points or functions]


def _function(function: ast.FunctionDef | ast.AsyncFunctionDef, lines: list[bytes]) -> _FunctionParts:
    docstrings: list[str] = []
    body_start = function.body[0].lineno - 1
    for statement in function.body:
        match statement:
            case ast.Expr(value=ast.Constant(value=str(docstring))):
                if not docstrings:
                    body_start = statement.end_lineno or body_start
                docstrings += [docstring, _as_written(statement, lines).lstrip("rRuU").strip("'\"")]
    return _FunctionParts(docstrings, b"".join(lines[body_start : function.end_lineno]).decode())


def _as_written(statement: ast.stmt, lines: list[bytes]) -> str:
    own_lines = lines[statement.lineno - 1 : statement.end_lineno]
    own_lines[-1] = own_lines[-1][: statement.end_col_offset]
    own_lines[0] = own_lines[0][statement.col_offset :]
    return b"".join(own_lines).decode()
