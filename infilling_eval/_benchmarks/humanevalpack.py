"""HumanEvalPack: HumanEval's whole functions, with their tests, in six languages."""

import re

from fim._base.errors import FimError
from infilling_eval._benchmarks.records import Entry, RecordKind, filled_text, optional_text, text_field
from infilling_eval._records import Problem

# Each language, by what its task ids start with.
LANGUAGES = {"Python": "python", "JavaScript": "javascript", "Java": "java", "Go": "go", "CPP": "cpp", "Rust": "rust"}
ID_PATTERN = rf"({'|'.join(LANGUAGES)})/([0-9]+)"

_ID_OF_A_TASK_OR_CUT = re.compile(rf"(?:Custom-[0-9a-f]+/\w+/)*{ID_PATTERN}(?:/.*)?")


def read(entry: Entry) -> Problem:
    record, place = entry.record, entry.place
    task_id = text_field(record, "task_id", place)
    language = LANGUAGES[task_id.partition("/")[0]]
    entry_point = filled_text(record, "entry_point", place)
    test = filled_text(record, "test", place)
    # Python's tests end with a call of their own, and so run twice. Stored hashes are of the tests with that call.
    if language == "python" and "check" not in test:
        raise FimError(f"{place}: `test` must define check(candidate). Replace the file with the published one.")
    if language == "go":
        test = f"{text_field(record, 'test_setup', place)}\n{test}"
    return Problem(
        task_id=task_id,
        entry_point=entry_point,
        prompt=text_field(record, "prompt", place),
        suffix=optional_text(record, "suffix", place) or "",
        canonical_solution=text_field(record, "canonical_solution", place),
        test=test,
        language=language,
    )


def function_number(task_id: str) -> int | None:
    """What the translations of one function share, and the tasks that are cut from them."""
    match = _ID_OF_A_TASK_OR_CUT.fullmatch(task_id)
    return int(match[2]) if match else None


KIND = RecordKind(
    "HumanEvalPack",
    read,
    marks=("declaration", "buggy_solution"),
    lacks=(),
    id_pattern=ID_PATTERN,
    benchmark="humanevalpack",
)
