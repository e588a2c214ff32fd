"""Reading problems from a file, a folder or an iterable. Their records are our own, or another benchmark's."""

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
from infilling_eval._benchmarks.catalog import KINDS, kind_of
from infilling_eval._benchmarks.own_format import own_problem, with_context
from infilling_eval._benchmarks.records import (
    Entry,
    RecordKind,
    identifier,
)
from infilling_eval._records import Problem, calls_check

Source = str | os.PathLike[str] | Iterable[Any]  # a file of records, or the records themselves

_DATA_ENDINGS = (".jsonl", ".ndjson", ".json", ".parquet")
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.\w+)$", re.IGNORECASE)


class ProblemSet(NamedTuple):
    problems: dict[str, Problem]  # by task id
    with_files: tuple[Problem, ...]  # those with Python's `check` and `files`, as a prompt shows them
    file_faults: tuple[str, ...]  # why the `files` of other such tasks cannot be shown
    benchmarks: tuple[str, ...]  # the published sets whose kinds of record were met
    warnings: tuple[str, ...]


def read_problems(source: Source) -> list[Problem]:
    return list(read_problem_set(source).problems.values())


def read_problem_set(source: Source) -> ProblemSet:
    if isinstance(source, Mapping):  # by task id, as the reference harness holds them
        source = source.values()
    reader = _Reader()
    if not isinstance(source, str | os.PathLike):
        reader.read(Entry(record, place) for place, record in located(source, "problems"))
        return reader.result("The list")
    if os.path.isdir(source):
        files, warnings = _choose_files(Path(source))
        reader.warnings += warnings
        for file in files:
            reader.read(_entries_in(file, is_one_of_many=True))
    else:
        reader.read(_entries_in(source))
    return reader.result(source)


def read_published_files(files: Iterable[Path], kind: RecordKind) -> list[Problem]:
    """Reads files that must hold records of this kind, and no others."""
    reader = _Reader(only=kind)
    for file in files:
        if not reader.read(_entries_in(file, is_one_of_many=True)):
            raise FimError(f"{file} is empty. Copy or download it again.")
    return list(reader.result(kind.title).problems.values())


def require_tests(problems: Iterable[Problem], source: object = None) -> None:
    for problem in problems:
        if not problem.test:
            place = f"{source}: task" if isinstance(source, str | os.PathLike) else "Task"
            raise FimError(
                f"{place} {problem.task_id!r} has no tests, which this needs. Add `test`, which defines "
                "check(candidate), and `entry_point`, or remove the task."
            )


def task_id_of(record: Mapping[str, Any], place: str) -> str:
    return identifier(record, "task_id", place)


class _Reader:
    """Gathers the problems of one or more files, and refuses a task id that is there twice."""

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
        """Keeps the `files` of a problem with `check`, for its prompt.

        Scoring does not read these fields, so a fault in them must not keep the problem from loading.
        """
        try:
            if entry.record["files"]:
                self._with_files.append(with_context(problem, entry.record, entry.place))
        except FimError as error:
            self._file_faults.append(str(error))

    def _published(self, entry: Entry, kind: RecordKind) -> Problem:
        problem = kind.read(entry)
        if kind.benchmark:
            self._benchmarks.add(kind.benchmark)
        if warning := kind.warning_for(problem):
            self.warnings.append(warning)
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
    """Returns the record for one member of an iterable that was given in place of a file."""
    if isinstance(item, Problem):
        return item.to_dict()
    if isinstance(item, Mapping):
        return item
    raise FimError(f"{place} is {short_repr(item)}; give a dict.")


def first_record(path: Path) -> Mapping[str, Any] | None:
    """Returns a file's first record, or None if the file is empty or opens with something else."""
    if _is_parquet(path):
        return next((row for _place, row in _parquet_rows(path)), None)
    first = next((record for _line, record in scan(path) if record is not None), None)
    return first if isinstance(first, dict) else None


def _entries_in(path: str | os.PathLike[str], *, is_one_of_many: bool = False) -> Iterator[Entry]:
    """The records of a file of JSON Lines, a JSON array or Parquet."""
    if _ARCHIVE.search(os.fspath(path)) and os.path.isfile(path) and first_record(Path(path)) is None:
        raise FimError(
            f"{path} is an archive. Unpack it, and give a file or a folder of it. If it is a published benchmark's, "
            "you may instead set FIM_DATA_DIR to its folder, and use --benchmark."
        )
    file = Path(path)
    for place, record in _parquet_rows(path) if _is_parquet(path) else located(path, "problems"):
        yield Entry(record, place, file, is_one_of_many)


def _data_files(folder: Path) -> list[Path]:
    """Returns a folder's data files at any depth, in order of their paths, less hidden ones."""
    files = []
    for parent, folders, names in os.walk(folder, onerror=_stop_at, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if _plain_name(file).lower().endswith(_DATA_ENDINGS))


def _plain_name(file: Path) -> str:
    """Returns a file's name without the extension of its compression."""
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


def _choose_files(folder: Path) -> tuple[list[Path], list[str]]:
    """Returns a folder's files of problems, and warnings. It may also hold samples, results and notes."""
    files = [file for file in _data_files(folder) if _holds_problems(file)]
    names = {(file.parent, _plain_name(file)) for file in files}
    kept = []
    preferred = set()
    for file in files:
        usual = _usual_name(file)
        if usual != _plain_name(file) and (file.parent, usual) in names:
            preferred.add(usual)
        else:
            kept.append(file)
    if not preferred:
        return kept, []
    warning = (
        f"{folder} has the same tasks in several files, with different prompts. Of those, only "
        f"{' and '.join(sorted(preferred))} was read. For another, give that file with --problems."
    )
    return kept, [warning]


def _holds_problems(file: Path) -> bool:
    """Returns whether a file holds problems. One that cannot be read counts, so that reading it reports the fault."""
    first = first_record(file)
    if first is not None and "completion" in first:
        return False
    if _plain_name(file).lower().endswith(".json"):  # summaries and settings have this ending too
        return first is not None and ("prompt" in first or kind_of(first) is not None)
    return True


def _usual_name(file: Path) -> str:
    """Of the files that a benchmark publishes for the same tasks, the one that its name stands for."""
    name = _plain_name(file)
    for kind in KINDS:
        for start, usual in kind.usual_files.items():
            if name.startswith(start):
                return usual
    return name
