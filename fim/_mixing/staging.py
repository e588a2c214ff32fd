"""A copy of the rows that a mix uses, from which any can be read by its number. A shard is only read from its start.

There is one file for each shard of the sources. It holds the numbers of its rows, and then a record for each.
"""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from fim._base.errors import FimError
from fim._base.files import atomic_write, checksum
from fim._base.parallel import Runner
from fim._mixing.shuffle import Numbers, Shuffle
from fim._mixing.sources import PackedFolder
from fim._writers.formats import OUTPUT_FORMATS, PackedBatch
from fim._writers.records import ShardEntry, StoredSettings
from fim._writers.shards import read_packed_shard

Records = npt.NDArray[Any]  # one for each row

_NUMBER_SIZE = 8  # bytes


class _SourceShard(NamedTuple):
    folder: Path
    entry: ShardEntry
    settings: StoredSettings


@dataclass(frozen=True)
class StagedRows:
    folder: Path
    shuffle: Shuffle
    record_type: np.dtype[Any]
    records_of: Callable[[PackedBatch], Records]
    first_rows: Numbers  # the number of the first row of each of the sources' shards

    def read(self, numbers: Numbers) -> Records:
        records = np.empty(len(numbers), self.record_type)
        targets = records.view(np.uint8).reshape(len(numbers), -1)
        order = np.argsort(numbers)
        files = self.first_rows.searchsorted(numbers[order], "right") - 1
        indices, starts = np.unique(files, return_index=True)
        for index, wanted in zip(indices.tolist(), np.split(order, starts[1:]), strict=True):
            with self._path(index).open("rb", buffering=0) as file:
                count = os.fstat(file.fileno()).st_size // self._row_size
                places = np.memmap(file, np.int64, "r", shape=count).searchsorted(numbers[wanted])
                offsets = count * _NUMBER_SIZE + places * self.record_type.itemsize
                for target, offset in zip(wanted.tolist(), offsets.tolist(), strict=True):
                    os.preadv(file.fileno(), [targets[target]], offset)
        return records

    def copy_shard(self, index: int, shard: _SourceShard) -> None:
        """Copies the rows that the mix uses, unless that has been done."""
        numbers = self.first_rows[index] + np.arange(shard.entry.rows)
        is_used = self.shuffle.are_used(numbers)
        path = self._path(index)
        if not is_used.any() or (path.exists() and path.stat().st_size == is_used.sum() * self._row_size):
            return
        with atomic_write(path) as file:
            file.write(numbers[is_used].data)
            done = 0
            for batch in checked_batches(shard.folder, shard.entry, shard.settings):
                kept = is_used[done : done + len(batch.ids)]
                done += len(batch.ids)
                file.write(self.records_of(batch if kept.all() else batch.only(kept)).view(np.uint8).data)

    @property
    def _row_size(self) -> int:
        return _NUMBER_SIZE + self.record_type.itemsize

    def _path(self, index: int) -> Path:
        return self.folder / f"{index}.rows"


def stage_rows(
    sources: Sequence[PackedFolder],
    shuffle: Shuffle,
    folder: Path,
    records_of: Callable[[PackedBatch], Records],
    runner: Runner,
) -> StagedRows:
    """Copies into the folder what `records_of` makes of the rows."""
    shards = [
        _SourceShard(source.path.absolute(), entry, source.manifest.settings)
        for source in sources
        for entry in source.shards
    ]
    first_rows = np.array([0, *itertools.accumulate(shard.entry.rows for shard in shards[:-1])], np.int64)
    settings = shards[0].settings
    no_rows = np.empty((0, settings.context_length or 0), np.intc)
    record_type = records_of(PackedBatch(no_rows, no_rows.astype(np.int8) if settings.loss_mask else None)).dtype
    staged = StagedRows(folder, shuffle, record_type, records_of, first_rows)
    runner.run("read", staged.copy_shard, dict(enumerate(shards)))
    return staged


def checked_batches(folder: Path, shard: ShardEntry, settings: StoredSettings) -> Iterator[PackedBatch]:
    """Yields the rows of a packed shard, and refuses one that is not as its manifest has it."""
    remedy = "Delete the shard, and run the command that wrote it again."
    for file in shard.files:
        if checksum(folder / file.file) != file.sha256:
            raise FimError(f"{folder / file.file} does not have the checksum in the manifest. {remedy}")
    assert settings.context_length
    path = folder / shard.file
    rows = 0
    for batch in read_packed_shard(OUTPUT_FORMATS[settings.to], path, settings.context_length, settings.loss_mask):
        rows += len(batch.ids)
        if rows > shard.rows:
            break
        yield batch
    if rows != shard.rows:
        raise FimError(f"{path} does not have the {shard.rows:,} rows that the manifest gives it. {remedy}")
