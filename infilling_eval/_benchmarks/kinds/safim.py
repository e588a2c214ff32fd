"""SAFIM: a block or a condition of a contest's solution, with tests by input and output, or a call to a library."""

import re

from fim._base.errors import FimError, brief
from fim._base.text import with_lf
from infilling_eval._benchmarks.cases import frame_of, stdio_test
from infilling_eval._benchmarks.fields import Entry, filled_text, identifier, text
from infilling_eval._benchmarks.kinds.kind import RecordKind
from infilling_eval._benchmarks.kinds.languages import language_named
from infilling_eval._records import STDIO, Problem

PROTOCOLS = {"block": "safim-block", "control": "safim-control", "api": "safim-api", "block_v2": "safim-block"}

_PART = re.compile(r"(?<![a-z])(block|control|api)(?![a-z])")
_SECOND_VERSION = re.compile(r"(?<![a-z])v2(?![0-9])")


def read(entry: Entry) -> Problem:
    record, place = entry.record, entry.place
    task_id = identifier(record, "task_id", place)
    language = language_named(text(record, "lang", place), place, "lang")
    prompt, suffix = _around_placeholder(text(record, "prompt", place), language, place)
    test = stdio_test(record, "unit_tests", place, _with_plain_newlines) if record.get("unit_tests") else ""
    if test:
        filled_text(record, "eval_prompt", place)  # the prompt opens with the problem in prose, and cannot run
    part = _part(entry, task_id) or ("" if test else "api")
    return Problem(
        task_id=task_id,
        prompt=prompt,
        suffix=suffix,
        canonical_solution=text(record, "ground_truth", place),
        test=test,
        language=language,
        kind=part,
        protocol=PROTOCOLS.get(part, ""),
        test_kind=STDIO if test else "",
        frame=frame_of(record, "eval_prompt", place) if test else "",
    )


def _around_placeholder(prompt: str, language: str, place: str) -> list[str]:
    placeholder = "# TODO: Your code here" if language == "python" else "/* TODO: Your code here */"
    pieces = prompt.split(placeholder)
    if len(pieces) != 2:
        raise FimError(
            f"{place}: 'prompt' has {brief(placeholder)} {len(pieces) - 1} times. Put it once, where the middle goes."
        )
    return pieces


def _with_plain_newlines(given: str) -> str:
    """As ExecEval gives a test's input to the program."""
    return with_lf(given)


def _part(entry: Entry, task_id: str) -> str:
    """No field says it. It is from the id, else from the file's name; empty if neither tells."""
    clues = f"{task_id} {entry.file.name if entry.file else ''}".lower()
    found = _PART.search(clues)
    if found is None:
        return ""
    return "block_v2" if found[1] == "block" and _SECOND_VERSION.search(clues) else found[1]


def caution(problem: Problem) -> str | None:
    if problem.protocol:
        return None
    return (
        "Neither the ids of these SAFIM tasks nor their file's name says block or control, so they have no protocol "
        "of their own. For SAFIM's cut of a completion, give --protocol safim-block or safim-control."
    )


KIND = RecordKind(
    "SAFIM",
    read,
    marks=("eval_prompt", "ground_truth"),
    lacks=("test", "entry_point", "canonical_solution"),
    caution=caution,
)
