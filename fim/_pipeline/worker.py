"""One unit of work: read, make rows, write them, and leave a receipt."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from fim._base.errors import FimError
from fim._core.documents import Document, Group
from fim._core.families import starcoder_header_size
from fim._packing.examples import ExampleBuilder
from fim._packing.makers import Documents, OutputRow
from fim._packing.rows import DOCUMENT_SIZE
from fim._pipeline.columns import Misfit, check_value, storable, widened, with_declared
from fim._pipeline.config import TransformConfig
from fim._pipeline.dedup import selected_keys, sift
from fim._pipeline.grouping import read_documents, read_groups, stage
from fim._pipeline.scratch import Task
from fim._readers.reader import Listener, Reader
from fim._readers.sources import Unit
from fim._tokenizers.tokenizer import DIFFERED, LossyText
from fim._writers.folder import Folder
from fim._writers.formats import Columns
from fim._writers.shards import listing, write_shard
from fim._writers.stats import Composition, with_split

# Loading a tokenizer takes a second or so, so each process keeps that of its last run, by the run's name.
_last_builder: dict[str, ExampleBuilder] = {}


@dataclass(frozen=True)
class Worker:
    """What every unit of a run shares. It travels to each worker, so it stays small."""

    folder: Folder
    settings: TransformConfig
    name: str  # tells this run from any other that a worker has served
    skip: bool = True
    kept: pa.Schema = field(default_factory=lambda: pa.schema([]))
    digits: int = 5  # in a shard's number
    elsewhere: Folder | None = None  # for the earlier passes, where the output folder must not be written to

    def builder(self) -> ExampleBuilder | None:
        """None for text output."""
        settings = self.settings
        if not settings.tokenizer:
            return None
        builder = _last_builder.get(self.name)
        if builder is None:
            builder = settings.builder(self._tokenizer(settings.tokenizer))
            self.remember(builder)
        return builder

    def _tokenizer(self, name: str) -> str | Path:
        """The folder's copy, since the original may move or change. Built-in ones define their own ids."""
        from fim._tokenizers.tiktoken_encodings import is_encoding_name

        is_built_in = name == "bytes" or (is_encoding_name(name) and not self.settings.add_sentinels)
        if is_built_in or not (self.folder.path / "tokenizer.json").exists():
            return name
        return self.folder.path

    def remember(self, builder: ExampleBuilder) -> None:
        _last_builder.clear()
        _last_builder[self.name] = builder

    def reader(self, listener: Listener | None = None) -> Reader:
        builder = self.builder()
        # Without it, a text that the tokenizer would alter stops the run when it is encoded.
        vet = builder.tokenizer.vet if builder and self.skip else None
        return Reader(self.settings, self.skip, listener, vet)

    @property
    def work(self) -> Folder:
        """Where the passes before the last keep what they find."""
        return self.elsewhere or self.folder

    @property
    def needs_selection(self) -> bool:
        return self.settings.is_sifted

    def documents(self, task: Task, reader: Reader) -> Iterator[Document | Group]:
        if self.settings.has_context:
            return read_documents(task, self.name)
        if self.settings.is_grouped:
            return read_groups(self.settings, task.pieces, reader.stats)
        return self.from_inputs(task, reader)

    def from_inputs(self, task: Task, reader: Reader) -> Iterator[Document]:
        if not self.needs_selection:
            return reader.documents(task.pieces)
        return reader.selected(task.pieces, selected_keys(self.work.sifted.folder, task.number, task.split))

    def rows(
        self,
        documents: Documents,
        stats: Counter[str],
        makeup: Composition | None = None,
        listener: Listener | None = None,
    ) -> Iterator[OutputRow]:
        typed_columns = list(self.kept) if self.settings.output_format.has_column_types else []
        origin: object = None  # of the document that the row maker is at

        def checked() -> Iterator[Document | Group]:
            nonlocal origin
            for document in documents:
                origin = document.origin
                for column in typed_columns:
                    check_value(column, document.kept[column.name], origin)
                stats["header_documents"] += _headers_in(document)
                yield document
                size = stats.pop(DOCUMENT_SIZE, 0)
                if makeup:
                    makeup.add(document, size)

        try:
            yield from self.settings.row_maker(self.builder(), listener).rows(checked(), stats)
        except LossyText as error:
            raise FimError(
                f"{origin}: {error} Normalise the text first, or leave such documents out with --on-error skip."
            ) from None

    def sift(self, index: int, unit: Unit) -> None:
        """The first pass of a run that looks for copies."""
        with listing(self.work, index) as listener:
            reader = self.reader(listener)
            files = sift(self.settings, reader.sifted(unit), self.work.sifted.folder, index)
        self.work.sifted.write(index, files, stats=reader.stats, lines=reader.lines)

    def stage(self, index: int, task: Task) -> None:
        """The pass that brings each repository's files together."""
        with listing(self.work, index) as listener:
            reader = self.reader(listener)
            files = stage(self.settings, self.from_inputs(task, reader), self.work.staged.folder, index)
        self.work.staged.write(index, files, stats=with_split(reader.stats, task.split), lines=reader.lines)

    def transform(self, index: int, task: Task) -> None:
        try:
            replace(self, kept=storable(self.kept)).write(index, task)
        except Misfit:
            sources = [] if self.settings.is_grouped else [piece.source for piece in task.pieces]  # not the index
            kept = with_declared(self.kept, sources)
            kept = widened(self.settings, kept, self.documents(task, self.reader()))
            replace(self, kept=storable(kept)).write(index, task)

    def write(self, index: int, task: Task) -> None:
        """One attempt at a task, with the types in `kept`."""
        folder, settings, builder = self.folder, self.settings, self.builder()
        vocab_size = builder.tokenizer.size if builder else 0
        others = pa.schema([*settings.own_columns(), *self.kept])
        columns = Columns(settings.column, others, vocab_size, settings.loss_mask)
        stem = folder.shards(task.split) / f"part-{task.number:0{self.digits}}"
        stats: Counter[str] = Counter()
        makeup = Composition()
        engine = EngineWatch(folder, builder)
        with listing(folder, index) as listener, warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Earlier ids may differ")  # here they are redone
            reader = self.reader(listener)
            rows = self.rows(self.documents(task, reader), stats, makeup, listener)
            shard = write_shard(settings.output_format, stem, folder.scratch, columns, rows, stats)
        folder.receipts.write(
            index,
            shard.files,
            stats=with_split(reader.stats + stats, task.split),
            lines=reader.lines,
            examples=shard.examples,
            makeup=makeup.to_json(),
            **engine.end(),
        )


def _headers_in(document: Document | Group) -> int:
    files = [document] if isinstance(document, Document) else document.repository.files
    return sum(1 for file in files if starcoder_header_size(file.text))


class EngineWatch:
    """Once the fast engine has differed in any worker, none uses it, and the units that it touched are redone."""

    def __init__(self, folder: Folder, builder: ExampleBuilder | None) -> None:
        self._marker = folder.engine_differed
        self._engine = builder.tokenizer.engine if builder else None
        self._calls_before = self._engine.fast_calls if self._engine else 0
        if self._engine and not self._engine.refusal and self._marker.exists():
            self._engine.refuse(DIFFERED)

    def end(self) -> dict[str, object]:
        """What the unit's receipt says of the engine."""
        engine = self._engine
        if engine is None:
            return {"fast": False, "note": None}
        if engine.differed:
            self._marker.touch()
        return {"fast": engine.fast_calls > self._calls_before, "note": engine.refusal}
