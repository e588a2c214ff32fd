"""What defines a benchmark, and a benchmark with its problems loaded."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from fim._base.jsonl import dump_record
from infilling_eval._benchmarks.download import BUILT_IN, DataLocation
from infilling_eval._benchmarks.protocols import Protocol
from infilling_eval._benchmarks.records import RecordKind
from infilling_eval._records import Problem


class Draws(NamedTuple):
    """The settings of a random cut. The defaults give the published set."""

    seed: int = 42
    spans_per_problem: int = 10


# Makes tasks from whole solutions. It is given the problems, what the new ids start with, and the draws.
Cutter = Callable[[Iterable[Problem], str, Draws], Iterable[Problem]]


class Definition(NamedTuple):
    """A benchmark that loads itself, as HumanEval's sets do. loading.py makes one from each `PublishedSet`."""

    id_prefix: str  # its task ids start with this and a slash
    load: Callable[[], Sequence[Problem]]  # in published order
    cut: Cutter | None = None  # for a benchmark whose rule also applies to other problems
    is_random: bool = False  # whether `cut` uses its draws
    language: str = "python"
    empty_passes: int | None = None  # how many tasks an empty completion passes; a test measures it again
    id_pattern: str = ""  # what its task ids start with, where one prefix cannot say it
    # The rest is for a benchmark whose data lies elsewhere.
    locate: Callable[[], DataLocation] = lambda: DataLocation(BUILT_IN)
    tasks: int | None = None  # as published
    languages: tuple[str, ...] = ()  # if it has more than `language`
    protocol: str = ""
    has_tests: bool = True
    # Warnings about some problems of it. It is told whether they pass for the whole set.
    check: Callable[[Sequence[Problem], bool], Iterable[str]] = lambda problems, as_whole: ()
    # How many of its tasks those problems lack.
    missing_tasks: Callable[[Sequence[Problem], bool], int] = lambda problems, as_whole: 0

    def has_id(self, task_id: str) -> bool:
        return re.match(self.id_pattern or re.escape(self.id_prefix + "/"), task_id) is not None


class PublishedSet(NamedTuple):
    """Describes a set that others publish, for loading.py to find, download and check. Its files have no known hash."""

    name: str
    kind: RecordKind
    id_pattern: str  # what its task ids start with
    revision: str
    url: str  # of the folder that holds its archive, or else its files, at that revision
    files: tuple[str, ...]  # those that its name stands for, in order
    counts: Mapping[str, int]  # the tasks in each part
    part_field: str = "language"  # the field of a problem that tells its part
    languages: tuple[str, ...] = ()  # where its parts are not languages
    protocol: str = ""  # the name of the one that its reader gives its problems
    has_tests: bool = False
    folders: tuple[str, ...] = ()  # where a clone or an unpacked archive has its files
    archive: str | None = None
    other_names: tuple[str, ...] = ()  # globs for a file that holds all of it
    renamed: Mapping[str, tuple[str, ...]] = {}  # for each of `files`, globs for a copy of it under another name
    references_sha256: str | None = None  # of its sorted ids and references, as JSON

    def tasks(self) -> int:
        return sum(self.counts.values())


class Family(NamedTuple):
    """All that one benchmark's file defines. catalog.py lists each."""

    published: Sequence[PublishedSet] = ()
    definitions: Mapping[str, Definition] = {}  # by name, the sets that load themselves
    record_kinds: Sequence[RecordKind] = ()
    protocols: Sequence[Protocol] = ()


class Benchmark(NamedTuple):
    """A benchmark with its problems loaded."""

    name: str
    problems: dict[str, Problem]  # by task id
    file: str | None = None  # where a user's own problems came from
    with_files: tuple[Problem, ...] = ()  # those with Python's `check` and `files`, as a prompt shows them
    file_faults: tuple[str, ...] = ()  # why the `files` of other such tasks cannot be shown
    warnings: tuple[str, ...] = ()  # about its data, for every score on it
    is_own: bool = False  # whether its records are in our own format, and were given by the user
    missing_tasks: int = 0  # those of the published set that `problems` lacks

    def whole_size(self) -> int:
        """Returns the number of tasks in the whole set. A score on fewer is partial."""
        return len(self.problems) + self.missing_tasks

    def has_tests(self) -> bool:
        return all(problem.test for problem in self.problems.values())

    def sha256(self) -> str:
        return digest(self.problems.values())

    def task_hashes(self) -> dict[str, str]:
        """Returns a hash of the tasks' prompts, and one of their middles. Their order and tests change neither."""
        problems = [problem for _task_id, problem in sorted(self.problems.items())]
        hashes = {"prompts": _json_digest([[each.task_id, each.prompt, each.suffix] for each in problems])}
        if all(problem.canonical_solution is not None for problem in problems):
            hashes["middles"] = _json_digest([[each.task_id, each.canonical_solution] for each in problems])
        return hashes


def digest(problems: Iterable[Problem]) -> str:
    """The SHA-256 of the file that `fim-eval build` writes for these problems."""
    total = hashlib.sha256()
    for problem in problems:
        total.update(dump_record(problem.to_dict()))
    return total.hexdigest()


def _json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
