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
from fim._base.jsonl import lines_before, read_records
from fim._base.parallel import Runner, worker_count
from fim._base.validation import check_path
from fim._core.documents import TRAIN, VALIDATION, Document
from fim._filters import filters_for
from fim._pipeline.config import PairsConfig, TransformConfig, config_from_json
from fim._pipeline.dedup import split_of_document
from fim._pipeline.record import RunRecord, read_record
from fim._pipeline.run import output_tasks
from fim._pipeline.scratch import Task
from fim._pipeline.worker import EngineWatch, Worker
from fim._readers.folders import is_pointer
from fim._readers.formats import INPUT_FORMATS
from fim._readers.reader import Reader
from fim._readers.sources import Source, as_it_is_now
from fim._verify.round_trip import Broken
from fim._verify.shards import Inputs, PairCheck, Scope, ShardCheck
from fim._writers.card import blend_warnings
from fim._writers.command import makes_pairs
from fim._writers.folder import PROBLEMS, SHARD_FOLDERS, Folder, list_names, shard_files, split_of
from fim._writers.manifest import problem_lines, saved_checksums

# --- The documents of a folder whose rules have been corrected since: its inputs, less what it lists as left out.

_Position = tuple[str, int | None]  # a file, and a line or a row in it


@dataclass(frozen=True)
class ListedJob(Worker):
    """No filter runs, since today's might judge a document in another way."""

    holdout: float = 0.0
    holdout_by: str | None = None

    @property
    def needs_selection(self) -> bool:
        return False

    def from_inputs(self, task: Task, reader: Reader) -> Iterator[Document]:
        listed = self._listed({piece.source.path for piece in task.pieces})
        for piece in task.pieces:
            earlier_lines = lines_before(piece.source.path, piece.start) if piece.source.kind == "jsonl" else 0
            for _key, place, document in reader.sifted([piece]):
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


def listed_job(job: Worker, manifest: dict[str, Any]) -> ListedJob:
    settings = dataclasses.replace(
        job.settings,
        filter=(),
        decontaminate=None,
        include=(),
        exclude=(),
        path_field=job.settings.path_field or "path",  # the only one that format version 1 knew
    )
    holdout = manifest.get("holdout", {})
    share = settings.holdout
    if "stretched_to" in holdout:  # where nothing was drawn, version 1 held out the nearest
        share = math.nextafter(holdout["stretched_to"], 1)
    return ListedJob(job.folder, settings, job.name, holdout=share, holdout_by=holdout.get("by"))


def missing_list(job: Worker, manifest: dict[str, Any]) -> str | None:
    """Returns a list that the run wrote and that is gone."""
    names = [f"{name}.jsonl" for name in list_names() if (job.folder.state / name).exists()]
    paths = (job.folder.path / name for name in manifest.get("lists", names))
    return next((str(path) for path in paths if not path.exists()), None)


# --- `fim verify`, as a function.

_REWRITE = "Delete the shard, and run the same command again to rewrite it."


class _Pairing(NamedTuple):
    shard: dict[str, Any] | None  # None for a unit that gave no rows
    task: Task | None  # None where the inputs are gone


_UNPLANNED = Task([], TRAIN, 0)  # for a shard that the plan lacks


def verify(folder: str | os.PathLike[str], *, workers: int | None = None) -> dict[str, Any]:
    """Check an output folder's checksums and examples, and that its rows are exactly what its inputs give.

    Args:
        folder: A folder that `fim transform` or `fim pairs` wrote.
        workers: Processes to use. Default: one a core.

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
    job = Worker(output, config_from_json(manifest["settings"]), uuid.uuid4().hex)
    builder = job.builder()
    if builder and builder.special != manifest["special_ids"]:
        raise FimError(f"The special ids in {output.manifest_path} are not the tokenizer's. One was edited.")
    record = read_record(output)
    if manifest.get("has_earlier_rules"):
        job = listed_job(job, manifest)
    why_no_undo = _why_no_undo(job)
    why_no_replay = _why_no_replay(job, manifest)
    scope = Scope(
        can_undo=why_no_undo is None, can_replay=why_no_replay is None, spelled=manifest["stats"]["spelled_documents"]
    )
    is_best_fit = job.settings.packing == "best-fit"
    reason = _why_not_comparable(job, manifest, record)
    gone = _gone_inputs(record) if record and not reason else []
    if why_no_replay and (is_best_fit or not scope.can_undo):
        reason = reason or f"{why_no_replay}, and the rows cannot be undone"
    if job.settings.file_order == "imports" and job.settings.library_versions() != manifest["grammars"]:
        reason = reason or "other versions of the grammars are installed, which may order the files in another way"
    with tempfile.TemporaryDirectory() as area:
        job = replace(job, elsewhere=Folder(Path(os.path.realpath(area))))
        tasks = _tasks(job, record, gone, runner) if record and not reason else None
        pairings = _pair(manifest["shards"], tasks)
        runner.run("verify", functools.partial(_check_task, job, scope), pairings)
    _check_problems(output, manifest)
    if gone and not reason:
        reason = _about_gone_inputs(gone, pairings.values())
    if reason and is_best_fit and job.settings.level == "document":
        why_no_undo = why_no_undo or "the parts of a cut one are found only by making the rows again"
    return {
        "ok": True,
        "shards": len(manifest["shards"]),
        "rows": manifest["stats"]["rows"],
        "examples": manifest["stats"]["examples"],
        "examples_checked": why_no_undo is None,
        "inputs_compared": not reason,
        "reason": reason,
        "not_checked": [
            *_not_checked(job.settings, scope, reason, why_no_undo, why_no_replay),
            *blend_warnings(output, manifest),
        ],
    }


def _why_no_undo(job: Worker) -> str | None:
    builder = job.builder()
    if job.settings.overflow == "trim":
        return "--overflow trim cuts them by design"
    if job.settings.lays_out_repositories and builder and builder.file_is_text:
        return "the file separator is ordinary text in this vocabulary"
    return None


def _why_no_replay(job: Worker, manifest: dict[str, Any]) -> str | None:
    """Best-fit has had no correction, and only making its rows again tells their order."""
    if manifest.get("has_earlier_rules") and job.settings.packing != "best-fit":
        return f"fim-toolkit {manifest.get('fim_version')} wrote them by earlier rules, so they were not made again"
    if job.settings.library_versions() != manifest["grammars"]:
        return "other versions of the grammars or of the search engine are installed"
    return None


def _not_checked(
    settings: TransformConfig, scope: Scope, reason: str | None, why_no_undo: str | None, why_no_replay: str | None
) -> Iterator[str]:
    cuts = "cuts and kept columns" if settings.keep_columns else "cuts"
    if settings.loss_mask:
        cuts = f"loss masks and {cuts}"
    if reason and settings.holdout:
        cuts = f"splits and {cuts}"
    if reason:
        yield f"that the rows have the inputs' text, in order, with the right {cuts}: {reason}"
    elif why_no_replay:
        yield f"that the rows' {cuts} are the run's own: {why_no_replay}"
    if why_no_undo:
        yield f"that the examples are whole: {why_no_undo}"
    elif reason and scope.spelled:
        yield f"up to {scope.spelled:,} row(s) of a shard, whose documents spell a control token"


def _check_listing(folder: Folder, manifest: dict[str, Any]) -> None:
    listed = {file["file"] for file in shard_files(manifest["shards"])}
    splits = SHARD_FOLDERS if manifest["settings"].get("holdout") else [TRAIN]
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
    for name, expected in manifest["tokenizer_files"].items():
        if checksums.get(name) != expected:
            raise FimError(f"{folder.path / name} is missing or changed. Delete it, and run the same command again.")
    for count in ("rows", "examples"):
        if sum(shard[count] for shard in manifest["shards"]) != manifest["stats"][count]:
            raise FimError(
                f"The shards in {folder.manifest_path} do not add up to its count of {count}. It was edited."
            )


def _why_not_comparable(job: Worker, manifest: dict[str, Any], record: RunRecord | None) -> str | None:
    """None where the run can be repeated from those of its inputs that are at hand."""
    if record is None:
        return "the folder's record of its inputs, .fim/run.json, is gone"
    if isinstance(job, ListedJob):
        return _why_not_listed(job, manifest, record)
    for each in filters_for(job.settings):
        if each.missing_file():
            return f"{each.missing_file()} is no longer there"
        if any(record.identity.get(name) != value for name, value in each.identity().items()):
            return f"what decides the {each.description} has changed since the run"
    return None


def _why_not_listed(job: Worker, manifest: dict[str, Any], record: RunRecord) -> str | None:
    """Returns why the folder's lists do not tell which documents it holds, if they do not."""
    missing = missing_list(job, manifest)
    if missing:
        return f"{missing} is no longer there"
    if record.first_rules and record.first_rules.reading == 1:
        pointer = next((each.path for each in record.sources if each.kind == "source" and is_pointer(each.path)), None)
        if pointer:
            return f"the run took the Git LFS pointer {pointer} for a document"
    return None


def _gone_inputs(record: RunRecord) -> list[Source]:
    """An input that has changed its size is an error."""
    gone = []
    for source in record.sources:
        if not INPUT_FORMATS[source.kind].is_file:
            continue
        try:
            size = as_it_is_now(source).size
        except FimError:
            gone.append(source)
            continue
        if size != source.size:
            raise FimError(f"The input {source.path} has changed since the run, so the output no longer matches it.")
    return gone


def _about_gone_inputs(gone: list[Source], pairings: Iterable[_Pairing]) -> str:
    reason = f"{gone[0].path} is no longer there"
    compared = sum(1 for pairing in pairings if pairing.shard and pairing.task)
    return f"{reason} (the {compared:,} shard(s) whose inputs remain were compared)" if compared else reason


def _tasks(job: Worker, record: RunRecord, gone: list[Source], runner: Runner) -> Sequence[Task | None] | None:
    """None for a task that lacks an input, and for all where one input has a say in what others give."""
    if gone and (job.settings.is_grouped or job.needs_selection):
        return None
    lacking = set(gone)
    tasks = output_tasks(job, record.units, runner)
    return [None if any(piece.source in lacking for piece in task.pieces) else task for task in tasks]


def _pair(shards: list[dict[str, Any]], tasks: Sequence[Task | None] | None) -> dict[int, _Pairing]:
    shard_of = {shard["unit"]: shard for shard in shards}
    if tasks is None:
        return {index: _Pairing(shard, None) for index, shard in sorted(shard_of.items())}
    task_of = dict(enumerate(tasks))
    indices = sorted({*shard_of, *task_of})
    return {index: _Pairing(shard_of.get(index), task_of.get(index, _UNPLANNED)) for index in indices}


def _check_task(job: Worker, scope: Scope, index: int, pairing: _Pairing) -> None:
    shard, task = pairing
    documents = _documents(job, task)
    if shard is None and isinstance(job.settings, PairsConfig) and not scope.can_replay:
        return  # a file may give no pair
    if shard is None:
        unwritten = next(documents, None) if documents else None
        if unwritten and documents and next(job.rows(itertools.chain([unwritten], documents), Counter()), None):
            raise FimError(f"{unwritten.origin} is in no shard. Run the same command again, into a new folder.")
        return
    for file in shard_files([shard]):
        path = job.folder.path / file["file"]
        if checksum(path) != file["sha256"]:
            raise FimError(f"{path} does not have the checksum in the manifest. {_REWRITE}")
    if task and task.split != split_of(shard):
        raise FimError(f"{job.folder.path / shard['file']} belongs in the {task.split} split. {_REWRITE}")
    EngineWatch(job.folder, job.builder())  # an engine that failed the run is not used to check it
    check = PairCheck(job, shard, scope) if isinstance(job.settings, PairsConfig) else ShardCheck(job, shard, scope)
    try:
        check.run(documents)
    except Broken as error:
        raise FimError(f"{check.path}, row {check.row}: {error}. {_remedy(job, task)}") from None


def _documents(job: Worker, task: Task | None) -> Inputs:
    if task is None:
        return None
    if not task.pieces:
        return iter(())
    return job.documents(task, job.reader())


def _remedy(job: Worker, task: Task | None) -> str:
    if task and not job.settings.is_grouped:  # or it names only the staged index
        for piece in task.pieces:
            source = piece.source
            if INPUT_FORMATS[source.kind].is_file and as_it_is_now(source) != source:
                return f"{source.path} was modified after the run, which is the likely cause."
    return _REWRITE


def _check_problems(folder: Folder, manifest: dict[str, Any]) -> None:
    if not makes_pairs(manifest) or VALIDATION not in map(split_of, manifest["shards"]):
        return
    if manifest.get("has_earlier_rules"):  # its task ids have no hash
        expected = manifest["problems"]["sha256"]
    else:
        total = hashlib.sha256()
        for line in problem_lines(folder, manifest):
            total.update(line)
        expected = total.hexdigest()
    path = folder.path / PROBLEMS
    if not path.is_file() or checksum(path) != expected:
        raise FimError(f"{path} is missing, or is not the validation split. Delete it, and run the same command again.")
