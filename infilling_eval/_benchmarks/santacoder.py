"""SantaCoder's FIM task (Allal et al. 2023, arXiv 2301.03988).

The middle is one line of a solution to MultiPL-E, in Python, Java or JavaScript.
"""

import re

from infilling_eval._benchmarks.benchmark import Family, PublishedSet
from infilling_eval._benchmarks.languages import language_named
from infilling_eval._benchmarks.prompting import (
    Budget,
    Prompting,
    on_own_lines,
)
from infilling_eval._benchmarks.protocols import Match, Protocol, rounded_ratio
from infilling_eval._benchmarks.records import Entry, RecordKind, text_field
from infilling_eval._records import Problem

_REVISION = "def3907ab0e63fc18334665533d89770444babc0"
_ID_PREFIX = "SantaCoderFIM"

_LINE_MARK = re.compile(r"(\.json)?-L\d+$")
_PUBLISHED_NAME = re.compile(r"(humaneval-)?HumanEval_\d+_[^/]*")

_STOP_TOKEN = re.compile(r"<\|endoftext\|>|<\|filename\|>|<file_sep>")


def _read(entry: Entry) -> Problem:
    record, place = entry.record, entry.place
    name = text_field(record, "name", place)
    language = language_named(text_field(record, "language", place), place)
    prompt = text_field(record, "prompt", place)
    function = _LINE_MARK.sub("", name)
    if function == name:
        lines_before = prompt.count("\n")
        name += f"-L{lines_before}"
    return Problem(
        task_id=f"{_ID_PREFIX}/{language}/{name}",
        prompt=prompt,
        suffix=text_field(record, "suffix", place),
        canonical_solution=text_field(record, "canonical_solution", place),
        language=language,
        path=function,  # the same in each language, since translations of one problem are not independent
        protocol="santacoder",
    )


def _explain_id(task_id: str) -> str | None:
    if not _PUBLISHED_NAME.fullmatch(task_id):
        return None
    return (
        "It looks like a `name` in SantaCoder FIM, and those repeat across languages. Write "
        f"{_ID_PREFIX}/LANGUAGE/NAME, where LANGUAGE is python, java or javascript."
    )


def with_newlines_round_middle(problem: Problem) -> Problem:
    """Adds the newlines on each side of a SantaCoder task's middle.

    Under SantaCoder's protocol a FIM model writes them. A chat model or a loss would see two lines joined.
    """
    return on_own_lines(problem) if problem.protocol == "santacoder" else problem


def _compare(completion: str, problem: Problem) -> Match:
    """Compares as bigcode-evaluation-harness does: all that comes before a stop token."""
    scored = _STOP_TOKEN.split(completion, maxsplit=1)[0]
    given = scored.strip()
    reference = (problem.canonical_solution or "").strip()
    return Match(scored, given == reference, rounded_ratio(given, reference))


def _compare_as_qwen(completion: str, problem: Problem) -> Match:
    """Compares as Qwen's scorer does: one line."""
    lines = completion.split("\n", maxsplit=2)
    if completion.startswith(("\n", " \n")):
        given = lines[1].strip()
    else:
        given = lines[0].strip()
    reference = (problem.canonical_solution or "").strip()
    return Match(given, given == reference, rounded_ratio(given, reference))


_KIND = RecordKind(
    "SantaCoder FIM",
    _read,
    marks=("name", "canonical_solution", "tests"),
    benchmark="santacoder_fim",
    has_made_id=lambda problem: True,
    explain_id=_explain_id,
)

_SET = PublishedSet(
    name="santacoder_fim",
    kind=_KIND,
    id_pattern=f"{_ID_PREFIX}/",
    protocol="santacoder",
    revision=_REVISION,
    url=f"https://huggingface.co/datasets/bigcode/santacoder-fim-task/resolve/{_REVISION}/data",
    files=("train-00000-of-00001-b6ec1fdd66018baa.parquet",),
    counts={"python": 1043, "java": 1780, "javascript": 1969},
    folders=("data", "santacoder-fim-task", "santacoder-fim-task/data"),
    other_names=("train*.parquet", "fim_singleline.jsonl*", "santacoder_fim.*"),  # the first two as Qwen has it
)
_PROTOCOL = Protocol("santacoder", _compare, Prompting(orders=("psm",)))
_QWEN_PROTOCOL = Protocol(
    "santacoder-qwen",
    _compare_as_qwen,
    Prompting(
        orders=("psm",), max_tokens=64, budget=Budget(total=2048, suffix=512), cuts_within_lines=True, runs_on=True
    ),
)

FAMILY = Family(published=[_SET], record_kinds=[_KIND], protocols=[_PROTOCOL, _QWEN_PROTOCOL])
