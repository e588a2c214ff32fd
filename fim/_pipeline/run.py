"""A whole run, from the inputs to the manifest. Start reading at `run`."""

import contextlib
import itertools
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from fim._base.errors import FimError
from fim._base.git import Git
from fim._base.parallel import Runner, worker_count
from fim._base.records import Record
from fim._base.streams import is_url
from fim._core.input_options import NONE
from fim._core.spans import mix_without
from fim._filters import SOURCE_FILTERS, filters_for
from fim._filters.base import Filter
from fim._filters.options import filters_with
from fim._packing.examples import ExampleBuilder
from fim._pairs.columns import UNUSED
from fim._pipeline.columns import agree, survey
from fim._pipeline.config import PairsConfig, RunConfig
from fim._pipeline.dedup import select_documents
from fim._pipeline.diagnostics import warnings_for
from fim._pipeline.grouping import plan_context_tasks, plan_repository_tasks
from fim._pipeline.record import (
    RunRecord,
    read_record,
    refuse_another_run,
    refuse_own_output,
    resumed_record,
    run_identity,
    write_record,
)
from fim._pipeline.scratch import ShardTask
from fim._pipeline.worker import Worker
from fim._readers.finding import InputFinder, plan_units
from fim._readers.formats import INPUT_FORMATS
from fim._readers.sources import LeftOutPath, Source, Unit, describe_change, refresh_source
from fim._writers.card import write_blend, write_unfinished_card
from fim._writers.folder import Folder, Outline, Receipts, RunLocks, outline_of
from fim._writers.manifest import save_tokenizer, write_manifest
from fim._writers.problems import problem_of
from fim._writers.records import ShardReceipt
from fim._writers.shards import first_entry, list_unread_paths, merge_lists

T = TypeVar("T")

_LATER_TASKS = 2000  # over all repositories


def run(config: RunConfig, named_filters: Sequence[str]) -> dict[str, Any]:
    """Carries out a run, or what is left of it, and returns its summary.

    A *unit* is a share of the inputs, and a *task* is the work that gives one shard. Each pass leaves a receipt per
    unit or task, and skips those that have one. Whichever pass comes first reads the inputs and filters them.
    """
    started = time.perf_counter()
    runner = Runner(worker_count(config.workers), config.scheduler)
    part, parts = map(int, config.part.split("/"))

    # Find the inputs, and divide them into units. What can be refused is refused here, before the folder is touched.
    state = _prepare(config, named_filters)
    folder, worker, units = state.folder, state.worker, state.record.units

    with _occupying(state, part, parts):
        with folder.lock():
            _claim(state)
            if folder.is_complete():
                state.notes += write_blend(folder, folder.manifest())  # the folder may have moved
                return _summary(state, started)
            folder.manifest_path.unlink(missing_ok=True)
            write_unfinished_card(folder, config.command)
            deduplicate(worker, units, runner)
            tasks = group_into_tasks(worker, units, runner)

        # For each task of this part: read its documents, make rows, write the shard, and leave a receipt.
        worker = replace(worker, digits=max(5, len(str(len(tasks)))))
        ours = {index: task for index, task in enumerate(tasks) if index % parts == part}
        state.units_run = _run_missing(runner, config.command, worker.make_shard, folder.receipts, ours)

        with folder.lock():
            receipts = folder.receipts.read_all(len(tasks))
            state.units_left = len(tasks) - len(receipts)
            state.notes += sorted({receipt.note for receipt in receipts if receipt.note})
            if not state.units_left and not folder.manifest_path.exists():  # whichever part ends last does this
                receipts = _remake_odd_shards(worker, tasks, receipts, runner)
                _finish(state, receipts)
    return _summary(state, started)


def deduplicate(worker: Worker, units: Sequence[Unit], runner: Runner) -> None:
    """Finds the copies and the held-out split, where the run needs them. Later passes read only what is selected."""
    if worker.needs_dedup:
        _run_missing(runner, "dedup", worker.hash_unit, worker.work.hashed, dict(enumerate(units)))
        if not worker.work.deduplicated.read(0):
            select_documents(worker.config, units, worker.work)


def group_into_tasks(worker: Worker, units: Sequence[Unit], runner: Runner) -> list[ShardTask]:
    """Returns one task per unit and split, or brings each repository's files together and divides those."""
    config, staged = worker.config, worker.work.staged
    tasks = [ShardTask(unit, split, number) for split in config.splits for number, unit in enumerate(units)]
    if not config.is_grouped:
        return tasks
    _run_missing(runner, "group", worker.stage_unit, staged, dict(enumerate(tasks)))
    plan_tasks = plan_context_tasks if config.has_context else plan_repository_tasks
    return [task for split in config.splits for task in plan_tasks(staged.folder, tasks, split, config.shard_bytes)]


@dataclass(kw_only=True)
class _RunState:
    """What a run knows before it starts, and what it has done since."""

    config: RunConfig
    folder: Folder
    folder_was_there: bool
    outline: Outline
    record: RunRecord
    keeps_shards: bool  # that an earlier release made
    left_out: Sequence[LeftOutPath]
    later_problems: list[Record]  # for --until
    filters: list[Filter]
    builder: ExampleBuilder | None
    worker: Worker
    notes: list[str] = field(default_factory=list)
    resumed: bool = False
    has_claimed: bool = False
    made_nothing: bool = False
    units_run: int = 0
    units_left: int = 0  # to other parts


def _prepare(config: RunConfig, named_filters: Sequence[str]) -> _RunState:
    folder = Folder(config.output_path.absolute())
    folder_was_there = folder.path.exists()
    begun = read_record(folder)
    finder = InputFinder(config, config.output_path, begun.sources if begun else [])
    sources = finder.find(config.input_names)
    refuse_own_output(sources)
    if any(source.kind == "source" for source in sources):
        config = replace(config, filter=filters_with(SOURCE_FILTERS, named_filters))
    outline = outline_of(config, config.output_format, has_pairs=config.command == "pairs")
    folder.refuse_foreign_files(outline)
    builder = _load_builder(config)
    record = RunRecord(run_identity(config, builder), sources, units=[])
    if begun:
        record = resumed_record(folder, begun, record, finder.left_out, config, builder)
    kept = survey(config, sources, named_filters)
    later_problems = []
    if isinstance(config, PairsConfig) and config.until and not folder.is_complete():
        later_problems = _later_problems(config, sources)
    filters = filters_for(config)
    notes = list(finder.notes)
    if builder and builder.vocabulary.warning:
        notes.append(builder.vocabulary.warning)
    return _RunState(
        config=config,
        folder=folder,
        folder_was_there=folder_was_there,
        outline=outline,
        record=record._replace(units=record.units or plan_units(sources, config.shard_bytes)),
        keeps_shards=bool(record.units),
        left_out=finder.left_out,
        later_problems=later_problems,
        filters=filters,
        builder=builder,
        worker=Worker(folder, replace(config, inputs=()), uuid.uuid4().hex, config.on_error == "skip", kept),
        notes=notes + [warning for each in filters for warning in each.warnings()],
    )


def _later_problems(config: PairsConfig, sources: Sequence[Source]) -> list[Record]:
    """Returns tasks from the lines that each repository has gained since --until, cut as the pairs are."""
    from fim._tasks.cutting import cut_tasks  # here, so that `fim transform` does not load the search engine

    roots = list(dict.fromkeys(source.root for source in sources))
    clones = [Git(root, "--until") for root in roots]
    commits = {git.top(): git.ancestor(str(config.until)) for git in clones}
    context_tokens: dict[str, Any] = {"context_tokens": config.context_tokens} if config.has_context else {}
    by_repository = []
    for root in roots:
        cutting = cut_tasks(
            root,
            since=config.until,
            others=commits,
            count=_LATER_TASKS,
            middle=mix_without(config.mix, "empty") or config.mix,
            max_tokens=config.max_tokens,
            max_middle_tokens=config.max_middle_tokens,
            context=config.context,
            **context_tokens,
            tokenizer=config.tokenizer,
            include=config.include,
            exclude=config.exclude,
            filter=[NONE, *config.filter],
        )
        by_repository.append(cutting.tasks)
    problems: dict[str, Record] = {}  # by id, since two clones may share a name
    in_turns = filter(None, itertools.chain.from_iterable(itertools.zip_longest(*by_repository)))
    for task in itertools.islice(in_turns, _LATER_TASKS):
        task_id = f"pairs/{task.repo}/{task.name}"
        files = [{"path": file.path, "text": file.text} for file in task.files]
        problems[task_id] = problem_of(task_id, task._asdict() | {"files": files})
    if not problems:
        raise FimError(
            f"No line of code was added since --until {config.until}, so nothing could show a gain. A line that was "
            "moved, copied or re-indented is not new. Give an earlier --until, or leave it out to hold out files."
        )
    return list(problems.values())


def _load_builder(config: RunConfig) -> ExampleBuilder | None:
    if not config.tokenizer:
        return None
    builder = config.builder(config.tokenizer)
    if config.lays_out_repositories or (config.has_context and config.transform.preset.file):
        builder.require_files()
    config.row_maker(builder)  # refuses a length that leaves no room for an example
    return builder


@contextlib.contextmanager
def _occupying(state: _RunState, part: int, parts: int) -> Iterator[None]:
    """Holds this part's lock. A run that fails clears the folder, if it had it alone and finished nothing."""
    folder = state.folder
    locks = RunLocks(folder, part, parts)
    folder.state.mkdir(parents=True, exist_ok=True)
    with folder.lock():
        locks.enter()
    try:
        yield
    except (FimError, OSError):
        if parts == 1 and state.has_claimed and not folder.manifest_path.exists():
            count = len(state.record.units) * len(state.config.splits)
            receipts = [*folder.receipts.read_all(count), *folder.staged.read_all(count)]
            if state.made_nothing or not any(receipt.stats.get("documents") for receipt in receipts):
                folder.release(state.outline, state.folder_was_there)
        raise
    finally:
        locks.leave()


def _claim(state: _RunState) -> None:
    """Takes the folder, or joins the run that has it."""
    folder = state.folder
    begun = read_record(folder)
    state.resumed = begun is not None
    if begun is None:
        write_record(folder, state.record)
        state.has_claimed = True
    elif begun.first_rules is None:
        refuse_another_run(folder, begun, state.record)
    elif folder.is_complete():
        state.notes.append(
            f"{folder.path} was finished by fim-toolkit 0.1.0, and is left as it is. That release let "
            "secrets, ignored files and benchmark problems through. For today's defaults, choose another -o."
        )
        return
    else:
        note = f"{folder.path} was begun by fim-toolkit 0.1.0, and keeps its recorded settings, filters included."
        if not state.keeps_shards:
            folder.discard_work(state.outline)
            note += " A rule that it ran under has been corrected, so its shards are made again."
        write_record(folder, state.record)
        state.notes.append(f"{note} For today's defaults, choose another -o.")
    if state.builder:
        why_not_saved = save_tokenizer(state.builder, folder)
        if why_not_saved:
            state.notes.append(why_not_saved)
        state.worker.remember(state.builder)


def _run_missing(
    runner: Runner, stage: str, function: Callable[[int, T], None], receipts: Receipts[Any], work: dict[int, T]
) -> int:
    """Runs the items of `work` that have no receipt, and returns how many they were."""
    missing = {index: item for index, item in work.items() if not receipts.read(index)}
    runner.run(stage, function, missing)
    return len(missing)


def _remake_odd_shards(
    worker: Worker, tasks: list[ShardTask], receipts: list[ShardReceipt], runner: Runner
) -> list[ShardReceipt]:
    """Makes again the shards of a fast tokenizer that was seen to differ, and those with narrower column types."""
    folder, config = worker.folder, worker.config

    def remake(indices: list[int], function: Callable[[int, ShardTask], None]) -> list[ShardReceipt]:
        for index in indices:
            folder.receipts.discard(index)
        runner.run(config.command, function, {index: tasks[index] for index in indices})
        return folder.receipts.read_all(len(tasks))

    if folder.engine_differed.exists():
        receipts = remake([index for index, each in enumerate(receipts) if each.used_fast_engine], worker.make_shard)
    if worker.kept and config.output_format.has_column_types:
        shards = {index: folder.path / each.files[0].file for index, each in enumerate(receipts) if each.files}
        kept, narrower = agree(worker.kept, shards)
        receipts = remake(narrower, replace(worker, kept=kept).write_shard)
    return receipts


def _finish(state: _RunState, receipts: list[ShardReceipt]) -> None:
    """Adds up the receipts of all passes, joins the lists of left-out records, and writes the manifest."""
    config, folder, units = state.config, state.folder, state.record.units
    hashed = folder.hashed.read_all(len(units)) if config.needs_dedup else []
    deduplicated = folder.deduplicated.read_all(1) if config.needs_dedup else []
    staged = folder.staged.read_all(len(units) * len(config.splits)) if config.is_grouped else []
    counts = Counter(each.statistic for each in state.left_out)
    for receipt in [*hashed, *deduplicated, *staged, *receipts]:
        counts.update(receipt.stats)
    _refuse_changed_inputs(state)
    _refuse_empty_output(state, counts)
    list_unread_paths(folder, state.left_out)
    merge_lists(folder, units, hashed or staged or receipts)
    state.notes += write_manifest(
        folder,
        receipts,
        counts,
        builder=state.builder,
        settings=config.to_json(),
        grammars=state.record.identity["grammars"],
        filters={each.listing: each.report() for each in state.filters if each.report()},
        holdout=deduplicated[0].holdout if config.holdout else None,
        later_problems=state.later_problems,
    )
    for leftover in (folder.scratch, folder.staged.folder, folder.hashed.folder):
        shutil.rmtree(leftover, ignore_errors=True)


def _refuse_changed_inputs(state: _RunState) -> None:
    files = [source for source in state.record.sources if INPUT_FORMATS[source.kind].is_file]
    local = [source for source in files if not is_url(source.path)]
    change = describe_change(local, [refresh_source(source) for source in local])
    if change:
        raise FimError(f"The inputs changed during the run: {change}. Delete {state.folder.path} and run again.")


def _refuse_empty_output(state: _RunState, counts: Counter[str]) -> None:
    if not counts["documents"]:
        reasons = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count)
        is_filtered = any(counts[each.statistic] for each in state.filters)
        remedy = "--include, --exclude, --filter and --decontaminate" if is_filtered else "the path and --text-field"
        inputs = ", ".join(state.config.input_names)
        raise FimError(f"{inputs} holds no documents ({reasons or 'it is empty'}). Check {remedy}.")
    if not counts["rows"]:
        state.made_nothing = True
        unused = first_entry(state.folder, UNUSED)
        raise FimError(
            f"None of the {counts['documents']:,} documents gave a pair. For {unused['path'] or 'the first'}, "
            f"{unused['reason']}. Check the inputs, --preset, --middle and the limits."
        )
    if counts["rows"] == counts["validation_rows"]:
        state.made_nothing = True
        raise FimError(
            f"At --holdout {state.config.holdout:g}, every document is held out or is a copy of one that is, "
            "which leaves nothing to train on. Give more inputs, or --holdout 0."
        )


def _summary(state: _RunState, started: float) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "output": str(state.config.output_path),
        "complete": state.folder.manifest_path.exists(),
        "resumed": state.resumed,
        "units_run": state.units_run,
        "units_left": state.units_left,
        "seconds": round(time.perf_counter() - started, 3),
        "warnings": state.notes,
    }
    if summary["complete"]:
        manifest = state.folder.manifest()
        summary["warnings"] += warnings_for(manifest, state.config.output_path)
        summary |= {"shards": len(manifest.shards), **manifest.summary_json()}
    return summary
