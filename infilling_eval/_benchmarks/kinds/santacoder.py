"""SantaCoder's FIM task: one line of a solution to MultiPL-E, in Python, Java or JavaScript."""

import re

from infilling_eval._benchmarks.fields import Entry, text
from infilling_eval._benchmarks.kinds.kind import RecordKind
from infilling_eval._benchmarks.kinds.languages import language_named
from infilling_eval._records import Problem

ID_PREFIX = "SantaCoderFIM"

_LINE_MARK = re.compile(r"(\.json)?-L\d+$")
_PUBLISHED_NAME = re.compile(r"(humaneval-)?HumanEval_\d+_[^/]*")


def read(entry: Entry) -> Problem:
    record, place = entry.record, entry.place
    name = text(record, "name", place)
    language = language_named(text(record, "language", place), place)
    prompt = text(record, "prompt", place)
    function = _LINE_MARK.sub("", name)
    if function == name:
        lines_before = prompt.count("\n")
        name += f"-L{lines_before}"
    return Problem(
        task_id=f"{ID_PREFIX}/{language}/{name}",
        prompt=prompt,
        suffix=text(record, "suffix", place),
        canonical_solution=text(record, "canonical_solution", place),
        language=language,
        path=function,  # the same in each language, since translations of one problem are not independent
        protocol="santacoder",
    )


def explain_id(task_id: str) -> str | None:
    if not _PUBLISHED_NAME.fullmatch(task_id):
        return None
    return (
        "It looks like a `name` in SantaCoder FIM, and those repeat across languages. Write "
        f"{ID_PREFIX}/LANGUAGE/NAME, where LANGUAGE is python, java or javascript."
    )


KIND = RecordKind(
    "SantaCoder FIM",
    read,
    marks=("name", "canonical_solution", "tests"),
    benchmark="santacoder_fim",
    has_made_id=lambda problem: True,
    explain_id=explain_id,
)
