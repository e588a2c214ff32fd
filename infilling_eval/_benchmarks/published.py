"""What describes a set that others publish, and how some data falls short of it. No hash of its files is known."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from infilling_eval._benchmarks.kinds.kind import RecordKind
from infilling_eval._records import Problem


class PublishedSet(NamedTuple):
    name: str
    kind: RecordKind
    revision: str
    url: str  # of the folder that holds its archive, or else its files, at that revision
    files: tuple[str, ...]  # those that its name stands for, in order
    counts: Mapping[str, int]  # the tasks in each part
    part_field: str  # the field of a problem that tells its part
    folders: tuple[str, ...]  # where a clone or an unpacked archive has its files
    archive: str | None = None
    other_names: tuple[str, ...] = ()  # globs for a file that holds all of it
    renamed: Mapping[str, tuple[str, ...]] = {}  # for each of `files`, globs for a copy of it under another name
    references_sha256: str | None = None  # of its sorted ids and references, as JSON

    def tasks(self) -> int:
        return sum(self.counts.values())


def differences(published: PublishedSet, problems: Sequence[Problem], as_whole: bool) -> Iterator[str]:
    found = _tasks_by_part(published, problems, as_whole)
    unequal = [part for part in found if found[part] != published.counts[part]]
    title = published.kind.title
    if unequal:
        counts = ", ".join(f"{found[part]:,} of {published.counts[part]:,} {part} tasks" for part in unequal)
        is_less = all(found[part] < published.counts[part] for part in unequal)
        yield (
            f"This is {'only part of' if is_less else 'not the same as'} {title}: it has {counts}. "
            "Do not set a score on it beside one on the published set."
        )
    elif _is_another_version(published, problems):
        yield (
            f"These tasks are not those of {title} at {published.revision[:7]}, whose other versions use the same "
            f"ids. For a score that compares with that version's, take its files from {published.url}"
        )


def missing_tasks(published: PublishedSet, problems: Sequence[Problem], as_whole: bool) -> int:
    found = _tasks_by_part(published, problems, as_whole)
    return sum(max(published.counts[part] - count, 0) for part, count in found.items())


def _tasks_by_part(published: PublishedSet, problems: Sequence[Problem], as_whole: bool) -> dict[str, int]:
    """A user's own file may leave out whole parts, such as languages, since scores are published for each."""
    found = Counter(getattr(problem, published.part_field) for problem in problems)
    return {part: found[part] for part in published.counts if as_whole or part in found}


def _is_another_version(published: PublishedSet, problems: Sequence[Problem]) -> bool:
    if published.references_sha256 is None or len(problems) != published.tasks():
        return False
    references = sorted((problem.task_id, problem.canonical_solution) for problem in problems)
    return hashlib.sha256(json.dumps(references).encode()).hexdigest() != published.references_sha256
