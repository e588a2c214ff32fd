"""Writing a unit's files: its shard, in any format, and its lists of left-out records.

Each unit has lists of its own while the run lasts, and they are merged at the end.
"""

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from fim._base.errors import FimError
from fim._base.files import atomic_write
from fim._base.jsonl import dump_record
from fim._base.records import Record
from fim._packing.makers import OutputRow
from fim._readers.reader import IGNORED, Listener
from fim._readers.sources import LeftOutPath, Unit
from fim._writers.folder import Folder, list_names
from fim._writers.formats import Columns, OutputFormat, PackedBatch, StoredRow
from fim._writers.records import ExampleInShard, ReadReceipt
from fim._writers.stats import count_rows

EXAMPLES_KEPT = 20  # whose places are recorded, for `fim inspect`

_BATCH_SIZE = 2**20  # tokens or characters written at once
_ROW_COST = 64  # what a row counts for besides its content, so that a batch of empty ones is bounded too
_BEFORE_THE_UNITS = -1  # the index of the list of unread paths


class WrittenShard(NamedTuple):
    files: list[Path]
    examples: list[ExampleInShard]  # where its first whole examples lie


def write_shard(
    output_format: OutputFormat,
    stem: Path,
    scratch: Path,
    columns: Columns,
    rows: Iterator[OutputRow],
    stats: Counter[str],
) -> WrittenShard:
    """Writes the rows to `stem` with the format's suffixes. Without rows, it writes no file."""
    batches = _batches(rows)
    first = next(batches, None)
    if first is None:
        return WrittenShard([], [])
    paths = [stem.with_suffix(suffix) for suffix in output_format.suffixes]
    examples: list[ExampleInShard] = []
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(atomic_write(path, scratch)) for path in paths]
        write = stack.enter_context(output_format.writing(files, columns))
        for batch in itertools.chain([first], batches):
            write(batch)
            examples += itertools.islice(_whole_examples(batch, stats["rows"]), EXAMPLES_KEPT - len(examples))
            count_rows(stats, batch)
    return WrittenShard(paths, examples)


def read_shard(output_format: OutputFormat, path: Path, column: str) -> Iterator[StoredRow]:
    with _naming_damage(path):
        yield from output_format.read(path, column)


def read_packed_shard(output_format: OutputFormat, path: Path, length: int, has_masks: bool) -> Iterator[PackedBatch]:
    with _naming_damage(path):
        for batch in output_format.read_packed(path, max(_BATCH_SIZE // length, 1), has_masks):
            if any(array is not None and array.shape[1:] != (length,) for array in batch):
                raise ValueError(f"its rows do not have {length} tokens")
            yield batch


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except FimError:
        raise
    except (OSError, ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise FimError(f"{path} is missing or damaged ({error}).") from None


def _batches(rows: Iterator[OutputRow]) -> Iterator[list[OutputRow]]:
    batch = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(row.content) + _ROW_COST
        if row.kept:
            size += sum(len(value) for value in row.kept.values() if isinstance(value, str))
        if size >= _BATCH_SIZE:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _whole_examples(rows: list[OutputRow], first_number: int) -> Iterator[ExampleInShard]:
    for number, row in enumerate(rows, first_number):
        for mark in row.marks:
            if not mark.began_earlier and mark.stop <= len(row.content):
                yield ExampleInShard(number, mark.start, mark.middle, mark.stop)


@contextlib.contextmanager
def listing(folder: Folder, index: int) -> Iterator[Listener]:
    """Writes one unit's lists. A list with no entry gets no file."""
    files: dict[str, IO[bytes]] = {}
    with contextlib.ExitStack() as stack:

        def listen(name: str, entry: Record) -> None:
            if name not in files:
                files[name] = stack.enter_context(atomic_write(_unit_list(folder, name, index), folder.scratch))
            files[name].write(dump_record(entry))

        yield listen


def list_unread_paths(folder: Folder, paths: Sequence[LeftOutPath]) -> None:
    with listing(folder, _BEFORE_THE_UNITS) as listener:
        for each in paths:
            listener(IGNORED, {"file": each.path, "reason": each.reason})


def merge_lists(folder: Folder, units: Sequence[Unit], receipts: Sequence[ReadReceipt]) -> None:
    """Joins the units' lists. `receipts` open with those of the pass that first read each unit."""
    earlier_lines = dict(enumerate(_earlier_lines(units, receipts[: len(units)])))
    for name in list_names():
        indices = sorted(int(path.stem) for path in (folder.state / name).glob("*.jsonl"))
        if not indices:
            continue
        with atomic_write(folder.path / f"{name}.jsonl", folder.scratch) as merged:
            for index in indices:
                merged.writelines(_renumbered(_unit_list(folder, name, index), earlier_lines.get(index, 0)))


def first_entry(folder: Folder, name: str) -> Record:
    """Returns an entry of the units' lists of this name. There must be one."""
    with min((folder.state / name).glob("[0-9]*.jsonl")).open("rb") as file:
        entry: Record = json.loads(file.readline())
    return entry


def _earlier_lines(units: Sequence[Unit], receipts: Sequence[ReadReceipt]) -> Iterator[int]:
    """Yields how many lines of each unit's file come before it, since it counts lines from its own start."""
    count = 0
    for unit, receipt in zip(units, receipts, strict=True):
        if unit[0].start == 0:
            count = 0
        yield count
        count += receipt.lines


def _renumbered(path: Path, earlier_lines: int) -> Iterator[bytes]:
    with path.open("rb") as file:
        for entry in map(json.loads, file):
            if "line" in entry:
                entry["line"] += earlier_lines
            yield dump_record(entry)


def _unit_list(folder: Folder, name: str, index: int) -> Path:
    return folder.state / name / f"{index}.jsonl"
