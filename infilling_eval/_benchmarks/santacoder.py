"""SantaCoder's FIM task: one line of a solution to MultiPL-E, in Python, Java or JavaScript."""

import re

from infilling_eval._benchmarks.protocols import Match, Protocol, rounded_ratio
from infilling_eval._benchmarks.records import Entry, RecordKind, language_named, text_field
from infilling_eval._records import Problem

# --- SantaCoder's FIM task: one line of a solution to MultiPL-E, in Python, Java or JavaScript.

ID_PREFIX = "SantaCoderFIM"

_LINE_MARK = re.compile(r"(\.json)?-L\d+$")
_PUBLISHED_NAME = re.compile(r"(humaneval-)?HumanEval_\d+_[^/]*")


def read(entry: Entry) -> Problem:
    record, place = entry.record, entry.place
    name = text_field(record, "name", place)
    language = language_named(text_field(record, "language", place), place)
    prompt = text_field(record, "prompt", place)
    function = _LINE_MARK.sub("", name)
    if function == name:
        lines_before = prompt.count("\n")
        name += f"-L{lines_before}"
    return Problem(
        task_id=f"{ID_PREFIX}/{language}/{name}",
        prompt=prompt,
        suffix=text_field(record, "suffix", place),
        canonical_solution=text_field(record, "canonical_solution", place),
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


# --- SantaCoder's FIM set as bigcode-evaluation-harness scores it: all that comes before an end token.

_END_TOKEN = re.compile(r"<\|endoftext\|>|<\|filename\|>|<file_sep>")


def santacoder_compare(completion: str, problem: Problem) -> Match:
    scored = _END_TOKEN.split(completion, maxsplit=1)[0]
    given = scored.strip()
    reference = (problem.canonical_solution or "").strip()
    return Match(scored, given == reference, rounded_ratio(given, reference))


SANTACODER_PROTOCOL = Protocol("santacoder", santacoder_compare)


# --- SantaCoder's FIM set as Qwen scores it: one line.


def santacoder_qwen_compare(completion: str, problem: Problem) -> Match:
    lines = completion.split("\n", maxsplit=2)
    if completion.startswith(("\n", " \n")):
        given = lines[1].strip()
    else:
        given = lines[0].strip()
    reference = (problem.canonical_solution or "").strip()
    return Match(given, given == reference, rounded_ratio(given, reference))


SANTACODER_QWEN_PROTOCOL = Protocol("santacoder-qwen", santacoder_qwen_compare)
