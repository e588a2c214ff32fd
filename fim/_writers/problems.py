"""problems.jsonl: the held-out tasks of `fim pairs`, for `fim-eval`, and how large a gain they can detect."""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator

from fim._base.files import atomic_write
from fim._base.jsonl import dump_record
from fim._base.records import FEWEST_CLUSTERS, Record
from fim._core.documents import VALIDATION
from fim._pairs.columns import PROMPT
from fim._writers.folder import PROBLEMS, Folder
from fim._writers.formats import OUTPUT_FORMATS
from fim._writers.records import HeldOutTasks, Manifest
from fim._writers.shards import read_shard

_AS_THEY_ARE = ("language", "kind", "repo", "path", "files")
_HASH_DIGITS = 12

# Assumed of a model before and after tuning.
_DISAGREEMENT = 0.15  # the share of tasks that only one of the two gets right
_CORRELATION = 0.02  # of the difference, between the tasks of one file
_POWER = 0.84  # the normal quantile for 80%


def validation_problems(folder: Folder, manifest: Manifest) -> Iterator[Record]:
    """Yields the validation split as problems.

    A task's id has a hash of its text, so that it names no other run's task, and then its row in the split.
    """
    output_format = OUTPUT_FORMATS[manifest.settings.to]
    shards = [shard for shard in manifest.shards if shard.split == VALIDATION]
    rows = (row for shard in shards for row in read_shard(output_format, folder.path / shard.file, PROMPT))
    for number, (_prompt, pair) in enumerate(rows):
        pieces = dump_record({name: pair[name] for name in ("prefix", "middle", "suffix")})
        text_hash = hashlib.sha256(pieces).hexdigest()[:_HASH_DIGITS]
        yield problem_of("/".join(filter(None, ["pairs", pair["repo"], pair["path"], text_hash, str(number)])), pair)


def problem_of(task_id: str, pair: Record) -> Record:
    problem = {
        "task_id": task_id,
        "prompt": pair["prefix"],
        "suffix": pair["suffix"],
        "canonical_solution": pair["middle"],
    }
    return problem | {name: pair[name] for name in _AS_THEY_ARE}


def write_problems(folder: Folder, problems: Iterable[Record]) -> HeldOutTasks:
    by_file: Counter[tuple[str, str]] = Counter()
    by_repository: Counter[str] = Counter()
    languages: Counter[str] = Counter()
    with atomic_write(folder.path / PROBLEMS, folder.scratch) as file:
        for problem in problems:
            file.write(dump_record(problem))
            if problem["canonical_solution"].strip():  # an empty middle is no part of the main score
                by_file[problem["repo"], problem["path"] or problem["task_id"]] += 1
                by_repository[problem["repo"]] += 1
                languages[problem["language"]] += 1
    is_by_repository = len(by_repository) >= FEWEST_CLUSTERS and "" not in by_repository
    gain = detectable_gain(by_repository.values() if is_by_repository else by_file.values())
    return HeldOutTasks(by_file.total(), len(by_file), dict(languages.most_common()), gain)


def detectable_gain(cluster_sizes: Collection[int]) -> float | None:
    """Returns the true gain whose paired, clustered 95% interval excludes zero four times in five."""
    tasks, degrees = sum(cluster_sizes), len(cluster_sizes) - 1
    if degrees < 1:
        return None
    usual_cluster = sum(size**2 for size in cluster_sizes) / tasks
    standard_error = math.sqrt(_DISAGREEMENT * (1 + (usual_cluster - 1) * _CORRELATION) / tasks)
    students_t = 1.96 + 2.4 / degrees + 3 / degrees**2  # within 1% from 4 degrees of freedom
    return round(min((students_t + _POWER) * standard_error, 1), 4)
