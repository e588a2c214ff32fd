"""Reading a record in our own format, which is HumanEval's with some more fields."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from fim._base.errors import FimError, short_repr
from fim._base.validation import check_line
from infilling_eval._benchmarks.catalog import protocol_named
from infilling_eval._benchmarks.humaneval import problem_with_check
from infilling_eval._benchmarks.languages import language_named, our_name
from infilling_eval._benchmarks.records import (
    filled_text,
    frame_of,
    identifier,
    optional_text,
    stdio_test,
    text_field,
    wrong_type,
)
from infilling_eval._records import REPOSITORY, STDIO, ContextFile, Problem, own_tests_of

_DEFINES_CHECK = re.compile(r"^(?:[ \t]*def\s+check\b|check\s*=\s*lambda\b|from \S+ import .*\bcheck\b)", re.MULTILINE)


def own_problem(record: Mapping[str, Any], place: str) -> Problem:
    if record.get("test") is None and record.get("entry_point") is None:
        return _problem_without_tests(record, place)
    if _is_tested_by_check(record):
        return problem_with_check(record, place)
    return _problem_with_other_tests(record, place)


def with_context(problem: Problem, record: Mapping[str, Any], place: str) -> Problem:
    """The problem with the record's `repo`, `path` and `files`."""
    problem = dataclasses.replace(
        problem,
        repo=optional_text(record, "repo", place) or "",
        path=optional_text(record, "path", place) or "",
        files=_files(record, place),
    )
    if problem.files:  # only then does the prompt hold these
        for name, value in (("repo", problem.repo), ("path", problem.path)):
            if value:
                check_line(f"{place}: {name!r}", value)
    return problem


def _is_tested_by_check(record: Mapping[str, Any]) -> bool:
    """Returns whether a record is as HumanEval's. Tests that define `check` decide it, whatever its other fields."""
    test, language = record.get("test"), record.get("language")
    if isinstance(test, str) and _DEFINES_CHECK.search(test):
        return True
    if record.get("test_kind") in (STDIO, REPOSITORY):
        return False
    name = our_name(language) if isinstance(language, str) else None
    if name not in (None, "python"):
        return False
    is_plain_python = (name or not language) and not record.get("test_kind")
    return bool(is_plain_python) or (isinstance(test, str) and "check" in test)


def _problem_with_other_tests(record: Mapping[str, Any], place: str) -> Problem:
    test_kind = optional_text(record, "test_kind", place) or ""
    if test_kind == REPOSITORY:
        return _problem_with_own_tests(record, place)
    language = language_named(optional_text(record, "language", place) or Problem.language, place)
    if test_kind not in ("", STDIO):
        raise wrong_type("test_kind", test_kind, place, f'"{STDIO}", or leave it out for tests that are code')
    test = stdio_test(record, "test", place) if test_kind else filled_text(record, "test", place)
    if not test:
        raise FimError(f"{place}: 'test' lists no tests, so every sample would pass. Add one.")
    return dataclasses.replace(
        _problem_without_tests(record, place),
        entry_point=optional_text(record, "entry_point", place) or "",
        test=test,
        language=language,
        test_kind=test_kind,
        frame=frame_of(record, "frame", place),
    )


def _problem_with_own_tests(record: Mapping[str, Any], place: str) -> Problem:
    test = filled_text(record, "test", place)
    problem = dataclasses.replace(_problem_without_tests(record, place), test=test, test_kind=REPOSITORY)
    try:
        own_tests_of(problem)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise FimError(f"{place}: 'test' is not as `fim-eval build` wrote it ({error}). Restore the file.") from None
    return problem


def _problem_without_tests(record: Mapping[str, Any], place: str) -> Problem:
    problem = Problem(
        task_id=identifier(record, "task_id", place),
        prompt=text_field(record, "prompt", place),
        suffix=optional_text(record, "suffix", place) or "",
        canonical_solution=optional_text(record, "canonical_solution", place),
        language=optional_text(record, "language", place) or Problem.language,
        kind=optional_text(record, "kind", place) or "",
        retrieved=optional_text(record, "retrieved", place) or "",
        protocol=_protocol(record, place),
    )
    return with_context(problem, record, place)


def _protocol(record: Mapping[str, Any], place: str) -> str:
    name = optional_text(record, "protocol", place)
    try:
        return protocol_named(name).name if name else ""
    except FimError as error:
        raise FimError(f"{place}: {error}") from None


def _files(record: Mapping[str, Any], place: str) -> tuple[ContextFile, ...]:
    entries = record.get("files")
    if entries is None:
        return ()
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, Mapping) for entry in entries):
        raise FimError(
            f"{place}: 'files' is {short_repr(entries)}; give a list of objects, each with a path and a text."
        )
    files = []
    for index, entry in enumerate(entries):
        inner_place = f"{place}, files[{index}]"
        path = check_line(f"{inner_place}: 'path'", text_field(entry, "path", inner_place))
        files.append(ContextFile(path, text_field(entry, "text", inner_place)))
    return tuple(files)
