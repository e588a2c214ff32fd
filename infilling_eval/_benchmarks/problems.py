"""Problems from a file, a folder or Python, checked. Their records are our own, or another benchmark's."""

import dataclasses
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.jsonl import read_records, scan
from fim._base.records import Record
from fim._base.streams import COMPRESSED, open_raw
from fim._base.validation import check_line
from infilling_eval._benchmarks.protocol_registry import protocol_named
from infilling_eval._benchmarks.protocols import our_name
from infilling_eval._benchmarks.record_kinds import KINDS, kind_of
from infilling_eval._benchmarks.records import (
    Entry,
    RecordKind,
    filled_text,
    frame_of,
    identifier,
    language_named,
    optional_text,
    stdio_test,
    text_field,
    wrong_type,
)
from infilling_eval._records import STDIO, ContextFile, Problem, calls_check

# --- A record in our own format, which is HumanEval's with some more fields.

_DEFINES_CHECK = re.compile(r"^(?:[ \t]*def\s+check\b|check\s*=\s*lambda\b|from \S+ import .*\bcheck\b)", re.MULTILINE)


def own_problem(record: Mapping[str, Any], place: str) -> Problem:
    if record.get("test") is None and record.get("entry_point") is None:
        return _problem_without_tests(record, place)
    if _is_tested_by_check(record):
        return _problem_with_check(record, place)
    return _problem_with_other_tests(record, place)


def _is_tested_by_check(record: Mapping[str, Any]) -> bool:
    """Tests that define Python's `check` decide it, whatever the other fields say."""
    test, language = record.get("test"), record.get("language")
    if isinstance(test, str) and _DEFINES_CHECK.search(test):
        return True
    if record.get("test_kind") == STDIO:
        return False
    name = our_name(language) if isinstance(language, str) else None
    if name not in (None, "python"):
        return False
    is_plain_python = (name or not language) and not record.get("test_kind")
    return bool(is_plain_python) or (isinstance(test, str) and "check" in test)


def _problem_with_other_tests(record: Mapping[str, Any], place: str) -> Problem:
    language = language_named(optional_text(record, "language", place) or Problem.language, place)
    test_kind = optional_text(record, "test_kind", place) or ""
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


def _problem_with_check(record: Mapping[str, Any], place: str) -> Problem:
    """Other fields are not read, whatever their names: stored hashes of such problems are without them."""
    problem = Problem(
        task_id=identifier(record, "task_id", place),
        entry_point=text_field(record, "entry_point", place),
        prompt=text_field(record, "prompt", place),
        suffix=optional_text(record, "suffix", place) or "",
        canonical_solution=optional_text(record, "canonical_solution", place),
        test=text_field(record, "test", place),
    )
    # Anything else would let every sample pass or fail without a test having run.
    if not problem.entry_point.strip() or "check" not in problem.test:
        raise FimError(f"{place}: `test` must define check(candidate), and `entry_point` must name the function.")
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


# --- Records from Python, from a file, or from the files in a folder.

Source = str | os.PathLike[str] | Iterable[Any]  # a file of records, or the records themselves

_DATA_ENDINGS = (".jsonl", ".ndjson", ".json", ".parquet")
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.\w+)$", re.IGNORECASE)


def located(source: Source, what: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The records of a file or an iterable, each after its place for messages."""
    if isinstance(source, str | os.PathLike):
        for line, record in read_records(source):
            yield f"{source}, line {line}", record
        return
    for index, item in enumerate(source):
        place = f"{what}[{index}]"
        yield place, given_record(item, place)


def given_record(item: object, place: str) -> Mapping[str, Any]:
    """Of one member of an iterable that was given in place of a file."""
    if isinstance(item, Problem):
        return item.to_dict()
    if isinstance(item, Mapping):
        return item
    raise FimError(f"{place} is {short_repr(item)}; give a dict.")


def entries_in(path: str | os.PathLike[str], *, is_one_of_many: bool = False) -> Iterator[Entry]:
    """The records of a file of JSON Lines, a JSON array or Parquet."""
    if _ARCHIVE.search(os.fspath(path)) and os.path.isfile(path) and first_record(Path(path)) is None:
        raise FimError(
            f"{path} is an archive. Unpack it, and give a file or a folder of it. If it is a published benchmark's, "
            "you may instead set FIM_DATA_DIR to its folder, and use --benchmark."
        )
    file = Path(path)
    for place, record in _parquet_rows(path) if _is_parquet(path) else located(path, "problems"):
        yield Entry(record, place, file, is_one_of_many)


def first_record(path: Path) -> Mapping[str, Any] | None:
    """None if the file is empty, or opens with something else."""
    if _is_parquet(path):
        return next((row for _place, row in _parquet_rows(path)), None)
    first = next((record for _line, record in scan(path) if record is not None), None)
    return first if isinstance(first, dict) else None


def data_files(folder: Path) -> list[Path]:
    """At any depth, in order of their paths, less hidden ones."""
    files = []
    for parent, folders, names in os.walk(folder, onerror=_stop_at, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if plain_name(file).lower().endswith(_DATA_ENDINGS))


def plain_name(file: Path) -> str:
    """Its name without the ending of a compression."""
    return file.stem if file.suffix.lower() in COMPRESSED else file.name


def _stop_at(error: OSError) -> None:
    raise FimError(f"Cannot read {error.filename}: {error.strerror}. Check the path and its permissions.")


def _is_parquet(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path):  # a pipe can be read only once
        return False
    with open_raw(path) as raw:
        return raw.read(4) == b"PAR1"


def _parquet_rows(path: str | os.PathLike[str]) -> Iterator[tuple[str, Record]]:
    from fim._base.tables import numbered_rows, open_parquet

    with open_parquet(os.fspath(path)) as file:
        for number, row in numbered_rows(file, os.fspath(path)):
            yield f"{path}, row {number}", row


# --- Choosing the files of problems in a folder, which may also hold samples, results and notes.


class Choice(NamedTuple):
    files: list[Path]
    warnings: list[str]


def choose_files(folder: Path) -> Choice:
    files = [file for file in data_files(folder) if _holds_problems(file)]
    names = {(file.parent, plain_name(file)) for file in files}
    kept = []
    preferred = set()
    for file in files:
        usual = _usual_name(file)
        if usual != plain_name(file) and (file.parent, usual) in names:
            preferred.add(usual)
        else:
            kept.append(file)
    if not preferred:
        return Choice(kept, [])
    warning = (
        f"{folder} has the same tasks in several files, with different prompts. Of those, only "
        f"{' and '.join(sorted(preferred))} was read. For another, give that file with --problems."
    )
    return Choice(kept, [warning])


def _holds_problems(file: Path) -> bool:
    """A file that cannot be read counts, so that reading it reports the fault."""
    first = first_record(file)
    if first is not None and "completion" in first:
        return False
    if plain_name(file).lower().endswith(".json"):  # summaries and settings have this ending too
        return first is not None and ("prompt" in first or kind_of(first) is not None)
    return True


def _usual_name(file: Path) -> str:
    """Of the files that a benchmark publishes for the same tasks, the one that its name stands for."""
    name = plain_name(file)
    for kind in KINDS:
        for start, usual in kind.usual_files.items():
            if name.startswith(start):
                return usual
    return name


# --- Problems from a file, a folder or Python, checked. Their records are our own, or another benchmark's.


class ProblemSet(NamedTuple):
    problems: dict[str, Problem]  # by task id
    with_files: tuple[Problem, ...]  # those with Python's `check` and `files`, as a prompt shows them
    file_faults: tuple[str, ...]  # why the `files` of other such tasks cannot be shown
    benchmarks: tuple[str, ...]  # the published sets whose kinds of record were met
    warnings: tuple[str, ...]


def read_problems(source: Source) -> list[Problem]:
    return list(read_problem_set(source).problems.values())


def require_tests(problems: Iterable[Problem], source: object = None) -> None:
    for problem in problems:
        if not problem.test:
            place = f"{source}: task" if isinstance(source, str | os.PathLike) else "Task"
            raise FimError(
                f"{place} {problem.task_id!r} has no tests, which this needs. Add `test`, which defines "
                "check(candidate), and `entry_point`, or remove the task."
            )


def read_problem_set(source: Source) -> ProblemSet:
    if isinstance(source, Mapping):  # by task id, as the reference harness holds them
        source = source.values()
    reader = _Reader()
    if not isinstance(source, str | os.PathLike):
        reader.read(Entry(record, place) for place, record in located(source, "problems"))
        return reader.result("The list")
    if os.path.isdir(source):
        choice = choose_files(Path(source))
        reader.warnings += choice.warnings
        for file in choice.files:
            reader.read(entries_in(file, is_one_of_many=True))
    else:
        reader.read(entries_in(source))
    return reader.result(source)


def read_published_files(files: Iterable[Path], kind: RecordKind) -> ProblemSet:
    """Each file must hold records of this kind, and no others."""
    reader = _Reader(only=kind)
    for file in files:
        if not reader.read(entries_in(file, is_one_of_many=True)):
            raise FimError(f"{file} is empty. Copy or download it again.")
    return reader.result(kind.title)


def task_id_of(record: Mapping[str, Any], place: str) -> str:
    return identifier(record, "task_id", place)


class _Reader:
    def __init__(self, only: RecordKind | None = None) -> None:
        self.warnings: list[str] = []
        self._only = only
        self._problems: dict[str, Problem] = {}
        self._origins: dict[str, tuple[Path | None, str]] = {}  # each task's file and place
        self._with_files: list[Problem] = []
        self._file_faults: list[str] = []
        self._benchmarks: set[str] = set()

    def read(self, entries: Iterable[Entry]) -> int:
        """Takes in one file or list, and says how many records it had."""
        before = len(self._problems)
        kind = None
        for entry in entries:
            kind = self._kind(entry, kind)
            problem = self._published(entry, kind) if kind else self._own(entry)
            self._problems[problem.task_id] = problem
            self._origins[problem.task_id] = entry.file, entry.place
        return len(self._problems) - before

    def result(self, name: object) -> ProblemSet:
        if not self._problems:
            raise FimError(f"{name} holds no problems. Check it.")
        return ProblemSet(
            problems=self._problems,
            with_files=tuple(self._with_files),
            file_faults=tuple(self._file_faults),
            benchmarks=tuple(sorted(self._benchmarks)),
            warnings=tuple(dict.fromkeys(self.warnings)),
        )

    def _kind(self, entry: Entry, previous: RecordKind | None) -> RecordKind | None:
        kind = kind_of(entry.record)
        if kind is None and previous and not previous.id_pattern and previous.could_be(entry.record):
            kind = previous  # whose reader names the field that is missing
        if self._only and kind is not self._only:
            raise FimError(
                f"{entry.place}: this is not a record of {self._only.title} as it was published. Replace the file, "
                "or give it with --problems."
            )
        return kind

    def _own(self, entry: Entry) -> Problem:
        record = entry.record
        problem = own_problem(record, entry.place)
        if problem.task_id in self._problems:
            raise FimError(f"{entry.place}: task {problem.task_id!r} is there twice. Give each problem its own id.")
        if (
            problem.test
            and calls_check(problem)
            and not problem.files
            and isinstance(record.get("files"), list | tuple)
        ):
            self._keep_files(problem, entry)
        return problem

    def _keep_files(self, problem: Problem, entry: Entry) -> None:
        """Scoring does not read these fields, so a fault in them must not keep the problem from loading."""
        try:
            if entry.record["files"]:
                self._with_files.append(with_context(problem, entry.record, entry.place))
        except FimError as error:
            self._file_faults.append(str(error))

    def _published(self, entry: Entry, kind: RecordKind) -> Problem:
        problem = kind.read(entry)
        if kind.benchmark:
            self._benchmarks.add(kind.benchmark)
        if caution := kind.caution(problem):
            self.warnings.append(caution)
        first_id = problem.task_id
        repeats = 1
        while problem.task_id in self._problems:
            file, place = self._origins[problem.task_id]
            if not kind.has_made_id(problem) or file != entry.file or problem == self._problems[problem.task_id]:
                raise FimError(
                    f"{entry.place}: task {problem.task_id!r} of {kind.title} is there twice; the first is at {place}. "
                    "Keep the published files apart, under their own names, and give only one for the same tasks."
                )
            repeats += 1
            problem = dataclasses.replace(problem, task_id=f"{first_id}#{repeats}")
            self.warnings.append(
                f"{entry.file or 'The list'} has different records for one place in the code. The later ones' ids "
                "end in #2, #3 and so on, and so depend on the order of the records."
            )
        return problem
