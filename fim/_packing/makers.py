"""Row makers: documents in, output rows out. Each adds what it does to `stats`."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol, TypeAlias

import numpy as np
import numpy.typing as npt
from msgspec import Struct

from fim._base.records import Record
from fim._core.blocks import Block
from fim._core.documents import Document, RepositoryDocument
from fim._core.transform import Splitter
from fim._packing.best_fit import BestFitPacker
from fim._packing.examples import ExampleBuilder
from fim._packing.packer import Packing, StreamPacker
from fim._packing.rows import DOCUMENT_SIZE, DocumentPiece, Mark, TokenRow, prompt_mask
from fim._tokenizers.vocabulary import Ids, join

Content: TypeAlias = "str | Ids"
Documents = Iterable[Document | RepositoryDocument]


class OutputRow(Struct, frozen=True):
    content: Content
    kept: Record  # every other column but the loss mask
    marks: list[Mark]
    padding: int = 0  # how many of its last ids are padding
    pieces: Sequence[DocumentPiece] = ()
    stored_mask: npt.NDArray[np.int8] | None = None  # of a row that was read from another folder, and has no marks

    def plain_columns(self) -> Record:
        """`kept`, with lists in place of arrays."""
        return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in self.kept.items()}

    def loss_mask(self) -> npt.NDArray[np.int8]:
        """0 on each example's prompt and on padding, and otherwise 1."""
        if self.stored_mask is not None:
            return self.stored_mask
        size = len(self.content)
        is_trained = ~prompt_mask(size, self.marks)
        is_trained[size - self.padding :] = False
        return is_trained.astype(np.int8)


class RowMaker(Protocol):
    def rows(self, documents: Documents, stats: Counter[str]) -> Iterator[OutputRow]: ...


class TextRows:
    """One row of text per document."""

    def __init__(self, splitter: Splitter) -> None:
        self._splitter = splitter

    def rows(self, documents: Documents, stats: Counter[str]) -> Iterator[OutputRow]:
        for document in documents:
            parts = []
            marks = []
            start = 0
            for block in self._splitter.blocks(document):
                written = self._splitter.write(block)
                if not block.fixed:
                    stats["fragments"] += 1
                if written.control_token:
                    stats["spelled_documents"] += 1
                stop = start + len(written.text)
                if written.split:
                    prefix, middle, suffix, order = written.split
                    middle_start = start + written.middle_stop - len(middle)
                    sizes = len(prefix), len(middle), len(suffix)
                    marks.append(Mark(start, middle_start, stop, order, written.span, sizes))
                parts.append(written.text)
                start = stop
            stats[DOCUMENT_SIZE] += start
            yield OutputRow("".join(parts), document.kept, marks)


class TokenIdRows:
    """One row of token ids per document."""

    def __init__(self, builder: ExampleBuilder) -> None:
        self._builder = builder

    def rows(self, documents: Documents, stats: Counter[str]) -> Iterator[OutputRow]:
        for document in documents:
            parts = []
            marks = []
            start = 0
            for given in self._builder.splitter.blocks(document):
                block = self._builder.normalised(given)
                if block is not given:
                    stats["normalised_documents"] += 1
                encoded = self._builder.encode_block(block)
                if not block.fixed:
                    stats["fragments"] += 1
                if encoded.mark:
                    marks.append(encoded.mark.moved(start))
                parts.append(encoded.ids)
                start += len(encoded.ids)
            stats[DOCUMENT_SIZE] += start
            yield OutputRow(join(parts), document.kept, marks)


class PackedRows:
    """Rows of one length, which mix documents and so keep no columns."""

    def __init__(self, builder: ExampleBuilder, packing: Packing) -> None:
        packing.require_room(builder)
        self._builder = builder
        self._packing = packing

    def rows(self, documents: Documents, stats: Counter[str]) -> Iterator[OutputRow]:
        for row in self._packed(map(self._builder.splitter.blocks, documents), stats):
            yield OutputRow(row.ids, {}, row.marks, row.length - row.used, row.pieces)

    def _packed(self, documents: Iterator[list[Block]], stats: Counter[str]) -> Iterator[TokenRow]:
        if self._packing.is_best_fit:
            return BestFitPacker(self._builder, self._packing, stats).rows(documents)
        return StreamPacker(self._builder, self._packing, stats).rows(itertools.chain.from_iterable(documents))
