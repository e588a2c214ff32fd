"""Proving that an output folder is complete and right."""

import dataclasses
import functools
import itertools
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.files import checksum
from fim._base.runner import Runner
from fim._corpus import groups
from fim._corpus.folder import Folder, shard_files
from fim._corpus.job import Job
from fim._corpus.plan import Unit
from fim._corpus.producer import Item, Producer
from fim._corpus.settings import Settings
from fim._corpus.shards import Content, read_shard
from fim._corpus.sources import describe
from fim._corpus.tokenizer_files import saved_checksums
from fim._corpus.undo import Broken, Fragment, Matcher, Part, Undo


def verify(path: Path, runner: Runner) -> dict[str, Any]:
    """What was checked. Raises FimError for the first thing that is wrong."""
    folder = Folder(path.absolute())
    manifest = folder.manifest()
    _check_listing(folder, manifest)
    job = Job(folder, Settings.from_json(manifest["settings"]), uuid.uuid4().hex)
    if job.encoder and dict(job.encoder.special_ids) != manifest["special_ids"]:
        raise FimError(f"The special ids in {folder.manifest_path} are not the tokenizer's. One was edited.")
    units, reason = _recorded_units(job)
    shards = {shard["unit"]: shard for shard in manifest["shards"]}
    with tempfile.TemporaryDirectory() as area:
        if units and job.settings.repo_field:
            runner.run(
                "stage",
                functools.partial(_stage, job, Path(area)),
                dict(enumerate(units)),
            )
            units = groups.group(Path(area), len(units), job.settings.shard_size)
        inputs = dict(enumerate(units))
        work = {i: (shards.get(i), inputs.get(i, []) if units else None) for i in sorted({*shards, *inputs})}
        spelled = manifest["stats"]["spelled_documents"]
        runner.run("verify", functools.partial(_check_unit, job, spelled), work)
    return {
        "ok": True,
        "shards": len(shards),
        "rows": manifest["stats"]["rows"],
        "examples": manifest["stats"]["examples"],
        "examples_checked": job.settings.overflow != "trim",
        "inputs_compared": not reason,
        "reason": reason,
    }


def _check_listing(folder: Folder, manifest: dict[str, Any]) -> None:
    listed = {file["file"] for file in shard_files(manifest)}
    present = {f"data/{path.name}" for path in folder.path.glob("data/[!.]*")}
    if missing := sorted(listed - present):
        raise FimError(
            f"{len(missing)} shard file(s) are missing from {folder.path}, the first being {missing[0]}. Run "
            "the same `fim transform` command again to write them."
        )
    if extra := sorted(present - listed):
        raise FimError(f"{folder.path / extra[0]} is not in the manifest, yet a loader may read it. Move it away.")
    for name, _ in sorted(manifest["tokenizer_files"].items() - saved_checksums(folder.path).items()):
        raise FimError(
            f"{folder.path / name} is missing or changed. Delete it, and run the same `fim transform` command again."
        )
    for count in ("rows", "examples"):
        if sum(shard[count] for shard in manifest["shards"]) != manifest["stats"][count]:
            raise FimError(
                f"The shards in {folder.manifest_path} do not add up to its count of {count}. It was edited."
            )


def _recorded_units(job: Job) -> tuple[list[Unit], str | None]:
    """The run's plan, or why its inputs cannot be compared."""
    if not (recorded := job.folder.recorded()):
        return [], "the folder's record of its inputs, .fim/run.json, is gone"
    problems = job.settings.decontaminate
    if problems and problems != "humaneval" and not os.path.exists(problems):
        return [], f"{problems} is no longer there"
    for source in (source for source in recorded[1] if source.kind != "stream"):
        try:
            size = describe(source.path, source.kind).size
        except FimError:
            return [], f"{source.path} is no longer there"
        if size != source.size:
            raise FimError(f"The input {source.path} has changed since the run, so the output no longer matches it.")
    return recorded[2], None


def _stage(job: Job, area: Path, index: int, unit: Unit) -> None:
    groups.stage(job.settings, job.reader().entries(unit), area, index)


def _check_unit(job: Job, spelled: int, index: int, work: tuple[dict[str, Any] | None, Unit | None]) -> None:
    shard, unit = work
    items = None if unit is None else job.items(unit, job.reader()) if unit else iter(())
    if shard is None:
        if item := next(items or iter(()), None):
            raise FimError(f"{item.place} is in no shard. Run `fim transform` again, into a new folder.")
        return
    path = job.folder.path / shard["file"]
    remedy = "Delete the shard, and run the same `fim transform` command again to rewrite it."
    for file in shard_files({"shards": [shard]}):
        if checksum(job.folder.path / file["file"]) != file["sha256"]:
            raise FimError(f"{job.folder.path / file['file']} does not have the checksum in the manifest. {remedy}")
    check = _ShardCheck(job, path, spelled)
    try:
        check.run(items, shard)
    except Broken as error:
        sources = () if job.settings.repo_field else (piece.source for piece in unit or ())
        for source in (s for s in sources if s.kind != "stream" and describe(s.path, s.kind, s.root) != s):
            remedy = f"{source.path} was modified after the run, which is the likely cause."
        raise FimError(f"{path}, row {check.row}: {error}. {remedy}") from None


@dataclasses.dataclass
class _ShardCheck:
    job: Job
    path: Path
    spelled: int  # how many documents of a text run spell a control token, and so cannot be read back
    row: int = 0
    examples: int = 0

    def run(self, items: Iterator[Item] | None, shard: dict[str, Any]) -> None:
        settings = self.job.settings
        if settings.overflow == "trim":
            self._replay(items)
        elif not settings.tokenizer:
            self._texts(items)
        else:
            self._match(self._id_fragments(), items)
        if self.row != shard["rows"]:
            raise Broken(f"the shard ends here, and the manifest gives it {shard['rows']} rows")
        if self.examples != shard["examples"] and settings.overflow != "trim" and not self.spelled:
            raise Broken(f"the shard has {self.examples} examples, and the manifest gives it {shard['examples']}")

    @functools.cached_property
    def _undo(self) -> Undo:
        return Undo(self.job.settings.transform.preset, self.job.encoder)

    def _rows(self) -> Iterator[Content]:
        length = self.job.settings.context_length
        for content in read_shard(self.path, self.job.settings.column):
            self.row += 1
            if length and len(content) != length:
                raise Broken(f"it has {len(content)} ids in place of {length}")
            yield content

    def _id_fragments(self) -> Iterator[Fragment]:
        settings = self.job.settings
        rows = (_without_padding(self._undo.parts(row)) for row in self._rows())
        if settings.level == "document" and settings.context_length:  # chunked, so rows run on
            return self._undo.fragments(itertools.chain.from_iterable(rows))
        return itertools.chain.from_iterable(map(self._undo.fragments, rows))

    def _match(self, fragments: Iterator[Fragment], items: Iterator[Item] | None) -> None:
        settings = self.job.settings
        blocks = (block for item in items or () for block in settings.transform._blocks(item.document, None))
        matcher = Matcher(blocks, self._undo.spaced, may_carry=settings.level == "context")
        for fragment in fragments:
            self.examples += fragment.is_example
            if items:
                matcher.take(fragment)
        matcher.finish()

    def _texts(self, items: Iterator[Item] | None) -> None:
        producer = Producer(self.job.settings, None)
        for text in self._rows():
            item = next(items, None) if items else None
            try:
                own = items and iter([item] if item else [])
                self._match(self._undo.fragments([*self._undo.parts(text), "end"]), own)
            except Broken:
                if not self.spelled or (items and (not item or next(producer.rows([item])).content != text)):
                    raise
        self._match(iter(()), items)

    def _replay(self, items: Iterator[Item] | None) -> None:
        """`trim` drops text by design, so its rows are made again and compared."""
        again = Producer(self.job.settings, self.job.encoder).rows(items or ())
        for row in self._rows():
            if items and row != next(again, [None])[0]:
                raise Broken("it differs from what the inputs give")
        if next(again, None):
            raise Broken("the inputs give more rows after it")


def _without_padding(parts: list[Part]) -> list[Part]:
    while parts and parts[-1] == "pad":
        parts.pop()
    return parts
