"""`fim verify`, as a function."""

import functools
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fim._audit.shard_check import Inputs, Scope, ShardCheck
from fim._audit.undo import Broken
from fim._base.errors import FimError
from fim._base.executors import worker_count
from fim._base.files import checksum
from fim._base.runner import Runner
from fim._base.values import a_path
from fim._core.splitter import Splitter
from fim._corpus import groups
from fim._corpus.job import EngineWatch, Job
from fim._corpus.record import RunRecord, read_record
from fim._corpus.settings import Settings
from fim._inputs.filters import filters_for
from fim._inputs.formats import INPUT_FORMATS
from fim._inputs.sources import Source, Unit, as_it_is_now
from fim._outputs.folder import Folder, shard_files
from fim._outputs.tokenizer_files import saved_checksums

_REWRITE = "Delete the shard, and run the same `fim transform` command again to rewrite it."


class _Pairing(NamedTuple):
    shard: dict[str, Any] | None  # None for a unit that gave no rows
    unit: Unit | None  # None where the inputs are gone, and empty for a shard that the plan lacks


def verify(folder: str | os.PathLike[str], *, workers: int | None = None) -> dict[str, Any]:
    """Check an output folder's checksums and examples, and that its rows are exactly what its inputs give.

    Args:
        folder: A folder that `fim transform` or `transform_corpus` wrote.
        workers: Processes to use. Default: one a core.

    Returns:
        What `fim verify --json` prints: the numbers of `shards`, `rows` and `examples`, and what was checked.
        `inputs_compared` is false where the inputs are gone, and `reason` then says which. `not_checked` lists
        whatever could not be checked.

    Raises:
        FimError: Unless the folder is complete and right. It names the first thing that is wrong.
    """
    runner = Runner(worker_count(workers))
    output = Folder(a_path("folder", folder).absolute())
    manifest = output.manifest()
    _check_listing(output, manifest)
    job = Job(output, Settings.from_json(manifest["settings"]), uuid.uuid4().hex)
    builder = job.builder()
    if builder and builder.special != manifest["special_ids"]:
        raise FimError(f"The special ids in {output.manifest_path} are not the tokenizer's. One was edited.")
    record = read_record(output)
    reason = _why_not_comparable(job, record)
    gone = _gone_inputs(record) if record and not reason else []
    why_no_undo = _why_no_undo(job)
    scope = Scope(
        can_undo=why_no_undo is None,
        can_replay=Splitter(job.settings.transform).versions == manifest["grammars"],
        spelled=manifest["stats"]["spelled_documents"],
    )
    is_best_fit = job.settings.packing == "best-fit"
    if not scope.can_replay and (is_best_fit or not scope.can_undo):
        reason = reason or "other versions of the grammars are installed, and the rows cannot be undone"
    with tempfile.TemporaryDirectory() as area:
        units = _output_units(job, record, gone, runner, Path(area)) if record and not reason else None
        pairings = _pair(manifest["shards"], units)
        runner.run("verify", functools.partial(_check_unit, job, scope), pairings)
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
        "not_checked": list(_not_checked(job.settings, scope, reason, why_no_undo)),
    }


def _why_no_undo(job: Job) -> str | None:
    builder = job.builder()
    if job.settings.overflow == "trim":
        return "--overflow trim cuts them by design"
    if job.settings.repo_field and builder and builder.file_is_text:
        return "the file separator is ordinary text in this vocabulary"
    return None


def _not_checked(settings: Settings, scope: Scope, reason: str | None, why_no_undo: str | None) -> Iterator[str]:
    cuts = "cuts and kept columns" if settings.keep_columns else "cuts"
    if settings.loss_mask:
        cuts = f"loss masks and {cuts}"
    if reason:
        yield f"that the rows have the inputs' text, in order, with the right {cuts}: {reason}"
    elif not scope.can_replay:
        yield f"that the {cuts} are the run's own: other versions of the grammars are installed"
    if why_no_undo:
        yield f"that the examples are whole: {why_no_undo}"
    elif reason and scope.spelled:
        yield f"up to {scope.spelled:,} row(s) of a shard, whose documents spell a control token"


def _check_listing(folder: Folder, manifest: dict[str, Any]) -> None:
    listed = {file["file"] for file in shard_files(manifest["shards"])}
    present = {f"data/{path.name}" for path in folder.data.glob("[!.]*")}
    missing = sorted(listed - present)
    if missing:
        raise FimError(
            f"{len(missing)} shard file(s) are missing from {folder.path}, the first being {missing[0]}. Run "
            "the same `fim transform` command again to write them."
        )
    extra = sorted(present - listed)
    if extra:
        raise FimError(f"{folder.path / extra[0]} is not in the manifest, yet a loader may read it. Move it away.")
    checksums = saved_checksums(folder)
    for name, expected in manifest["tokenizer_files"].items():
        if checksums.get(name) != expected:
            raise FimError(
                f"{folder.path / name} is missing or changed. Delete it, and run the same `fim transform` command "
                "again."
            )
    for count in ("rows", "examples"):
        if sum(shard[count] for shard in manifest["shards"]) != manifest["stats"][count]:
            raise FimError(
                f"The shards in {folder.manifest_path} do not add up to its count of {count}. It was edited."
            )


def _why_not_comparable(job: Job, record: RunRecord | None) -> str | None:
    """None where the run can be repeated from those of its inputs that are at hand."""
    if record is None:
        return "the folder's record of its inputs, .fim/run.json, is gone"
    for each in filters_for(job.settings):
        if each.missing_file():
            return f"{each.missing_file()} is no longer there"
        if any(record.identity.get(name) != value for name, value in each.identity().items()):
            return f"what decides the {each.description} has changed since the run"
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
    compared = sum(1 for pairing in pairings if pairing.shard and pairing.unit)
    return f"{reason} (the {compared:,} shard(s) whose inputs remain were compared)" if compared else reason


def _output_units(
    job: Job, record: RunRecord, gone: list[Source], runner: Runner, area: Path
) -> Sequence[Unit | None] | None:
    """None for a unit that lacks an input, and for all where a repository may lack some of its files."""
    if not job.settings.repo_field:
        lacking = set(gone)
        return [None if any(piece.source in lacking for piece in unit) else unit for unit in record.units]
    if gone:
        return None
    runner.run("stage", functools.partial(_stage, job, area), dict(enumerate(record.units)))
    return groups.plan_groups(area, len(record.units), job.settings.shard_size)


def _stage(job: Job, area: Path, index: int, unit: Unit) -> None:
    groups.stage(job.settings, job.reader().documents(unit), area, index)


def _pair(shards: list[dict[str, Any]], units: Sequence[Unit | None] | None) -> dict[int, _Pairing]:
    shard_of = {shard["unit"]: shard for shard in shards}
    if units is None:
        return {index: _Pairing(shard, None) for index, shard in sorted(shard_of.items())}
    unit_of = dict(enumerate(units))
    return {index: _Pairing(shard_of.get(index), unit_of.get(index, [])) for index in sorted({*shard_of, *unit_of})}


def _check_unit(job: Job, scope: Scope, index: int, pairing: _Pairing) -> None:
    shard, unit = pairing
    documents = _documents(job, unit)
    if shard is None:
        unwritten = next(documents, None) if documents else None
        if unwritten:
            raise FimError(f"{unwritten.origin} is in no shard. Run `fim transform` again, into a new folder.")
        return
    for file in shard_files([shard]):
        path = job.folder.path / file["file"]
        if checksum(path) != file["sha256"]:
            raise FimError(f"{path} does not have the checksum in the manifest. {_REWRITE}")
    EngineWatch(job.folder, job.builder())  # an engine that failed the run is not used to check it
    check = ShardCheck(job, shard, scope)
    try:
        check.run(documents)
    except Broken as error:
        raise FimError(f"{check.path}, row {check.row}: {error}. {_remedy(job, unit)}") from None


def _documents(job: Job, unit: Unit | None) -> Inputs:
    if unit is None:
        return None
    if not unit:
        return iter(())
    return job.documents(unit, job.reader())


def _remedy(job: Job, unit: Unit | None) -> str:
    if unit and not job.settings.repo_field:  # a unit of repositories names only the staged index
        for piece in unit:
            source = piece.source
            if INPUT_FORMATS[source.kind].is_file and as_it_is_now(source) != source:
                return f"{source.path} was modified after the run, which is the likely cause."
    return _REWRITE
