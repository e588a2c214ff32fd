"""Microsoft's DevBench: synthetic tasks in six languages and six categories. Its assertions are not run."""

import math
import re
from collections import Counter

from infilling_eval._benchmarks.benchmark import Family, PublishedSet
from infilling_eval._benchmarks.languages import language_named
from infilling_eval._benchmarks.prompting import ContextLayout, Prompting, any_retrieved_first, on_own_lines
from infilling_eval._benchmarks.protocols import Match, Protocol, rounded_ratio
from infilling_eval._benchmarks.records import Entry, RecordKind, identifier, optional_text, text_field
from infilling_eval._records import Problem

_COMMIT = "b22ecf89401ea0fc9d74c71ed605cd9105248449"
_LANGUAGES = ("c_sharp", "cpp", "java", "javascript", "python", "typescript")  # as its folders and ids have them
_CATEGORIES = (
    "api_usage",
    "code2NL_NL2code",
    "code_purpose_understanding",
    "low_context",
    "pattern_matching",
    "syntax_completion",
)

_WORD = re.compile(r"\w+")
_SPACES = re.compile(r"\s{2,}")
_GRAM_SIZES = (1, 2, 3)


def _read(entry: Entry) -> Problem:
    record, place = entry.record, entry.place
    spelling = text_field(record, "language", place)
    category = _category(entry)
    if record.get("task_id") is None:
        task_id = "/".join(filter(None, (spelling, category, identifier(record, "id", place))))
    else:
        task_id = identifier(record, "task_id", place)
    return Problem(
        task_id=task_id,
        prompt=text_field(record, "prefix", place),
        suffix=text_field(record, "suffix", place),
        canonical_solution=text_field(record, "golden_completion", place),
        language=language_named(spelling, place),
        kind=category,
        protocol="devbench",
    )


def _category(entry: Entry) -> str:
    """Returns the category: from a `testsource` such as `devbench-api-usage`, else the task id or the file's name."""
    testsource = optional_text(entry.record, "testsource", entry.place) or ""
    from_testsource = testsource.partition("-")[2].replace("-", "_")
    clues = [from_testsource, *str(entry.record.get("task_id")).split("/")]
    if entry.file:
        clues += [entry.file.name.partition(".")[0], entry.file.parent.name]
    return next((clue for clue in clues if clue in _CATEGORIES), from_testsource)


def _explain_id(task_id: str) -> str | None:
    if not task_id.isdecimal():
        return None
    return "If it is an `id` in DevBench, every file has one of those: write LANGUAGE/CATEGORY/ID."


def _compare(completion: str, problem: Problem) -> Match:
    """Compares as DevBench does: the first lines, whole and by their words."""
    if not completion:  # even beside an empty reference, which a blank completion does match
        return Match("", False, 0.0, {"cosine": 0.0})
    given = _first_line(completion)
    reference = _first_line(problem.canonical_solution or "")
    return Match(given, given == reference, rounded_ratio(given, reference), {"cosine": _cosine(given, reference)})


def _first_line(text: str) -> str:
    return text.lstrip().partition("\n")[0].rstrip()


def _cosine(given: str, reference: str) -> float:
    if given == reference:
        return 1.0
    first, second = _words(given), _words(reference)
    if not first and not second:
        first, second = _character_grams(given), _character_grams(reference)
    product = sum(count * second[term] for term, count in first.items())
    if not product:
        return 0.0
    return product / math.sqrt(_squared_length(first) * _squared_length(second))


def _words(text: str) -> Counter[str]:
    return Counter(_WORD.findall(text.lower()))


def _character_grams(text: str) -> Counter[str]:
    """Counts character n-grams as scikit-learn does: a run of whitespace is one space, but a lone tab stays a tab."""
    text = _SPACES.sub(" ", text.lower())
    return Counter(text[start : start + size] for size in _GRAM_SIZES for start in range(len(text) - size + 1))


def _squared_length(counts: Counter[str]) -> int:
    return sum(count * count for count in counts.values())


_KIND = RecordKind(
    "DevBench",
    _read,
    marks=("prefix", "golden_completion"),
    lacks=("prompt", "test", "entry_point"),
    benchmark="devbench",
    explain_id=_explain_id,
)

_SET = PublishedSet(
    name="devbench",
    kind=_KIND,
    id_pattern=f"({'|'.join(_LANGUAGES)})/({'|'.join(_CATEGORIES)})/",
    protocol="devbench",
    revision=_COMMIT,
    url=f"https://raw.githubusercontent.com/microsoft/devbench/{_COMMIT}/benchmark",
    files=tuple(f"{language}/{category}/{category}.jsonl" for language in _LANGUAGES for category in _CATEGORIES),
    counts=dict.fromkeys(("csharp", "cpp", "java", "javascript", "python", "typescript"), 300),
    folders=("benchmark",),
    other_names=("tasks.jsonl*", "devbench.*"),
    references_sha256="1c742bec9d11fdf2c95e7f469899235a6090c12aac3ffe110ac626f706c14b1c",
)
_PROTOCOL = Protocol(
    "devbench",
    _compare,
    Prompting(orders=("psm", "spm"), layout=ContextLayout(on_own_lines, any_retrieved_first, leaves_files=True)),
    extras={"cosine": "Cosine similarity"},
    counts_any_sample=True,
)

FAMILY = Family(published=[_SET], record_kinds=[_KIND], protocols=[_PROTOCOL])
