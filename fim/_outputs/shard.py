"""Writing one shard in any format, and reading it back."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.files import publishing
from fim._outputs.formats.base import Columns, OutputFormat, StoredRow
from fim._outputs.statistics import count_rows
from fim._packing.makers import OutputRow

EXAMPLES_KEPT = 20  # whose places are recorded, for `fim inspect`

_BATCH_SIZE = 2**20  # tokens or characters written at once
_ROW_COST = 64  # what a row counts for besides its content, so that a batch of empty ones is bounded too


class Shard(NamedTuple):
    files: list[Path]
    examples: list[dict[str, int]]  # where its first whole examples lie


def write_shard(
    output_format: OutputFormat,
    stem: Path,
    scratch: Path,
    columns: Columns,
    rows: Iterator[OutputRow],
    stats: Counter[str],
) -> Shard:
    """Its files are `stem` with the format's suffixes. Without rows, it has none."""
    batches = _batches(rows)
    first = next(batches, None)
    if first is None:
        return Shard([], [])
    paths = [stem.with_suffix(suffix) for suffix in output_format.suffixes]
    examples: list[dict[str, int]] = []
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(publishing(path, scratch)) for path in paths]
        write = stack.enter_context(output_format.writing(files, columns))
        for batch in itertools.chain([first], batches):
            write(batch)
            examples += itertools.islice(_whole_examples(batch, stats["rows"]), EXAMPLES_KEPT - len(examples))
            count_rows(stats, batch)
    return Shard(paths, examples)


def read_shard(output_format: OutputFormat, path: Path, column: str) -> Iterator[StoredRow]:
    try:
        yield from output_format.read(path, column)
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


def _whole_examples(rows: list[OutputRow], first_number: int) -> Iterator[dict[str, int]]:
    for number, row in enumerate(rows, first_number):
        for mark in row.marks:
            if not mark.began_earlier and mark.stop <= len(row.content):
                yield {"row": number, "start": mark.start, "middle": mark.middle, "stop": mark.stop}
