"""`fim verify`, as a function."""

import dataclasses
import functools
import hashlib
import itertools
import math
import os
import tempfile
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError
from fim._base.files import checksum
from fim._base.jsonl import dump_record, lines_before, read_records
from fim._base.parallel import Runner, worker_count
from fim._base.validation import check_path
from fim._core.documents import TRAIN, VALIDATION, Document
from fim._filters import filters_for
from fim._pipeline.config import PairsConfig, RunConfig, TransformConfig, config_from_json
from fim._pipeline.dedup import split_of_document
from fim._pipeline.record import RunRecord, read_record
from fim._pipeline.run import deduplicate, group_into_tasks
from fim._pipeline.scratch import ShardTask
from fim._pipeline.worker import EngineWatch, Worker
from fim._readers.folders import is_pointer
from fim._readers.formats import INPUT_FORMATS
from fim._readers.reader import DocumentReader
from fim._readers.sources import Source, refresh_source
from fim._verify.mixed import verify_mix
from fim._verify.round_trip import BadRow
from fim._verify.shards import Inputs, PairCheck, Scope, ShardCheck
from fim._writers.card import blend_warnings
from fim._writers.folder import PROBLEMS, Folder, list_names
from fim._writers.manifest import saved_checksums
from fim._writers.problems import validation_problems
from fim._writers.records import SHARD_FOLDERS, Manifest, ShardEntry

_Position = tuple[str, int | None]  # a file, and a line or a row in it

_REWRITE = "Delete the shard, and run the same command again to rewrite it."


class _ShardAndTask(NamedTuple):
    shard: ShardEntry | None  # None for a unit that gave no rows
    task: ShardTask | None  # None where the inputs are gone


_UNPLANNED = ShardTask([], TRAIN, 0)  # for a shard that the plan lacks


def verify(folder: str | os.PathLike[str], *, workers: int | None = None) -> dict[str, Any]:
    """Check an output folder's checksums and examples, and that its rows are exactly what its inputs give.

    Args:
        folder: A folder that `fim transform`, `fim mix` or `fim pairs` wrote.
        workers: Processes to use. Default: one per core.

    Returns:
        What `fim verify --json` prints: the numbers of `shards`, `rows` and `examples`, and what was checked.
        `inputs_compared` is false where the inputs are gone, and `reason` then says which. `not_checked` lists
        whatever could not be checked.

    Raises:
        FimError: Unless the folder is complete and right. It names the first thing that is wrong.
    """
    runner = Runner(worker_count(workers))
    output = Folder(check_path("folder", folder).absolute())
    manifest = output.manifest()
    _check_listing(output, manifest)
    if manifest.sources:
        return verify_mix(output, manifest, runner)
    worker = Worker(output, config_from_json(manifest.all_settings), uuid.uuid4().hex)
    builder = worker.builder()
    if builder and builder.special != manifest.special_ids:
        raise FimError(f"The special token ids in {output.manifest_path} are not the tokenizer's. One was edited.")
    record = read_record(output)
    if manifest.has_earlier_rules:
        worker = _listed_worker(worker, manifest)
    why_no_round_trip = _why_no_round_trip(worker, manifest)
    why_no_replay = _why_no_replay(worker, manifest)
    scope = Scope(
        can_round_trip=why_no_round_trip is None,
        can_replay=why_no_replay is None,
        with_token_text=manifest.stats.spelled_documents,
    )
    is_best_fit = manifest.settings.packing == "best-fit"
    reason = _why_not_comparable(worker, manifest, record)
    gone = _gone_inputs(record) if record and not reason else []
    if why_no_replay and (is_best_fit or not scope.can_round_trip):
        reason = reason or f"{why_no_replay}, and the rows have no round trip"
    orders_by_imports = isinstance(worker.config, TransformConfig) and worker.config.file_order == "imports"
    if orders_by_imports and worker.config.library_versions() != manifest.grammars:
        reason = reason or "other versions of the grammars are installed, which may order the files in another way"
    with tempfile.TemporaryDirectory() as area:
        worker = replace(worker, elsewhere=Folder(Path(os.path.realpath(area))))
        tasks = _tasks(worker, record, gone, runner) if record and not reason else None
        checks = _match_shards_to_tasks(manifest.shards, tasks)
        runner.run("verify", functools.partial(_check_task, worker, scope), checks)
    _check_problems(output, manifest)
    if gone and not reason:
        reason = _about_gone_inputs(gone, checks.values())
    if reason and is_best_fit and manifest.settings.level == "document":
        why_no_round_trip = why_no_round_trip or "the parts of a cut one are found only by making the rows again"
    return {
        "ok": True,
        "shards": len(manifest.shards),
        "rows": manifest.stats.rows,
        "examples": manifest.stats.examples,
        "examples_checked": why_no_round_trip is None,
        "inputs_compared": not reason,
        "reason": reason,
        "not_checked": [
            *_not_checked(worker.config, scope, reason, why_no_round_trip, why_no_replay),
            *blend_warnings(output, manifest),
        ],
    }


def _why_no_round_trip(worker: Worker, manifest: Manifest) -> str | None:
    builder = worker.builder()
    if manifest.settings.overflow == "trim":
        return "--overflow trim cuts them by design"
    if worker.config.lays_out_repositories and builder and builder.file_is_text:
        return "the file separator is ordinary text in this vocabulary"
    return None


def _why_no_replay(worker: Worker, manifest: Manifest) -> str | None:
    """Returns why the rows cannot be made again, if so. Best-fit has had no correction, and needs the replay."""
    if manifest.has_earlier_rules and manifest.settings.packing != "best-fit":
        return f"fim-toolkit {manifest.fim_version} wrote them by earlier rules, so they were not made again"
    if worker.config.library_versions() != manifest.grammars:
        return "other versions of the grammars or of the search engine are installed"
    return None


def _not_checked(
    config: RunConfig, scope: Scope, reason: str | None, why_no_round_trip: str | None, why_no_replay: str | None
) -> Iterator[str]:
    cuts = "cuts and kept columns" if config.keep_columns else "cuts"
    if isinstance(config, TransformConfig) and config.loss_mask:
        cuts = f"loss masks and {cuts}"
    if reason and config.holdout:
        cuts = f"splits and {cuts}"
    if reason:
        yield f"that the rows have the inputs' text, in order, with the right {cuts}: {reason}"
    elif why_no_replay:
        yield f"that the rows' {cuts} are the run's own: {why_no_replay}"
    if why_no_round_trip:
        yield f"that the examples are whole: {why_no_round_trip}"
    elif reason and scope.with_token_text:
        yield f"up to {scope.with_token_text:,} row(s) of a shard, whose documents contain a control token's text"


def _check_listing(folder: Folder, manifest: Manifest) -> None:
    listed = {file.file for file in manifest.shard_files}
    splits = SHARD_FOLDERS if manifest.settings.holdout else [TRAIN]
    present = {f"{path.parent.name}/{path.name}" for split in splits for path in folder.shards(split).glob("[!.]*")}
    missing = sorted(listed - present)
    if missing:
        raise FimError(
            f"{len(missing)} shard file(s) are missing from {folder.path}, the first being {missing[0]}. Run "
            "the same command again to write them."
        )
    extra = sorted(present - listed)
    if extra:
        raise FimError(f"{folder.path / extra[0]} is not in the manifest, yet a loader may read it. Move it away.")
    checksums = saved_checksums(folder)
    for name, expected in manifest.tokenizer_files.items():
        if checksums.get(name) != expected:
            raise FimError(f"{folder.path / name} is missing or changed. Delete it, and run the same command again.")
    for count in ("rows", "examples"):
        if sum(getattr(shard, count) for shard in manifest.shards) != getattr(manifest.stats, count):
            raise FimError(
                f"The shards in {folder.manifest_path} do not add up to its count of {count}. It was edited."
            )


def _why_not_comparable(worker: Worker, manifest: Manifest, record: RunRecord | None) -> str | None:
    """Returns why the run cannot be repeated from those of its inputs that are at hand, if so."""
    if record is None:
        return "the folder's record of its inputs, .fim/run.json, is gone"
    if isinstance(worker, _ListedWorker):
        return _why_not_listed(worker, manifest, record)
    for each in filters_for(worker.config):
        if each.missing_file():
            return f"{each.missing_file()} is no longer there"
        if any(record.identity.get(name) != value for name, value in each.identity().items()):
            return f"what decides the {each.description} has changed since the run"
    return None


def _gone_inputs(record: RunRecord) -> list[Source]:
    """Returns the inputs that are gone, and refuses one that has changed its size."""
    gone = []
    for source in record.sources:
        if source.kind == "committed" and not os.path.isdir(source.root):
            gone.append(source)
        if not INPUT_FORMATS[source.kind].is_file:
            continue
        try:
            size = refresh_source(source).size
        except FimError:
            gone.append(source)
            continue
        if size != source.size:
            raise FimError(f"The input {source.path} has changed since the run, so the output no longer matches it.")
    return gone


def _about_gone_inputs(gone: list[Source], checks: Iterable[_ShardAndTask]) -> str:
    reason = f"{gone[0].path} is no longer there"
    compared = sum(1 for item in checks if item.shard and item.task)
    return f"{reason} (the {compared:,} shard(s) whose inputs remain were compared)" if compared else reason


def _tasks(worker: Worker, record: RunRecord, gone: list[Source], runner: Runner) -> Sequence[ShardTask | None] | None:
    """Returns the run's tasks, with None for one that lacks an input, or None where that input affects them all."""
    if gone and (worker.config.is_grouped or worker.needs_dedup):
        return None
    lacking = set(gone)
    deduplicate(worker, record.units, runner)
    tasks = group_into_tasks(worker, record.units, runner)
    return [None if any(piece.source in lacking for piece in task.pieces) else task for task in tasks]


def _match_shards_to_tasks(
    shards: list[ShardEntry], tasks: Sequence[ShardTask | None] | None
) -> dict[int, _ShardAndTask]:
    shard_of = {shard.unit: shard for shard in shards}
    if tasks is None:
        return {index: _ShardAndTask(shard, None) for index, shard in sorted(shard_of.items())}
    task_of = dict(enumerate(tasks))
    indices = sorted({*shard_of, *task_of})
    return {index: _ShardAndTask(shard_of.get(index), task_of.get(index, _UNPLANNED)) for index in indices}


def _check_task(worker: Worker, scope: Scope, index: int, item: _ShardAndTask) -> None:
    shard, task = item
    documents = _documents(worker, task)
    if shard is None and isinstance(worker.config, PairsConfig) and not scope.can_replay:
        return  # a file may give no pair
    if shard is None:
        unwritten = next(documents, None) if documents else None
        if unwritten and documents and next(worker.rows(itertools.chain([unwritten], documents), Counter()), None):
            raise FimError(f"{unwritten.origin} is in no shard. Run the same command again, into a new folder.")
        return
    for file in shard.files:
        path = worker.folder.path / file.file
        if checksum(path) != file.sha256:
            raise FimError(f"{path} does not have the checksum in the manifest. {_REWRITE}")
    if task and task.split != shard.split:
        raise FimError(f"{worker.folder.path / shard.file} belongs in the {task.split} split. {_REWRITE}")
    EngineWatch(worker.folder, worker.builder())  # an engine that failed the run is not used to check it
    check = (
        PairCheck(worker, shard, scope) if isinstance(worker.config, PairsConfig) else ShardCheck(worker, shard, scope)
    )
    try:
        check.run(documents)
    except BadRow as error:
        raise FimError(f"{check.path}, row {check.row}: {error}. {_remedy(worker, task)}") from None


def _documents(worker: Worker, task: ShardTask | None) -> Inputs:
    if task is None:
        return None
    if not task.pieces:
        return iter(())
    return worker.documents(task, worker.reader())


def _remedy(worker: Worker, task: ShardTask | None) -> str:
    if task and not worker.config.is_grouped:  # or it names only the staged index
        for piece in task.pieces:
            source = piece.source
            if INPUT_FORMATS[source.kind].is_file and refresh_source(source) != source:
                return f"{source.path} was modified after the run, which is the likely cause."
    return _REWRITE


def _check_problems(folder: Folder, manifest: Manifest) -> None:
    has_validation = any(shard.split == VALIDATION for shard in manifest.shards)
    if not manifest.settings.makes_pairs or not (has_validation or manifest.problems):
        return
    # Those of format version 1 have other ids, and those of --until come from a work tree that moves on.
    if manifest.problems and (manifest.has_earlier_rules or manifest.settings.until):
        expected = manifest.problems.sha256
    else:
        total = hashlib.sha256()
        for problem in validation_problems(folder, manifest):
            total.update(dump_record(problem))
        expected = total.hexdigest()
    path = folder.path / PROBLEMS
    if not path.is_file() or checksum(path) != expected:
        raise FimError(f"{path} is missing, or is not the validation split. Delete it, and run the same command again.")


@dataclass(frozen=True)
class _ListedWorker(Worker):
    """Reads the documents of a folder whose rules have been corrected since: its inputs, less what it lists.

    No filter runs, since today's might judge a document in another way.
    """

    holdout: float = 0.0
    holdout_by: str | None = None

    @property
    def needs_dedup(self) -> bool:
        return False

    def from_inputs(self, task: ShardTask, reader: DocumentReader) -> Iterator[Document]:
        listed = self._listed({piece.source.path for piece in task.pieces})
        for piece in task.pieces:
            earlier_lines = lines_before(piece.source.path, piece.start) if piece.source.kind == "jsonl" else 0
            for _key, place, document in reader.located_documents([piece]):
                entry = place.to_json()
                number = entry["line"] + earlier_lines if "line" in entry else entry.get("row")
                paths = listed.get((piece.source.path, number))
                is_listed = paths is not None and (not place.path or place.path in paths)
                if not is_listed and split_of_document(document, self.holdout, self.holdout_by) == task.split:
                    yield document

    def _listed(self, files: set[str]) -> dict[_Position, set[str]]:
        """Returns the paths that are listed at each position. A record may hold several files."""
        listed: dict[_Position, set[str]] = defaultdict(set)
        for name in list_names():
            path = self.folder.path / f"{name}.jsonl"
            for _line, entry in read_records(path) if path.exists() else ():
                if entry.get("file") in files:
                    listed[entry["file"], entry.get("line", entry.get("row"))].add(entry.get("path", ""))
        return listed


def _listed_worker(worker: Worker, manifest: Manifest) -> _ListedWorker:
    config = dataclasses.replace(
        worker.config,
        filter=(),
        decontaminate=None,
        include=(),
        exclude=(),
        path_field=worker.config.path_field or "path",  # the only one that format version 1 knew
    )
    holdout = manifest.holdout
    share = config.holdout
    if holdout and holdout.stretched_to is not None:  # where nothing was drawn, version 1 held out the nearest
        share = math.nextafter(holdout.stretched_to, 1)
    return _ListedWorker(worker.folder, config, worker.name, holdout=share, holdout_by=holdout.by if holdout else None)


def _missing_list(worker: Worker, manifest: Manifest) -> str | None:
    """Returns a list that the run wrote and that is gone."""
    names = [f"{name}.jsonl" for name in list_names() if (worker.folder.state / name).exists()]
    paths = (worker.folder.path / name for name in (names if manifest.lists is None else manifest.lists))
    return next((str(path) for path in paths if not path.exists()), None)


def _why_not_listed(worker: Worker, manifest: Manifest, record: RunRecord) -> str | None:
    """Returns why the folder's lists do not tell which documents it holds, if they do not."""
    missing = _missing_list(worker, manifest)
    if missing:
        return f"{missing} is no longer there"
    if record.first_rules and record.first_rules.reading == 1:
        pointer = next((each.path for each in record.sources if each.kind == "source" and is_pointer(each.path)), None)
        if pointer:
            return f"the run took the Git LFS pointer {pointer} for a document"
    return None
