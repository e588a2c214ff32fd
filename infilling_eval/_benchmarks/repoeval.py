"""RepoEval (Zhang et al. 2023, arXiv 2303.12570): a line, an API call or a function's body, from a Python repository.

Its own records have no suffix, and its name stands for the files without retrieved code.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from infilling_eval._benchmarks.benchmark import Family, PublishedSet
from infilling_eval._benchmarks.crosscodeeval import retrieved_text
from infilling_eval._benchmarks.languages import language_of_file
from infilling_eval._benchmarks.prompting import (
    CONTEXT_HEADING,
    CONTEXT_SOURCE,
    LEFT_TO_RIGHT,
    Budget,
    ContextLayout,
    Prompting,
    any_retrieved_first,
    commented,
    unchanged,
)
from infilling_eval._benchmarks.protocols import Match, Protocol, levenshtein_ratio
from infilling_eval._benchmarks.records import (
    Entry,
    RecordKind,
    identifier,
    metadata_of,
    text_field,
    wrong_type,
)
from infilling_eval._records import Problem

_COMMIT = "35f54d60b152cc31d134b788e702878ad613d9f7"
_ID_PREFIX = "RepoEval"
# The others hold the same tasks, with prompts of other lengths.
_USUAL_FILES = {kind: f"{kind}_level_completion_2k_context_codex.test.jsonl" for kind in ("line", "api", "function")}

_KIND_IN_NAME = re.compile(r"(?<![a-z])(line|api|function)(?![a-z])")
_WHOLE_NUMBER = re.compile(r"([0-9]{1,9})(\.0)?")
_FUNCTION_ID = re.compile(r"[^/]+--[^/]+/idx")
_LINE_OR_API_ID = re.compile(
    r"(alibaba_FederatedScope|awslabs_fortuna|google_vizier|huggingface_diffusers|huggingface_evaluate"
    r"|nerfstudio-project_nerfstudio|opendilab_ACE|pytorch_rl)/\d+"
)

_RULE = "-" * 50


def _read(entry: Entry) -> Problem:
    metadata, inner_place = metadata_of(entry)
    reference = text_field(metadata, "ground_truth", inner_place)
    repo, path = _repo_and_path(metadata, inner_place)
    if metadata.get("lineno") is not None:
        kind = "function"
        task_id = f"{_ID_PREFIX}/function/{repo}/{path}:{_line_number(metadata, inner_place)}"
    else:
        kind = _kind_in_name(entry)
        task_id = _id_among_others(entry, _ID_PREFIX, kind, identifier(metadata, "task_id", inner_place))
    return Problem(
        task_id=task_id,
        prompt=text_field(entry.record, "prompt", entry.place),
        canonical_solution=reference,
        repo=repo,
        path=path,
        kind=kind,
        protocol="repoeval",
    )


def _kind_in_name(entry: Entry) -> str:
    """Returns the kind of task that the file's name tells, if any. No field tells a line task from an API task."""
    named = set(_KIND_IN_NAME.findall(entry.file.name.lower())) if entry.file else set()
    return named.pop() if len(named) == 1 else ""


def _id_among_others(entry: Entry, prefix: str, kind: str, published_id: str) -> str:
    """Returns a task id that is unique across files: the line and API files use the same ids for different tasks."""
    if entry.is_one_of_many and kind:
        return f"{prefix}/{kind}/{published_id}"
    return published_id


def _repo_and_path(metadata: Mapping[str, Any], place: str) -> tuple[str, str]:
    parts = metadata.get("fpath_tuple")
    if not isinstance(parts, list | tuple) or len(parts) < 2 or not all(isinstance(part, str) for part in parts):
        raise wrong_type("fpath_tuple", parts, place, "a list of the repository's name and the parts of the path")
    return parts[0], "/".join(parts[1:])


def _line_number(metadata: Mapping[str, Any], place: str) -> int:
    """Returns `lineno` as an integer. A table with gaps in the column writes 19 as 19.0."""
    match = _WHOLE_NUMBER.fullmatch(str(metadata["lineno"]))
    if match is None:
        raise wrong_type("lineno", metadata["lineno"], place, "a whole number")
    return int(match[1])


def _explain_id(task_id: str) -> str | None:
    if _FUNCTION_ID.fullmatch(task_id):
        return (
            "RepoEval gives that id to every function task of a repository. Write "
            f"{_ID_PREFIX}/function/PATH:LINE, where PATH is the record's fpath_tuple joined by / and LINE its lineno."
        )
    if _LINE_OR_API_ID.fullmatch(task_id):
        return (
            "RepoEval gives such an id to both a line task and an API task. Give the one file that was completed "
            f"with --problems, or write {_ID_PREFIX}/line/{task_id} or {_ID_PREFIX}/api/{task_id}."
        )
    return None


def _read_repoformer(entry: Entry) -> Problem:
    """Reads RepoEval as Repoformer converts it, with a suffix, and as Qwen's scripts read it."""
    record, place = entry.record, entry.place
    metadata, inner_place = metadata_of(entry)
    if "file" in metadata:
        repo, path = text_field(metadata, "repository", inner_place), text_field(metadata, "file", inner_place)
    else:  # `repository` is then a URL, and the path starts with RepoEval's name for it
        repo, _, path = text_field(metadata, "filepath", inner_place).partition("/")
    kind = "function" if metadata.get("function_name") is not None else _kind_in_name(entry)
    return Problem(
        task_id=_id_among_others(entry, "Repoformer", kind, identifier(metadata, "task_id", inner_place)),
        prompt=text_field(record, "prompt", place),
        suffix=text_field(record, "full_right_context", place),  # `right_context` is its first 50 lines
        canonical_solution=text_field(record, "groundtruth", place),
        language=language_of_file(path or repo, inner_place),
        repo=repo,
        path=path,
        kind=kind,
        retrieved=retrieved_text(entry),
        protocol="qwen-lines",
    )


def _repoformer_warning(problem: Problem) -> str | None:
    if problem.kind != "function":
        return None
    return (
        "Qwen scores RepoEval's function tasks by comparing parsed bodies, which no protocol here does. "
        "Do not set this score beside Qwen's for functions."
    )


def with_line_end(problem: Problem) -> Problem:
    """Adds the newline before the middle, which RepoEval's records leave out and its script adds.

    Any other protocol must add it too.
    """
    return replace(problem, prompt=problem.prompt + "\n") if problem.protocol == "repoeval" else problem


def _fragments_first(problem: Problem) -> Problem:
    """Puts a problem's `files` before the prefix as RepoEval's retrieved text, which has the best last."""
    if problem.files:
        lines = [CONTEXT_HEADING, _RULE]
        for file in problem.files:
            lines += [CONTEXT_SOURCE, file.path, _RULE, *file.text.splitlines(), _RULE]
        problem = replace(problem, files=(), retrieved=commented(problem, lines) + problem.retrieved)
    return any_retrieved_first(problem)


def _compare(completion: str, problem: Problem) -> Match:
    """Compares as RepoEval does: as many lines as the reference has, each one stripped.

    A blank reference leaves nothing of any completion. RepoEval's scorer calls that a match, then divides by 0.
    """
    reference_lines = _stripped_lines(problem.canonical_solution or "")
    given = "\n".join(_stripped_lines(completion)[: len(reference_lines)])
    reference = "\n".join(reference_lines)
    return Match(given, given == reference, levenshtein_ratio(given, reference))


def _stripped_lines(text: str) -> list[str]:
    return [stripped for line in text.splitlines() if (stripped := line.strip())]


_KIND = RecordKind(
    "RepoEval",
    _read,
    marks=("metadata.fpath_tuple",),
    benchmark="repoeval",
    usual_files={f"{kind}_level_completion_": name for kind, name in _USUAL_FILES.items()},
    has_made_id=lambda problem: problem.task_id.startswith(f"{_ID_PREFIX}/function/"),
    explain_id=_explain_id,
)

_REPOFORMER_KIND = RecordKind(
    "Repoformer's RepoEval",
    _read_repoformer,
    marks=("groundtruth", "full_right_context"),
    warning_for=_repoformer_warning,
)

_SET = PublishedSet(
    name="repoeval",
    kind=_KIND,
    id_pattern=f"{_ID_PREFIX}/",
    protocol="repoeval",
    revision=_COMMIT,
    url=f"https://github.com/microsoft/CodeT/raw/{_COMMIT}/RepoCoder/datasets",
    archive="datasets.zip",
    files=tuple(_USUAL_FILES.values()),
    counts={"line": 1600, "api": 1600, "function": 455},
    part_field="kind",
    languages=("python",),
    folders=("datasets", "RepoCoder/datasets", "CodeT/RepoCoder/datasets"),
)
_PROTOCOL = Protocol(
    "repoeval",
    _compare,
    Prompting(
        orders=(LEFT_TO_RIGHT,),
        layout=ContextLayout(unchanged, _fragments_first),
        max_tokens=100,
        function_max_tokens=500,
        budget=Budget(context=2000),  # its records' prefixes are already cut
        runs_on=True,
    ),
    is_by_repository=True,
)

FAMILY = Family(published=[_SET], record_kinds=[_KIND], protocols=[_PROTOCOL])
REPOFORMER = Family(record_kinds=[_REPOFORMER_KIND])
