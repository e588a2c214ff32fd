"""A whole corpus run: check, plan, claim the folder, run the units that are left, and finish."""

import dataclasses
import shutil
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from fim._base.errors import FimError
from fim._base.parallel import Runner
from fim._base.streams import is_url
from fim._filters import FILTER_NAMES, filters_for
from fim._packing.examples import ExampleBuilder
from fim._pairs.columns import UNUSED
from fim._pipeline.columns import agree, survey
from fim._pipeline.config import TransformConfig, filters_with
from fim._pipeline.dedup import select
from fim._pipeline.grouping import groups_plan_tasks, siblings_plan_tasks
from fim._pipeline.record import (
    RunRecord,
    keeps_its_shards,
    read_record,
    refuse_another_run,
    refuse_other_work,
    refuse_own_output,
    run_identity,
    write_record,
)
from fim._pipeline.request import Request
from fim._pipeline.scratch import Task
from fim._pipeline.worker import Worker
from fim._readers.finding import Finder, plan
from fim._readers.formats import INPUT_FORMATS
from fim._readers.sources import Unit, as_it_is_now, describe_change
from fim._writers.card import write_blend, write_unfinished_card
from fim._writers.folder import Folder, Receipt, Receipts, RunLocks, outline_of
from fim._writers.manifest import save_tokenizer, write_manifest
from fim._writers.shards import first_entry, list_unread_paths, merge_lists

# --- The passes over the inputs that come before any row is made, and the tasks that they lead to.

T = TypeVar("T")


class Findings(NamedTuple):
    """What those passes found. Where there were none, it is empty."""

    first_receipts: list[Receipt]  # of the pass that applied the filters, by unit
    counts: Counter[str]
    holdout: dict[str, Any] | None


def output_tasks(job: Worker, units: Sequence[Unit], runner: Runner) -> list[Task]:
    """The tasks that each make a shard. Work that has a receipt is not done again."""
    settings, work = job.settings, job.work
    if job.needs_selection:
        run_missing(runner, "sift", job.sift, work.sifted, dict(enumerate(units)))
        if not work.selection.read(0):
            select(settings, units, work)
    tasks = [Task(unit, split, number) for split in settings.splits for number, unit in enumerate(units)]
    if not settings.is_grouped:
        return tasks
    run_missing(runner, "stage", job.stage, work.staged, dict(enumerate(tasks)))
    plan = siblings_plan_tasks if settings.has_context else groups_plan_tasks
    return [task for split in settings.splits for task in plan(work.staged.folder, tasks, split, settings.shard_size)]


def findings(job: Worker, unit_count: int) -> Findings:
    settings, work = job.settings, job.work
    sifted = work.sifted.read_all(unit_count) if settings.is_sifted else []
    selected = work.selection.read_all(1) if settings.is_sifted else []
    staged = work.staged.read_all(unit_count * len(settings.splits)) if settings.is_grouped else []
    counts: Counter[str] = Counter()
    for receipt in [*sifted, *selected, *staged]:
        counts.update(receipt["stats"])
    return Findings(sifted or staged, counts, selected[0]["holdout"] if settings.holdout else None)


def run_missing(
    runner: Runner, stage: str, function: Callable[[int, T], None], receipts: Receipts, work: dict[int, T]
) -> int:
    """Runs the items of `work` that have no receipt, and says how many they were."""
    missing = {index: item for index, item in work.items() if not receipts.read(index)}
    runner.run(stage, function, missing)
    return len(missing)


# --- A whole corpus run: check, plan, claim the folder, run the units that are left, and finish.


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
        self._inputs = inputs
        self._request = request
        self._folder_was_there = self.folder.path.exists()
        self._presence = RunLocks(self.folder, request.part.number, request.part.total)
        begun = read_record(self.folder)
        self._finder = Finder(settings, request.output, begun.sources if begun else [])
        sources = self._finder.find(inputs)
        refuse_own_output(sources)
        if any(source.kind == "source" for source in sources):
            settings = dataclasses.replace(settings, filter=filters_with(FILTER_NAMES, request.filters))
        self._settings = settings
        self._outline = outline_of(settings, settings.output_format, has_pairs=settings.command == "pairs")
        self.folder.refuse_foreign_files(self._outline)
        self._builder = _load_builder(settings)
        self._keeps_shards = True
        self._record = self._record_for(RunRecord(run_identity(settings, self._builder), sources, units=[]), begun)
        kept = survey(settings, sources, request.filters.names)
        if not self._record.units:
            self._record = self._record._replace(units=plan(sources, settings.shard_size))
        self._job = Worker(self.folder, settings, uuid.uuid4().hex, request.skip, kept)
        self._has_claimed = False
        self._made_nothing = False
        self._filters = filters_for(settings)
        self._outcome = Outcome(notes=list(self._finder.notes))
        if self._builder and self._builder.vocabulary.caution:
            self._outcome.notes.append(self._builder.vocabulary.caution)
        for each in self._filters:
            self._outcome.notes += each.warnings()

    def _record_for(self, today: RunRecord, begun: RunRecord | None) -> RunRecord:
        """Returns the record to run under. It has no units where they are still to be planned."""
        if begun is None:
            return today
        if begun.first_rules is None:
            refuse_another_run(self.folder, begun, today)
            return begun
        refuse_other_work(self.folder, begun, today, self._finder.left_out)
        self._keeps_shards = keeps_its_shards(begun, today, self._settings, self._builder)
        return today._replace(units=begun.units if self._keeps_shards else [], has_first_defaults=True)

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
        count = len(self._record.units) * len(self._settings.splits)
        receipts = [*self.folder.receipts.read_all(count), *self.folder.staged.read_all(count)]
        if self._made_nothing or not any(receipt["stats"].get("documents") for receipt in receipts):
            self.folder.release(self._outline, self._folder_was_there)

    def _execute(self) -> None:
        folder, part = self.folder, self._request.part
        with folder.lock():
            self._claim()
            if folder.is_complete():
                self._outcome.notes += write_blend(folder, folder.manifest())  # the folder may have moved
                return
            folder.manifest_path.unlink(missing_ok=True)
            write_unfinished_card(folder, self._settings.command)
            tasks = output_tasks(self._job, self._record.units, self._request.runner)
        job = dataclasses.replace(self._job, digits=max(5, len(str(len(tasks)))))
        ours = {index: task for index, task in enumerate(tasks) if index % part.total == part.number}
        self._outcome.units_run = self._write_missing(job.transform, ours)
        with folder.lock():
            self._finish(job, tasks)

    def _claim(self) -> None:
        """Takes the folder, or joins the run that has it."""
        begun = read_record(self.folder)
        self._outcome.resumed = begun is not None
        if begun is None:
            write_record(self.folder, self._record)
            self._has_claimed = True
        elif begun.first_rules is None:
            refuse_another_run(self.folder, begun, self._record)
        elif self.folder.is_complete():
            self._outcome.notes.append(
                f"{self.folder.path} was finished by fim-toolkit 0.1.0, and is left as it is. That release let "
                "secrets, ignored files and benchmark problems through. For today's defaults, choose another -o."
            )
            return
        else:
            self._migrate()
        if self._builder:
            note = save_tokenizer(self._builder, self.folder)
            if note:
                self._outcome.notes.append(note)
            self._job.remember(self._builder)

    def _migrate(self) -> None:
        note = f"{self.folder.path} was begun by fim-toolkit 0.1.0, and keeps its recorded settings, filters included."
        if not self._keeps_shards:
            self.folder.discard_work(self._outline)
            note += " A rule that it ran under has been corrected, so its shards are made again."
        write_record(self.folder, self._record)
        self._outcome.notes.append(f"{note} For today's defaults, choose another -o.")

    def _write_missing(self, function: Callable[[int, Task], None], tasks: dict[int, Task]) -> int:
        return run_missing(self._request.runner, self._settings.command, function, self.folder.receipts, tasks)

    def _finish(self, job: Worker, tasks: list[Task]) -> None:
        """Whoever finds every receipt present writes the manifest."""
        folder, outcome = self.folder, self._outcome
        receipts = folder.receipts.read_all(len(tasks))
        outcome.units_left = len(tasks) - len(receipts)
        outcome.notes += sorted({receipt["note"] for receipt in receipts if receipt["note"]})
        if outcome.units_left or folder.manifest_path.exists():
            return
        if folder.engine_differed.exists():
            receipts = self._redo_without_fast_engine(job, tasks, receipts)
        if job.kept and self._settings.output_format.has_column_types:
            receipts = self._redo_with_wider_types(job, tasks, receipts)
        units = self._record.units
        earlier = findings(job, len(units))
        counts = Counter(each.statistic for each in self._finder.left_out)
        counts.update(earlier.counts)
        for receipt in receipts:
            counts.update(receipt["stats"])
        self._check_inputs(counts)
        list_unread_paths(folder, self._finder.left_out)
        merge_lists(folder, units, earlier.first_receipts or receipts)
        described = {"settings": self._settings.to_json(), "grammars": self._record.identity["grammars"]}
        reports = {each.listing: each.report() for each in self._filters if each.report()}
        if reports:
            described["filters"] = reports
        if earlier.holdout:
            described["holdout"] = earlier.holdout
        outcome.notes += write_manifest(folder, described, self._builder, counts, receipts)
        for leftover in (folder.scratch, folder.staged.folder, folder.sifted.folder):
            shutil.rmtree(leftover, ignore_errors=True)

    def _redo_without_fast_engine(self, job: Worker, tasks: list[Task], receipts: list[Receipt]) -> list[Receipt]:
        for index, receipt in enumerate(receipts):
            if receipt["fast"]:
                self.folder.receipts.discard(index)
        self._write_missing(job.transform, dict(enumerate(tasks)))
        return self.folder.receipts.read_all(len(tasks))

    def _redo_with_wider_types(self, job: Worker, tasks: list[Task], receipts: list[Receipt]) -> list[Receipt]:
        folder = self.folder
        shards = {index: folder.path / each["files"][0]["file"] for index, each in enumerate(receipts) if each["files"]}
        agreement = agree(job.kept, shards)
        for index in agreement.to_rewrite:
            folder.receipts.discard(index)
        job = dataclasses.replace(job, kept=agreement.kept)
        self._write_missing(job.write, {index: tasks[index] for index in agreement.to_rewrite})
        return folder.receipts.read_all(len(tasks))

    def _check_inputs(self, counts: Counter[str]) -> None:
        files = [source for source in self._record.sources if INPUT_FORMATS[source.kind].is_file]
        local = [source for source in files if not is_url(source.path)]
        change = describe_change(local, [as_it_is_now(source) for source in local])
        if change:
            raise FimError(f"The inputs changed during the run: {change}. Delete {self.folder.path} and run again.")
        if not counts["documents"]:
            reasons = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count)
            is_filtered = any(counts[each.statistic] for each in self._filters)
            remedy = (
                "--include, --exclude, --filter and --decontaminate" if is_filtered else "the path and --text-field"
            )
            raise FimError(
                f"{', '.join(self._inputs)} holds no documents ({reasons or 'it is empty'}). Check {remedy}."
            )
        if not counts["rows"]:
            self._made_nothing = True
            unused = first_entry(self.folder, UNUSED)
            raise FimError(
                f"None of the {counts['documents']:,} documents gave a pair. For {unused['path'] or 'the first'}, "
                f"{unused['reason']}. Check the inputs, --preset, --middle and the limits."
            )
        if counts["rows"] == counts["validation_rows"]:
            self._made_nothing = True
            raise FimError(
                f"At --holdout {self._settings.holdout:g}, every document is held out or is a copy of one that is, "
                "which leaves nothing to train on. Give more inputs, or --holdout 0."
            )


def _load_builder(settings: TransformConfig) -> ExampleBuilder | None:
    if not settings.tokenizer:
        return None
    builder = settings.builder(settings.tokenizer)
    if settings.lays_out_repositories or (settings.has_context and settings.transform.preset.file):
        builder.require_files()
    settings.row_maker(builder)  # refuses a length that leaves no room for an example
    return builder
