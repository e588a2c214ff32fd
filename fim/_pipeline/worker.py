"""What each pass does with one unit or task. `Worker.write_shard` is a document's way from the input to its shard."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from fim._base.errors import FimError
from fim._core.documents import VALIDATION, Document, RepositoryDocument
from fim._core.families import starcoder_header_size
from fim._packing.examples import ExampleBuilder
from fim._packing.makers import Documents, OutputRow
from fim._pipeline.columns import ColumnTypeError, check_value, storable, widened, with_declared
from fim._pipeline.config import RunConfig, TransformConfig
from fim._pipeline.dedup import selected_keys, write_hashes
from fim._pipeline.grouping import read_repositories, read_with_context, stage
from fim._pipeline.scratch import ShardTask
from fim._readers.reader import DocumentReader, Listener
from fim._readers.sources import Unit
from fim._tokenizers.tokenizer import ENGINE_MISMATCH, LossyText
from fim._writers.folder import Folder
from fim._writers.records import ReadReceipt, ShardReceipt
from fim._writers.shards import listing, write_shard
from fim._writers.stats import CompositionCounter, with_split

# Loading a tokenizer takes a second or so, so each process keeps that of its last run, by the run's name.
_last_builder: dict[str, ExampleBuilder] = {}


@dataclass(frozen=True)
class Worker:
    """What every unit of a run shares. It travels to each worker, so it stays small."""

    folder: Folder
    config: RunConfig
    name: str  # tells this run from any other that a worker has served
    skip: bool = True
    kept: pa.Schema = field(default_factory=lambda: pa.schema([]))
    digits: int = 5  # in a shard's number
    elsewhere: Folder | None = None  # for the earlier passes, where the output folder must not be written to

    def hash_unit(self, index: int, unit: Unit) -> None:
        """Filters a unit's documents and writes their hashes, for dedup."""
        with listing(self.work, index) as listener:
            reader = self.reader(listener)
            files = write_hashes(self.config, reader.located_documents(unit), self.work.hashed.folder, index)
        self.work.hashed.write(index, ReadReceipt(self.work.describe(files), reader.stats, reader.lines))

    def stage_unit(self, index: int, task: ShardTask) -> None:
        """Copies a unit's documents to where they can be read by repository."""
        with listing(self.work, index) as listener:
            reader = self.reader(listener)
            files = stage(self.config, self.from_inputs(task, reader), self.work.staged.folder, index)
        stats = with_split(reader.stats, task.split)
        self.work.staged.write(index, ReadReceipt(self.work.describe(files), stats, reader.lines))

    def make_shard(self, index: int, task: ShardTask) -> None:
        """Writes a task's shard, and starts over with wider types if a kept value does not fit its column."""
        try:
            replace(self, kept=storable(self.kept)).write_shard(index, task)
        except ColumnTypeError:
            sources = [] if self.config.is_grouped else [piece.source for piece in task.pieces]  # not the index
            kept = with_declared(self.kept, sources)
            kept = widened(self.config, kept, self.documents(task, self.reader()))
            replace(self, kept=storable(kept)).write_shard(index, task)

    def write_shard(self, index: int, task: ShardTask) -> None:
        """Reads a task's documents, makes their rows, writes those with the types in `kept`, and leaves a receipt."""
        folder, config, builder = self.folder, self.config, self.builder()
        columns = config.columns(self.kept, builder.tokenizer.size if builder else 0)
        stem = folder.shards(task.split) / f"part-{task.number:0{self.digits}}"
        stats: Counter[str] = Counter()
        composition = CompositionCounter()
        engine = EngineWatch(folder, builder)
        with listing(folder, index) as listener, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Earlier ids may differ")  # here they are redone
            reader = self.reader(listener)
            documents = composition.counted(self.documents(task, reader), stats)
            rows = self.rows(documents, stats, listener)
            shard = write_shard(config.output_format, stem, folder.scratch, columns, rows, stats)
        used_fast_engine, note = engine.end()
        receipt = ShardReceipt(
            files=folder.describe(shard.files),
            stats=with_split(reader.stats + stats, task.split),
            lines=reader.lines,
            examples=shard.examples,
            composition=composition.result(),
            used_fast_engine=used_fast_engine,
            note=note,
        )
        folder.receipts.write(index, receipt)

    def builder(self) -> ExampleBuilder | None:
        """Returns the example builder, which is loaded once per process, or None for text output."""
        config = self.config
        if not config.tokenizer:
            return None
        builder = _last_builder.get(self.name)
        if builder is None:
            builder = config.builder(self._tokenizer(str(config.tokenizer)))
            self.remember(builder)
        return builder

    def _tokenizer(self, name: str) -> str | Path:
        """Returns the folder's copy, since the original may move or change. Built-in ones define their own ids."""
        from fim._tokenizers.tiktoken_encodings import is_encoding_name

        is_built_in = name == "bytes" or (is_encoding_name(name) and not self.config.add_sentinels)
        if is_built_in or not (self.folder.path / "tokenizer.json").exists():
            return name
        return self.folder.path

    def remember(self, builder: ExampleBuilder) -> None:
        _last_builder.clear()
        _last_builder[self.name] = builder

    def reader(self, listener: Listener | None = None) -> DocumentReader:
        builder = self.builder()
        # Without it, a text that the tokenizer would alter stops the run when it is encoded.
        check_text = builder.tokenizer.check_text if builder and self.skip else None
        return DocumentReader(self.config, self.skip, listener, check_text)

    @property
    def work(self) -> Folder:
        """Where the passes before the last keep what they find."""
        return self.elsewhere or self.folder

    @property
    def needs_dedup(self) -> bool:
        return self.config.needs_dedup

    def documents(self, task: ShardTask, reader: DocumentReader) -> Iterator[Document | RepositoryDocument]:
        if isinstance(self.config, TransformConfig) and self.config.is_grouped:
            yield from read_repositories(self.config, task.pieces, reader.stats)
            return
        documents = read_with_context(task, self.name) if self.config.has_context else self.from_inputs(task, reader)
        for document in documents:
            document.is_held_out = task.split == VALIDATION
            yield document

    def from_inputs(self, task: ShardTask, reader: DocumentReader) -> Iterator[Document]:
        if not self.needs_dedup:
            return reader.documents(task.pieces)
        return reader.selected(task.pieces, selected_keys(self.work.hashed.folder, task.number, task.split))

    def rows(self, documents: Documents, stats: Counter[str], listener: Listener | None = None) -> Iterator[OutputRow]:
        typed_columns = list(self.kept) if self.config.output_format.has_column_types else []
        origin: object = None  # of the document that the row maker is at

        def checked() -> Iterator[Document | RepositoryDocument]:
            nonlocal origin
            for document in documents:
                origin = document.origin
                for column in typed_columns:
                    check_value(column, document.kept[column.name], origin)
                stats["header_documents"] += _headers_in(document)
                yield document

        try:
            yield from self.config.row_maker(self.builder(), listener).rows(checked(), stats)
        except LossyText as error:
            raise FimError(
                f"{origin}: {error} Normalise the text first, or leave such documents out with --on-error skip."
            ) from None


class EngineWatch:
    """Once the fast engine has differed in any worker, none uses it, and the units that it touched are redone."""

    def __init__(self, folder: Folder, builder: ExampleBuilder | None) -> None:
        self._marker = folder.engine_differed
        self._engine = builder.tokenizer.engine if builder else None
        self._calls_before = self._engine.fast_calls if self._engine else 0
        if self._engine and not self._engine.refusal and self._marker.exists():
            self._engine.refuse(ENGINE_MISMATCH)

    def end(self) -> tuple[bool, str | None]:
        """Returns whether the unit used the fast engine, and why that was refused, if it was."""
        engine = self._engine
        if engine is None:
            return False, None
        if engine.differed:
            self._marker.touch()
        return engine.fast_calls > self._calls_before, engine.refusal


def _headers_in(document: Document | RepositoryDocument) -> int:
    files = [document] if isinstance(document, Document) else document.repository.files
    return sum(1 for file in files if starcoder_header_size(file.text))
