"""One unit of work: read, transform, write, and leave a receipt."""

import contextlib
import itertools
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from fim._base.errors import FimError
from fim._base.files import publishing
from fim._corpus import groups
from fim._corpus.columns import check_value
from fim._corpus.folder import Folder
from fim._corpus.left_out import listing
from fim._corpus.plan import Unit
from fim._corpus.producer import Item, Output, Producer, count_examples
from fim._corpus.reader import Listener, Reader
from fim._corpus.settings import Settings
from fim._corpus.shards import SUFFIXES, writing
from fim._corpus.tokenizer_files import encoder_for
from fim._tokens.encoder import Encoder

EXAMPLES_KEPT = 20

_BATCH_SIZE = 2**20  # tokens or characters written at once, which make one Parquet row group


@dataclass(frozen=True)
class Job:
    """What every unit of a run shares. It travels to each worker, so it stays small."""

    folder: Folder
    settings: Settings
    run: str  # tells this run from an earlier one in the same folder
    skip: bool = True
    kept: pa.Schema | None = None
    digits: int = 5

    @property
    def encoder(self) -> Encoder | None:
        return encoder_for(self.settings, self.folder.path, self.run)

    def reader(self, listener: Listener = lambda *_: None) -> Reader:
        if self.skip and (encoder := self.encoder):
            return Reader(self.settings, self.skip, listener, encoder._builder.tokenizer.vet)
        return Reader(self.settings, self.skip, listener)

    def items(self, unit: Unit, reader: Reader) -> Iterator[Item]:
        if self.settings.repo_field:
            return groups.repositories(self.settings, unit, reader.stats)
        return (Item({"text": e.text, "language": e.language}, e.kept, e.place) for e in reader.entries(unit))

    def stage(self, index: int, unit: Unit) -> None:
        """The first pass of a repository-level run."""
        with listing(self.folder, index) as listener:
            reader = self.reader(listener)
            files = groups.stage(self.settings, reader.entries(unit), self.folder.staged.folder, index)
        self.folder.staged.write(index, files, stats=reader.stats, lines=reader.lines)

    def transform(self, index: int, unit: Unit) -> None:
        encoder = self.encoder
        engine = encoder._builder.tokenizer.engine if encoder else None
        if engine and not engine.refusal and self.folder.engine_differed.exists():
            engine.refuse("fastokens gave other ids on a sample of the text")
        calls = engine.fast_calls if engine else 0
        with listing(self.folder, index) as listener, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Earlier ids may differ")  # here they are redone
            reader, producer = self.reader(listener), Producer(self.settings, encoder)
            files, examples = self._write(index, producer.rows(self._checked(self.items(unit, reader))), producer.stats)
        if engine and engine.differed:
            self.folder.engine_differed.touch()
        self.folder.receipts.write(
            index,
            files,
            stats=reader.stats + producer.stats,
            lines=reader.lines,
            examples=examples,
            fast=bool(engine and engine.fast_calls > calls),
            note=engine and engine.refusal,
        )

    def _checked(self, items: Iterator[Item]) -> Iterator[Item]:
        fields = list(self.kept) if self.kept and self.settings.to == "parquet" else []
        for item in items:
            try:
                for field in fields:
                    check_value(field, item.kept[field.name])
            except FimError as error:
                raise FimError(f"{item.place}: {error}") from None
            yield item

    def _write(self, index: int, rows: Iterator[Output], stats: Counter[str]) -> tuple[list[Path], list[Any]]:
        """The shard's files, and where its first examples lie. A unit without rows has no shard."""
        if (first := next(rows, None)) is None:
            return [], []
        settings, encoder = self.settings, self.encoder
        paths = [self.folder.path / f"data/part-{index:0{self.digits}}{suffix}" for suffix in SUFFIXES[settings.to]]
        examples: list[dict[str, int]] = []
        with contextlib.ExitStack() as stack:
            files = [stack.enter_context(publishing(path, self.folder.scratch)) for path in paths]
            size = encoder.vocab_size if encoder else 0
            writer = stack.enter_context(writing(settings.to, files, settings.column, self.kept or (), size))
            rows = itertools.chain([first], rows)
            while batch := _take(rows):
                writer.add([row.content for row in batch], [row.kept for row in batch])
                examples += itertools.islice(_whole_examples(batch, stats["rows"]), EXAMPLES_KEPT - len(examples))
                count_examples(stats, [mark for row in batch for mark in row.marks if mark.start >= 0])
                stats["rows"] += len(batch)
                stats["tokens"] += sum(len(row.content) for row in batch) if encoder else 0
        return paths, examples


def _take(rows: Iterator[Output]) -> list[Output]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += len(row.content) + 64
        if row.kept:
            size += sum(len(value) for value in row.kept.values() if isinstance(value, str))
        if size >= _BATCH_SIZE:
            break
    return batch


def _whole_examples(rows: list[Output], first: int) -> Iterator[dict[str, int]]:
    for number, row in enumerate(rows, first):
        for start, middle, stop, *_ in row.marks:
            if start >= 0 and stop <= len(row.content):
                yield {"row": number, "start": start, "middle": middle, "stop": stop}
