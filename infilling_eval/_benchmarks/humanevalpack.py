"""HumanEvalPack (Muennighoff et al. 2023, arXiv 2308.07124): HumanEval's functions and tests in six languages."""

import re

from fim._base.errors import FimError
from infilling_eval._benchmarks.benchmark import Family, PublishedSet
from infilling_eval._benchmarks.records import Entry, RecordKind, filled_text, optional_text, text_field
from infilling_eval._records import Problem

_COMMIT = "e17a8f6470264286bc6a52eb8263582083bf3bf6"
_DATA = "evaluation/create/humaneval-x/data"
_FUNCTIONS = 164

# Each language, by what its task ids start with.
_LANGUAGES = {"Python": "python", "JavaScript": "javascript", "Java": "java", "Go": "go", "CPP": "cpp", "Rust": "rust"}
_ID_PATTERN = rf"({'|'.join(_LANGUAGES)})/([0-9]+)"

_ID_OF_A_TASK_OR_CUT = re.compile(rf"(?:Custom-[0-9a-f]+/\w+/)*{_ID_PATTERN}(?:/.*)?")


def _read(entry: Entry) -> Problem:
    record, place = entry.record, entry.place
    task_id = text_field(record, "task_id", place)
    language = _LANGUAGES[task_id.partition("/")[0]]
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
    """Returns the number that a function's translations, and the tasks cut from them, share. None for other ids."""
    match = _ID_OF_A_TASK_OR_CUT.fullmatch(task_id)
    return int(match[2]) if match else None


_KIND = RecordKind(
    "HumanEvalPack",
    _read,
    marks=("declaration", "buggy_solution"),
    lacks=(),
    id_pattern=_ID_PATTERN,
    benchmark="humanevalpack",
)


def _published(name: str, id_prefixes: list[str]) -> PublishedSet:
    languages = [_LANGUAGES[prefix] for prefix in id_prefixes]
    parts = ["js" if language == "javascript" else language for language in languages]
    files = {f"{part}/data/humanevalpack.jsonl": (f"{part}.jsonl*", f"{part}/test*.parquet") for part in parts}
    return PublishedSet(
        name=name,
        kind=_KIND,
        id_pattern=rf"({'|'.join(id_prefixes)})/[0-9]+$",
        has_tests=True,
        revision=_COMMIT,
        url=f"https://raw.githubusercontent.com/bigcode-project/octopack/{_COMMIT}/{_DATA}",
        files=tuple(files),
        counts=dict.fromkeys(languages, _FUNCTIONS),
        folders=("humanevalpack", "data", "humanevalpack/data", _DATA, f"octopack/{_DATA}"),
        renamed=files,
    )


FAMILY = Family(
    # A task id names the first set that has it, so each language comes before the whole.
    published=[
        *(_published(f"humanevalpack_{language}", [prefix]) for prefix, language in _LANGUAGES.items()),
        _published("humanevalpack", list(_LANGUAGES)),
    ],
    record_kinds=[_KIND],
)
