"""A whole corpus run: check, plan, claim the folder, run the units that are left, and finish."""

import dataclasses
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Sequence

from fim._base.errors import FimError
from fim._base.streams import is_url
from fim._corpus import groups
from fim._corpus.columns import agree, survey
from fim._corpus.job import Job
from fim._corpus.record import RunRecord, read_record, record_to_resume, run_identity, write_record
from fim._corpus.request import Request
from fim._corpus.settings import Settings, as_begun
from fim._inputs.filters import filters_for
from fim._inputs.finder import Finder
from fim._inputs.formats import INPUT_FORMATS
from fim._inputs.plan import plan
from fim._inputs.sources import Source, Unit, as_it_is_now, describe_change
from fim._outputs.card import write_unfinished_card
from fim._outputs.folder import Folder
from fim._outputs.lists import merge_lists
from fim._outputs.manifest import write_manifest
from fim._outputs.presence import Presence
from fim._outputs.receipts import Receipt, Receipts
from fim._outputs.tokenizer_files import save_tokenizer
from fim._packing.examples import ExampleBuilder


@dataclasses.dataclass
class Outcome:
    units_run: int = 0
    units_left: int = 0  # to other parts
    resumed: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)


class Run:
    """Everything that can be refused is refused on construction, before the folder is touched."""

    def __init__(self, inputs: Sequence[str], request: Request) -> None:
        settings = request.settings
        self.folder = Folder(request.output.absolute())
        self.folder.refuse_foreign_files()
        self._inputs = inputs
        self._request = request
        self._folder_was_there = self.folder.path.exists()
        self._presence = Presence(self.folder, request.part.number, request.part.total)
        begun = read_record(self.folder)
        if begun:
            settings = as_begun(settings, begun.identity, request.is_overflow_named)
        self._builder = _load_builder(settings)
        self._finder = Finder(settings, request.output, begun.sources if begun else [])
        sources = self._finder.find(inputs)
        if not begun:
            settings = dataclasses.replace(settings, reading=_latest_reading(settings, self._builder, sources))
        self._settings = settings
        identity = run_identity(settings, self._builder)
        record = record_to_resume(self.folder, identity, sources)
        kept = survey(settings, sources)
        self._record = record or RunRecord(identity, sources, plan(sources, settings.shard_size))
        self._job = Job(self.folder, settings, uuid.uuid4().hex, request.skip, kept)
        self._has_claimed = False
        self._filters = filters_for(settings)
        self._outcome = Outcome(notes=list(self._finder.notes))
        if self._builder and self._builder.vocabulary.caution:
            self._outcome.notes.append(self._builder.vocabulary.caution)
        for each in self._filters:
            self._outcome.notes += each.warnings()

    def execute(self) -> Outcome:
        self.folder.state.mkdir(parents=True, exist_ok=True)
        with self.folder.lock():
            self._presence.enter()
        try:
            self._execute()
        except (FimError, OSError):
            self._release_if_fruitless()
            raise
        finally:
            self._presence.leave()
        return self._outcome

    def _release_if_fruitless(self) -> None:
        """Only a run that is alone in the folder, claimed it itself, and finished nothing may clear it."""
        if self._request.part.total > 1 or not self._has_claimed or self.folder.manifest_path.exists():
            return
        receipts = self.folder.receipts.read_all(len(self._record.units))
        receipts += self.folder.staged.read_all(len(self._record.units))
        if not any(receipt["stats"].get("documents") for receipt in receipts):
            self.folder.release(self._folder_was_there)

    def _execute(self) -> None:
        folder, part = self.folder, self._request.part
        with folder.lock():
            self._claim()
            if folder.is_complete():
                return
            folder.manifest_path.unlink(missing_ok=True)
            write_unfinished_card(folder)
            units = self._output_units()
        job = dataclasses.replace(self._job, digits=max(5, len(str(len(units)))))
        ours = {index: unit for index, unit in enumerate(units) if index % part.total == part.number}
        self._outcome.units_run = self._run_missing("transform", job.transform, folder.receipts, ours)
        with folder.lock():
            self._finish(job, units)

    def _claim(self) -> None:
        """Take the folder, or join the run that has it."""
        if record_to_resume(self.folder, self._record.identity, self._record.sources):
            self._outcome.resumed = True
        else:
            write_record(self.folder, self._record)
            self._has_claimed = True
        if self._builder:
            note = save_tokenizer(self._builder, self.folder)
            if note:
                self._outcome.notes.append(note)
            self._job.remember(self._builder)

    def _output_units(self) -> list[Unit]:
        """The units that each make a shard. For repositories, finding them takes a first pass over the inputs."""
        planned = self._record.units
        if not self._settings.repo_field:
            return planned
        self._run_missing("stage", self._job.stage, self.folder.staged, dict(enumerate(planned)))
        return groups.plan_groups(self.folder.staged.folder, len(planned), self._settings.shard_size)

    def _run_missing(
        self, stage: str, function: Callable[[int, Unit], None], receipts: Receipts, units: dict[int, Unit]
    ) -> int:
        """Runs those of `units` that have no receipt, and says how many they were."""
        missing = {index: unit for index, unit in units.items() if not receipts.read(index)}
        self._request.runner.run(stage, function, missing)
        return len(missing)

    def _finish(self, job: Job, units: list[Unit]) -> None:
        """Whoever finds every receipt present writes the manifest."""
        folder, outcome = self.folder, self._outcome
        receipts = folder.receipts.read_all(len(units))
        outcome.units_left = len(units) - len(receipts)
        outcome.notes += sorted({receipt["note"] for receipt in receipts if receipt["note"]})
        if outcome.units_left or folder.manifest_path.exists():
            return
        if folder.engine_differed.exists():
            receipts = self._redo_without_fast_engine(job, units, receipts)
        if job.kept and self._settings.output_format.has_column_types:
            receipts = self._redo_with_wider_types(job, units, receipts)
        staged = folder.staged.read_all(len(self._record.units)) if self._settings.repo_field else []
        counts = Counter(self._finder.left_out)
        for receipt in [*staged, *receipts]:
            counts.update(receipt["stats"])
        self._check_inputs(counts)
        merge_lists(folder, self._record.units, staged or receipts)
        described = {"settings": self._settings.to_json(), "grammars": self._record.identity["grammars"]}
        reports = {each.listing: each.report() for each in self._filters if each.report()}
        if reports:
            described["filters"] = reports
        write_manifest(folder, described, self._builder, counts, receipts)
        for leftover in (folder.scratch, folder.staged.folder):
            shutil.rmtree(leftover, ignore_errors=True)

    def _redo_without_fast_engine(self, job: Job, units: list[Unit], receipts: list[Receipt]) -> list[Receipt]:
        for index, receipt in enumerate(receipts):
            if receipt["fast"]:
                self.folder.receipts.discard(index)
        self._run_missing("transform", job.transform, self.folder.receipts, dict(enumerate(units)))
        return self.folder.receipts.read_all(len(units))

    def _redo_with_wider_types(self, job: Job, units: list[Unit], receipts: list[Receipt]) -> list[Receipt]:
        folder = self.folder
        shards = {index: folder.path / each["files"][0]["file"] for index, each in enumerate(receipts) if each["files"]}
        agreement = agree(job.kept, shards)
        for index in agreement.to_rewrite:
            folder.receipts.discard(index)
        job = dataclasses.replace(job, kept=agreement.kept)
        self._run_missing(
            "transform", job.write, folder.receipts, {index: units[index] for index in agreement.to_rewrite}
        )
        return folder.receipts.read_all(len(units))

    def _check_inputs(self, counts: Counter[str]) -> None:
        files = [source for source in self._record.sources if INPUT_FORMATS[source.kind].is_file]
        local = [source for source in files if not is_url(source.path)]
        change = describe_change(local, [as_it_is_now(source) for source in local])
        if change:
            raise FimError(f"The inputs changed during the run: {change}. Delete {self.folder.path} and run again.")
        if not counts["documents"]:
            reasons = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count)
            raise FimError(
                f"{', '.join(self._inputs)} holds no documents ({reasons or 'it is empty'}). Check the path "
                "and --text-field."
            )


def _latest_reading(settings: Settings, builder: ExampleBuilder | None, sources: Sequence[Source]) -> int:
    """Version 2 changed the search for problems, text that a tokenizer normalises, and some source files."""
    normalises = builder is not None and bool(builder.vocabulary.normal_forms)
    has_source_files = any(source.kind == "source" for source in sources)
    return 2 if settings.decontaminate or normalises or has_source_files else 1


def _load_builder(settings: Settings) -> ExampleBuilder | None:
    if not settings.tokenizer:
        return None
    builder = ExampleBuilder(settings.transform, settings.tokenizer, settings.add_sentinels)
    if settings.repo_field:
        builder.require_files()
    settings.row_maker(builder)  # refuses a length that leaves no room for an example
    return builder
