"""problems.jsonl: the validation split of `fim pairs`, as problems for `fim-eval`."""

import hashlib
from collections.abc import Iterator
from typing import Any

from fim._base.files import checksum, publishing
from fim._base.jsonl import dump_record
from fim._core.documents import VALIDATION
from fim._outputs.folder import PROBLEMS, Folder, split_of
from fim._outputs.formats import OUTPUT_FORMATS
from fim._outputs.shard import read_shard
from fim._pairs.columns import PROMPT

_AS_THEY_ARE = ("language", "kind", "repo", "path", "files")
_HASH_DIGITS = 12


def write_problems(folder: Folder, manifest: dict[str, Any]) -> dict[str, Any]:
    """Gives the file's entry for the manifest."""
    path = folder.path / PROBLEMS
    with publishing(path, folder.scratch) as file:
        file.writelines(problem_lines(folder, manifest))
    return {"file": PROBLEMS, "bytes": path.stat().st_size, "sha256": checksum(path)}


def problem_lines(folder: Folder, manifest: dict[str, Any]) -> Iterator[bytes]:
    """A task's id has a hash of its text, so that it names no other run's task, and then its row in the split."""
    output_format = OUTPUT_FORMATS[manifest["settings"]["to"]]
    shards = [shard for shard in manifest["shards"] if split_of(shard) == VALIDATION]
    rows = (row for shard in shards for row in read_shard(output_format, folder.path / shard["file"], PROMPT))
    for number, (_prompt, pair) in enumerate(rows):
        pieces = dump_record({name: pair[name] for name in ("prefix", "middle", "suffix")})
        text_hash = hashlib.sha256(pieces).hexdigest()[:_HASH_DIGITS]
        problem = {
            "task_id": "/".join(filter(None, ["pairs", pair["repo"], pair["path"], text_hash, str(number)])),
            "prompt": pair["prefix"],
            "suffix": pair["suffix"],
            "canonical_solution": pair["middle"],
        }
        yield dump_record(problem | {name: pair[name] for name in _AS_THEY_ARE})
